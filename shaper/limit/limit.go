// Package limit holds the five rate-limiting algorithms, as pure functions of state and time.
// Nothing here reads a clock, sleeps or locks.
package limit

import (
	"math"
	"time"
)

// Time is an instant on the caller's monotonic clock, as the time since an origin of its choosing.
// It may be negative.
type Time = time.Duration

// Never is later than any instant, and Always is earlier. Both leave room to add a duration.
const (
	Never  Time = math.MaxInt64 / 2
	Always Time = -Never
)

// Algorithm names a way to hold a rate.
type Algorithm string

// The algorithms.
const (
	LeakyBucket          Algorithm = "leaky_bucket"
	TokenBucket          Algorithm = "token_bucket"
	FixedWindow          Algorithm = "fixed_window"
	SlidingWindowLog     Algorithm = "sliding_window_log"
	SlidingWindowCounter Algorithm = "sliding_window_counter"
)

// Rate is a count in a period.
type Rate struct {
	Count  float64
	Period time.Duration
}

// PerSecond returns the rate's mean.
func (r Rate) PerSecond() float64 { return r.Count / r.Period.Seconds() }

// Rule is one limit.
type Rule struct {
	Algorithm Algorithm
	Rate      Rate
	// Burst is the size of a token bucket.
	Burst float64
	// Headroom is the fraction of the period, such as 0.005, that is left for network jitter.
	Headroom float64
	// Weighted means that costs other than 1 are taken, which a leaky bucket must know to keep
	// every window within the rate.
	Weighted bool
	// Zone is where a fixed window's days begin. Nil means UTC.
	Zone *time.Location
	// Origin is the wall-clock time at Time zero. It aligns windows to the calendar.
	Origin time.Time
}

// Limiter is the state of one rule. It is not safe for concurrent use, and the times that it is
// given to Take never go back.
type Limiter interface {
	// Next returns the earliest instant, not before now, at which cost may be taken, if the
	// amount ahead is taken first and as early as allowed. With nothing ahead it is exact;
	// otherwise it is an estimate for planning, which is finite however much is ahead.
	Next(now Time, ahead, cost float64) Time
	// Room returns how much could be taken at once at now. A leaky bucket has room for one.
	Room(now Time) float64
	// Take records that cost was used at now, whether or not it was allowed.
	Take(now Time, cost float64)
	// Rested returns the instant from which the limiter is as good as new.
	Rested() Time
	// AppendState appends the state, with its instants relative to now.
	AppendState(to []byte, now Time) []byte
	// Restore loads a state whose now is the instant saved. The state may be of another rule, even
	// of another algorithm: what was used stays used, and only the new rule decides the wait.
	Restore(state []byte, saved Time) error
}
