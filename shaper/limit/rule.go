package limit

import (
	"math"
	"time"
)

// New returns a limiter of which nothing is used yet. The rule's count and period must be above
// zero. An empty algorithm is a leaky bucket.
//
// A cost above the rule's Capacity is let through when the whole capacity is free, and the rest of
// it is debt.
func New(rule Rule) Limiter {
	switch rule.Algorithm {
	case TokenBucket:
		return newTokens(rule)
	case FixedWindow:
		return newFixed(rule)
	case SlidingWindowLog:
		return newLog(rule.window())
	case SlidingWindowCounter:
		return newCounter(rule)
	default:
		return NewLeaky(rule)
	}
}

// Capacity returns the greatest single cost that can ever fit. A fractional count of requests is
// rounded up, since requests are whole.
func (r Rule) Capacity() float64 {
	switch {
	case r.Algorithm == TokenBucket && r.Burst > 0:
		return r.Burst
	case r.Weighted:
		return r.Rate.Count
	}
	return math.Ceil(r.Rate.Count)
}

// Interval returns the mean time between two requests, with the headroom.
func (r Rule) Interval() time.Duration { return span(r.interval()) }

// Paced reports whether the rule spaces requests evenly, which a leaky bucket does.
func (r Rule) Paced() bool { return r.Algorithm == LeakyBucket || r.Algorithm == "" }

// MinGap returns the least time between two writes while lateness is made up. Limiter.Next does
// not apply it, because only the caller knows when a write began.
func (r Rule) MinGap() time.Duration {
	if !r.Paced() {
		return 0
	}
	return span(r.interval() * 4 / 5)
}

func (r Rule) interval() float64 { return float64(r.Rate.Period) * (1 + r.Headroom) / r.Rate.Count }

// window returns a sliding window's count and length. Where the count was rounded up, the window
// is longer in proportion, so that the mean rate is kept.
func (r Rule) window() (count float64, length time.Duration) {
	return r.Capacity(), span(r.interval() * r.Capacity())
}

// margin is the jitter that a limit allows for at an edge: half of the headroom, and at most a second.
func (r Rule) margin() time.Duration {
	return min(time.Duration(float64(r.Rate.Period)*r.Headroom/2), time.Second)
}

// origin returns Origin as the time since 1970, with which calendars align.
func (r Rule) origin() time.Duration {
	if r.Origin.IsZero() {
		return 0
	}
	return time.Duration(r.Origin.UnixNano())
}

// tiny absorbs the rounding of sums of fractional costs, so that ten times 0.1 fits into 1.
const tiny = 1e-9

// span rounds nanoseconds up, so that no remainder adds up to a request too many. It saturates.
func span(nanoseconds float64) time.Duration {
	if nanoseconds >= float64(Never/2) {
		return Never / 2
	}
	return time.Duration(math.Ceil(nanoseconds - 1e-6))
}

// after returns the instant some nanoseconds after another. It stays before Never.
func after(t Time, nanoseconds float64) Time { return min(t+span(nanoseconds), Never-1) }

// sinceEdge returns how far t is past a multiple of period.
func sinceEdge(t, period time.Duration) time.Duration {
	rest := t % period
	if rest < 0 {
		rest += period
	}
	return rest
}
