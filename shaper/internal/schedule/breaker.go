package schedule

import (
	"slices"

	"github.com/egressshaper/egress-shaper/shaper/observe"
)

// breaker stops a key, or the route, after a run of failures. While it is open only probes leave.
type breaker struct {
	streak  int // first failures since the partner last answered
	open    bool
	probeAt Time
}

// outage is the route's breaker. A run of failures stops the keys that it touched, and the whole
// route only once it has touched as many keys as it takes failures.
type outage struct {
	breaker
	failing []*flow
	told    bool // to Changed
}

// BreakerOpen reports whether a breaker holds back the route, or the jobs that have no key.
func (s *Scheduler) BreakerOpen() bool {
	return s.outage.open || s.keyless.breaker.open ||
		s.keys > 0 && s.keys <= len(s.outage.failing) && s.outage.streak >= s.Config.CircuitBreaker.Failures &&
			s.Config.CircuitBreaker.Enabled && s.stoppedKeys() == s.keys
}

func (s *Scheduler) stoppedKeys() (count int) {
	for _, f := range s.outage.failing {
		if f.breaker.open && f.depth > 0 {
			count++
		}
	}
	return count
}

func (s *Scheduler) afterProbe(now Time, b *breaker) Time {
	if b.open {
		return now + s.Config.CircuitBreaker.Cooldown
	}
	return b.probeAt
}

// countFailure counts a job's first failure, or a connection that could not be made.
func (s *Scheduler) countFailure(now Time, f *flow, detail string) {
	f.breaker.streak++
	config := s.Config.CircuitBreaker
	if !config.Enabled {
		return
	}
	s.outage.streak++
	if len(s.outage.failing) < max(config.Failures, 2) && !slices.Contains(s.outage.failing, f) {
		s.outage.failing = append(s.outage.failing, f)
	}
	opened := false
	trip := func(b *breaker) {
		if !b.open {
			b.open, b.probeAt, opened = true, now+config.Cooldown, true
		}
	}
	if f.breaker.streak >= config.Failures {
		trip(&f.breaker)
	}
	if s.outage.streak >= config.Failures {
		for _, failing := range s.outage.failing {
			trip(&failing.breaker)
		}
	}
	if len(s.outage.failing) >= max(config.Failures, 2) {
		trip(&s.outage.breaker)
	}
	if opened {
		s.recall(now, func(t *Ticket) bool {
			return !t.lane.calls && !t.probe && (s.outage.open || t.lane.flow.breaker.open)
		})
		s.tellBreaker(detail)
	}
}

// countAnswer closes the breakers that a proper answer to one of a key's jobs proves wrong.
func (s *Scheduler) countAnswer(f *flow) {
	if s.outage.streak == 0 && f.breaker.streak == 0 {
		return
	}
	clear(s.outage.failing)
	f.breaker, s.outage.breaker, s.outage.failing = breaker{}, breaker{}, s.outage.failing[:0]
	s.tellBreaker("")
}

func (s *Scheduler) tellBreaker(detail string) {
	if open := s.BreakerOpen(); open != s.outage.told {
		s.outage.told = open
		s.Changed(observe.Breaker, open, detail)
	}
}
