package schedule

import (
	"cmp"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// unreadyPerCall ends the search for a ticket that is ready. Those behind so many that are not were
// staged later and mostly wait for the same thing. Once the first count as stuck, it goes further.
const unreadyPerCall = 8

// gate is what the latest looks at the lanes and at the staged tickets found.
type gate struct {
	pass uint64
	slot Time // that the caller was last told to wait for; zero when there is none
	// These are what last held back a staged ticket, a ring and a key.
	gateHold, stageHold, parkHold route.Hold
}

// Due returns the staged ticket that may be written now. The caller writes it and calls Sent, or
// leaves it staged. With none, it returns when to ask again, unless another method is called or
// a Cargo becomes ready first.
func (s *Scheduler) Due(now Time) (*Ticket, Time) {
	if len(s.staged) == 0 {
		s.slot = 0
		return nil, Never
	}
	if by := s.commonBlock(now); by.until > now {
		if s.gateHold, s.slot = by.hold, 0; by.until < Never {
			s.slot = by.until
		}
		return nil, by.until
	}
	s.pass++
	next, unready := Never, 0
	for _, t := range s.staged {
		if t.Expires <= now {
			s.expire(now, t)
			return nil, now
		}
		if t.lane.blocked != s.pass {
			by := s.ticketBlock(now, t)
			switch {
			case by.until > now:
				next, s.gateHold, t.lane.flow.hold = min(next, by.until), cmp.Or(by.hold, s.gateHold), by.hold
			case s.ready(now, t):
				return t, now
			default:
				t.missed = true
			}
			t.lane.blocked, t.lane.unready = s.pass, by.until <= now
		}
		next = min(next, s.passOver(now, t), t.Expires)
		if t.lane.unready && !t.stuck {
			if unready++; unready == unreadyPerCall {
				break
			}
		}
	}
	s.slot = 0
	return nil, next
}

// ready asks all three, because each hurries what it lacks.
func (s *Scheduler) ready(now Time, t *Ticket) bool {
	shared, own := s.covers(now, &s.shared, t), s.covers(now, &t.lane.flow.account, t)
	return t.Cargo.Ready(now) && shared && own
}

// commonBlock returns what holds back every ticket alike.
func (s *Scheduler) commonBlock(now Time) block {
	by := block{until: limit.Always}
	if s.inFlight >= cmp.Or(s.Config.MaxInFlight, MaxInFlight) {
		return block{until: Never, hold: route.HoldInFlight}
	}
	by.raise(s.shared.pausedUntil, route.HoldThrottled, 0)
	by.raise(s.governor.opens(now), s.governor.hold, 0)
	for i := range s.shared.buckets {
		if b := &s.shared.buckets[i]; b.common {
			by.raise(b.opens(now, 1), b.name, b.bit)
		}
	}
	return by
}

// ticketBlock returns what holds back one ticket. A limit that does so then holds the tickets
// behind it too, so that cheap ones do not keep taking what a costly one waits for.
func (s *Scheduler) ticketBlock(now Time, t *Ticket) block {
	f, by := t.lane.flow, block{until: now}
	by.raise(f.account.pausedUntil, route.HoldThrottled, 0)
	var binding *bucket
	for b := range s.buckets(f, t.class) {
		if b.blocked == s.pass {
			return block{until: Never, hold: b.name}
		}
		if b.common {
			continue
		}
		if at := b.opens(now, b.amount(&t.stub)); at > by.until {
			by, binding = block{at, b.name, b.bit}, b
		}
	}
	if binding != nil {
		binding.blocked = s.pass
	}
	return by
}

// Sent counts the ticket that Due returned, whose write lasted from start to end.
// It returns how long after its slot the write began.
func (s *Scheduler) Sent(t *Ticket, start, end Time) (late time.Duration) {
	for b := range s.buckets(t.lane.flow, t.class) {
		b.take(start, end, b.amount(&t.stub))
	}
	s.governor.take(start, end)
	s.learnLead(start, t)
	s.round, s.lastFlow = max(s.round, t.round), t.lane.flow
	t.SentAt, t.tried = start, true
	s.move(t, flying)
	if s.slot != 0 {
		late, s.slot = max(0, start-s.slot), 0
	}
	return late
}
