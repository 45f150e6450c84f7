package schedule

import (
	"cmp"
	"slices"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	busiestKeys = 10
	// keysPerReport bounds the work done between two sends.
	keysPerReport = 2000
)

// census finds the oldest job and the busiest keys, a part of the keys at each report.
type census struct {
	cursor               int
	oldest, nextOldest   Time
	busiest, nextBusiest []*flow
}

// Report describes the route. With over 2,000 keys, its oldest job and busiest keys lag a little.
func (s *Scheduler) Report(now Time) *route.Report {
	s.count()
	report := &route.Report{
		Rate: s.Config.Rate.String(), Pace: s.governor.pace, HeldBy: s.heldBy(now),
		ThrottledFor: max(0, s.shared.pausedUntil-now), BreakerOpen: s.BreakerOpen(),
		High: s.due[rank(queue.High)], Normal: s.due[rank(queue.Normal)], Low: s.due[rank(queue.Low)],
		Later:    len(s.delayed.events) + len(s.backoff.events),
		InFlight: s.inFlight, Calls: s.calls, Keys: s.keys,
		Caps: make([]route.CapReport, len(s.caps)),
	}
	if report.BreakerOpen {
		probeAt := max(s.outage.probeAt, s.keyless.breaker.probeAt)
		for _, f := range s.outage.failing {
			probeAt = max(probeAt, f.breaker.probeAt)
		}
		report.NextProbe = max(0, probeAt-now)
	}
	if s.depth > 0 {
		report.Oldest = max(0, now-s.census.oldest)
	}
	for i, t := range s.terms {
		if at := slices.IndexFunc(s.shared.buckets, func(b bucket) bool { return b.terms == t }); at >= 0 {
			b := &s.shared.buckets[at]
			report.Caps[i] = route.CapReport{
				Waiting: from(&b.waiting, queue.Low), Room: max(0, b.sends.Room(now)), Wait: b.forecast(now, 0, 1) - now,
			}
		}
	}
	for _, f := range s.census.busiest {
		if f.depth == 0 {
			continue
		}
		key := route.KeyReport{Key: f.key, Depth: f.depth, HeldBy: f.hold, Wait: max(0, f.account.pausedUntil-now)}
		if f.hold != route.HoldNone && f.holdUntil < Never {
			key.Wait = max(key.Wait, f.holdUntil-now)
		}
		report.Busiest = append(report.Busiest, key)
	}
	return report
}

func (s *Scheduler) heldBy(now Time) route.Hold {
	switch {
	case s.paused:
		return route.HoldPaused
	case s.shared.pausedUntil > now:
		return route.HoldThrottled
	case s.depth > 0 && s.BreakerOpen():
		return route.HoldBreaker
	case len(s.staged) > 0:
		return s.gateHold
	case s.calls+s.due[0]+s.due[1]+s.due[2] > 0:
		return cmp.Or(s.stageHold, s.parkHold)
	case len(s.backoff.events) > 0:
		return route.HoldBackoff
	case len(s.delayed.events) > 0:
		return route.HoldDelay
	}
	return route.HoldNone
}

func (s *Scheduler) count() {
	c := &s.census
	end := min(c.cursor+keysPerReport, len(s.roll))
	for _, f := range s.roll[min(c.cursor, end):end] {
		for _, l := range f.lanes {
			if !l.calls && !l.empty() {
				job, _ := l.head(false)
				c.nextOldest = min(c.nextOldest, job.Since)
			}
		}
		if full := len(c.nextBusiest) == busiestKeys; f == s.keyless || full && f.depth <= c.nextBusiest[busiestKeys-1].depth {
			continue
		}
		at, _ := slices.BinarySearchFunc(c.nextBusiest, f, func(a, b *flow) int { return cmp.Compare(b.depth, a.depth) })
		c.nextBusiest = slices.Insert(c.nextBusiest, at, f)
		c.nextBusiest = c.nextBusiest[:min(len(c.nextBusiest), busiestKeys)]
	}
	if c.cursor = end; end < len(s.roll) {
		return
	}
	for _, t := range s.staged {
		if !t.lane.calls {
			c.nextOldest = min(c.nextOldest, t.Since)
		}
	}
	for _, e := range s.backoff.events[:min(len(s.backoff.events), keysPerReport)] {
		c.nextOldest = min(c.nextOldest, e.value.Since)
	}
	*c = census{oldest: c.nextOldest, busiest: c.nextBusiest, nextOldest: Never}
}

// Forecast estimates when a job added now would leave, if nothing more urgent came after it.
// It is Never on a paused route.
func (s *Scheduler) Forecast(now Time, job Job) Time {
	if s.paused {
		return Never
	}
	f := s.flow(job.Key)
	defer s.retire(now, f)
	at := max(now, s.shared.pausedUntil, f.account.pausedUntil)

	// Keys take turns, so of the jobs of its own priority it waits only for so many of each key.
	p := rank(job.priority)
	own := float64(f.due[p])
	turns := own + (own+1)*float64(len(s.roll)-1)
	for b := range s.buckets(f, job.class) {
		amount := b.amount(&job.stub)
		ahead := from(&b.waiting, job.priority)
		if f != s.keyless || len(s.roll) > 1 {
			ahead -= max(0, b.waiting[p]-turns*amount)
		}
		if b.bit == 1 {
			at = max(at, s.governor.next(now, ahead))
		}
		at = max(at, b.forecast(max(now, s.shared.pausedUntil, f.account.pausedUntil), ahead, amount))
	}
	return at
}
