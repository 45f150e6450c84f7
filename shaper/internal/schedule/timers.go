package schedule

import (
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/observe"
)

const (
	// eventsPerCall bounds the work done between two sends.
	eventsPerCall = 256
	// expiryPause is the least time between two looks at one key's jobs for expired ones.
	expiryPause = 20 * time.Millisecond
)

// Advance ends the delays, backoffs, pauses and lifetimes that have run out, and returns when to
// call it again, unless another method is called first.
func (s *Scheduler) Advance(now Time) Time {
	for range eventsPerCall {
		switch {
		case s.timers.next() <= now:
			if at, f := s.timers.next(), s.timers.pop(); f.timer == at {
				s.tend(now, f)
			}
			continue
		case s.backoff.next() <= now:
			s.move(s.backoff.pop(), lined)
			continue
		case s.delayed.next() <= now:
			job := s.delayed.pop()
			s.line(job.flow, job.stub)
			continue
		}
		break
	}
	s.governor.adjust(now, s.depth)
	next := s.lapse(now, &s.shared)
	throttled := s.shared.pausedUntil > now
	if throttled {
		next = min(next, s.shared.pausedUntil)
	}
	if throttled != s.throttled {
		s.throttled = throttled
		s.Changed(observe.Throttle, throttled, max(0, s.shared.pausedUntil-now).Round(time.Millisecond).String())
	}
	return min(next, s.timers.next(), s.backoff.next(), s.delayed.next())
}

func (s *Scheduler) tend(now Time, f *flow) {
	f.timer = Never
	if f.expires <= now {
		s.sweep(now, f)
	}
	s.arm(f, min(f.expires, s.lapse(now, &f.account)))
	s.wake(f)
	s.retire(now, f)
}

func (s *Scheduler) watchExpiry(f *flow, expires Time) {
	if expires < f.expires {
		f.expires = expires
		s.arm(f, expires)
	}
}

// sweep expires a key's jobs and calls that wait for a slot, also while nothing can be sent.
func (s *Scheduler) sweep(now Time, f *flow) {
	next := Never
	if f.staged > 0 {
		s.recall(now, func(t *Ticket) bool {
			if t.lane.flow == f && t.Expires > now {
				next = min(next, t.Expires)
			}
			return t.lane.flow == f && t.Expires <= now
		})
	}
	for _, l := range f.lanes {
		jobs, again := l.fresh.expire(now, nil)
		next = min(next, again)
		var expired []*Ticket
		for _, t := range l.back {
			if t.Expires <= now {
				expired = append(expired, t)
			} else {
				next = min(next, t.Expires)
			}
		}
		for _, job := range jobs {
			s.countDue(l, &job, -1)
			expired = append(expired, s.newTicket(l, job))
		}
		for _, t := range expired {
			s.expire(now, t)
		}
	}
	f.expires = max(next, now+expiryPause)
}

func (s *Scheduler) expire(now Time, t *Ticket) {
	s.Finish(now, t)
	s.Expired(t)
}

// Cancel forgets a job, unless it is in flight or not known. It reports whether it did.
func (s *Scheduler) Cancel(now Time, position queue.Position, key string) bool {
	f := s.flows[key]
	if f == nil {
		return false
	}
	at := func(t *Ticket) bool { return t.Position == position }
	if i := slices.IndexFunc(s.staged, at); i >= 0 {
		s.Finish(now, s.staged[i])
		return true
	}
	for _, l := range f.lanes {
		if i := slices.IndexFunc(l.back, at); i >= 0 {
			s.Finish(now, l.back[i])
			return true
		}
		if job, found := l.fresh.remove(position); found {
			s.countDue(l, &job, -1)
			s.Finish(now, s.newTicket(l, job))
			return true
		}
	}
	if t, found := s.backoff.remove(func(t **Ticket) bool { return at(*t) }); found {
		s.Finish(now, t)
		return true
	}
	_, found := s.delayed.remove(func(job *delayedJob) bool { return job.Position == position })
	if found {
		s.leave(now, f, false)
	}
	return found
}
