package schedule

import (
	"time"

	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// MaxInFlight is the ceiling on a route's requests at once, where its config sets none.
	MaxInFlight = 16384
	// maxInFlightKB bounds the bodies that are staged or in flight.
	maxInFlightKB = 256 << 10
	// lanesPerCall bounds the work done between two sends.
	lanesPerCall = 256
	// claimGrace is how long a costly job's claim outlasts the time at which it could have gone.
	claimGrace = time.Second
)

// block is what holds a job back, and until when. Never means until something else happens.
type block struct {
	until Time
	hold  route.Hold
	bit   uint32 // of the cap, if it is one
}

func (b *block) raise(until Time, hold route.Hold, bit uint32) {
	if until > b.until {
		*b = block{until, hold, bit}
	}
}

// Stage picks the next job whose slot is near. With none, it returns when to ask again, unless
// another method is called first.
func (s *Scheduler) Stage(now Time) (*Ticket, Time) {
	if s.paused {
		return nil, Never
	}
	if s.shared.pausedUntil > now+s.lead {
		return nil, s.shared.pausedUntil - s.lead
	}
	s.pass++
	s.stageHold = route.HoldNone
	next := Never
	var claimed uint32 // the route's limits that an earlier job is waiting for
	for range lanesPerCall {
		r := s.firstRing()
		if r == nil {
			return nil, next
		}
		l := r.first
		if l.empty() {
			r.dequeue()
			continue
		}
		probe := !l.calls && (s.outage.open || l.flow.breaker.open)
		job, t := l.head(probe && !s.Config.Ordered)
		if own := s.keyBlock(now, l, job); own.until > now {
			s.park(r, own)
			continue
		}
		shared := s.routeBlock(now, l, job)
		if job.class&claimed != 0 {
			shared.raise(Never, s.stageHold, 0)
		}
		switch {
		case shared.until <= now:
			r.dequeue()
			return s.pick(now, l, t, probe), now
		case l.staged > 0:
			// It comes back when one of its staged jobs leaves. Meanwhile a key with none may pass.
			s.park(r, block{until: Never, hold: shared.hold})
		default:
			r.blocked, claimed, next = s.pass, claimed|shared.bit, min(next, shared.until)
			if s.stageHold == route.HoldNone {
				s.stageHold = shared.hold
			}
		}
	}
	return nil, now
}

// firstRing returns the ring with the most urgent lane: by priority, then by turn.
func (s *Scheduler) firstRing() (first *ring) {
	for _, r := range s.rings {
		if r.first == nil || r.blocked == s.pass {
			continue
		}
		if first == nil || r.priority > first.priority || r.priority == first.priority && r.first.turn < first.first.turn {
			first = r
		}
	}
	return first
}

func (s *Scheduler) park(r *ring, by block) {
	f := r.first.flow
	r.dequeue()
	f.hold, f.holdUntil, s.parkHold = by.hold, by.until, by.hold
	s.arm(f, by.until)
}

func (s *Scheduler) pick(now Time, l *lane, t *Ticket, probe bool) *Ticket {
	if t == nil {
		t = s.newTicket(l, l.fresh.pop())
		s.countDue(l, &t.stub, -1)
	}
	f := l.flow
	t.stagedAt, t.probe, f.hold = now, probe, route.HoldNone
	if probe {
		s.outage.probeAt, f.breaker.probeAt = s.afterProbe(now, &s.outage.breaker), s.afterProbe(now, &f.breaker)
	}
	s.move(t, staged)
	s.reserve(now, &s.shared)
	s.reserve(now, &f.account)
	return t
}

// keyBlock returns what keeps a job from being staged for reasons of its own key.
func (s *Scheduler) keyBlock(now Time, l *lane, job *stub) block {
	f, by := l.flow, block{until: now}
	by.raise(f.account.pausedUntil-s.lead, route.HoldThrottled, 0)
	by.raise(f.redialAt, route.HoldBackoff, 0)
	if !l.calls && f.breaker.open {
		by.raise(f.breaker.probeAt, route.HoldBreaker, 0)
	}
	switch most := s.Config.MaxInFlightPerKey; {
	case s.Config.Ordered && !l.calls && l.out > 0:
		by.raise(Never, route.HoldOrdered, 0)
	case most > 0 && f.staged+f.inFlight >= most, s.hogs(f):
		by.raise(Never, route.HoldKeyFlight, 0)
	case l.stuck > 0:
		by.raise(Never, f.hold, 0)
	}
	s.limitBlock(now, &f.account, job, false, &by)

	switch claim := &f.claim; {
	case claim.lane == l || claim.until <= now:
		claim.lane, claim.bit, claim.until = l, by.bit, now
		if by.bit != 0 && by.until < Never {
			claim.until = by.until + s.lead + claimGrace
		}
	case claim.bit&job.class != 0 && job.priority <= claim.lane.priority:
		by.raise(claim.until, f.hold, 0)
	}
	return by
}

// hogs reports whether a key has its fill of what is in flight: as much as it leaves free.
// So keys whose requests hang never take all of it.
func (s *Scheduler) hogs(f *flow) bool {
	if f.inFlight == 0 || f == s.keyless && len(s.roll) == 1 {
		return false
	}
	return f.size >= maxInFlightKB-s.size || s.Config.MaxInFlight == 0 && f.inFlight >= MaxInFlight-s.inFlight
}

// routeBlock returns what keeps a job from being staged whatever its key.
func (s *Scheduler) routeBlock(now Time, l *lane, job *stub) block {
	by := block{until: now}
	if !l.calls && s.outage.open {
		by.raise(s.outage.probeAt, route.HoldBreaker, 0)
	}
	ahead, first := from(&s.live, job.priority), s.overtakes(l.flow, job)
	if first {
		ahead = 0
	}
	if ahead >= maxStaged || s.stuck >= maxStuck || ahead > 0 && s.stagedKB >= maxStagedKB || s.size >= maxInFlightKB {
		by.raise(Never, route.HoldInFlight, 0)
	}
	by.raise(s.governor.next(now, ahead)-s.lead, s.governor.hold, 0)
	s.limitBlock(now, &s.shared, job, first, &by)
	return by
}

// limitBlock raises by to the time at which the account's limits will have the job's slot near.
func (s *Scheduler) limitBlock(now Time, a *account, job *stub, first bool, by *block) {
	for i := range a.buckets {
		b := &a.buckets[i]
		if b.bit&job.class == 0 {
			continue
		}
		ahead, amount := from(&b.staged, job.priority), b.amount(job)
		if first && !b.rule.Weighted {
			ahead = 0
		}
		if ahead > rounding && ahead+amount > b.atRisk {
			by.raise(Never, b.name, b.bit)
		}
		by.raise(b.forecast(now, ahead, amount)-s.lead, b.name, b.bit)
	}
}
