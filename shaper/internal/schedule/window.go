package schedule

import (
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// Jobs are staged this far ahead of their slots, and further while that proves too little.
	baseLead = 100 * time.Millisecond
	// Under at_most_once a crash leaves every staged job's fate unknown, so fewer are staged.
	cautiousLead = 20 * time.Millisecond
	maxLead      = 2 * time.Second
	// leadMemory is the time over which a longer lead is forgotten.
	leadMemory = time.Minute

	maxStaged   = 1024
	maxStuck    = 2048
	maxStagedKB = 32 << 10
)

// window is the staged tickets, in the order in which they should leave.
type window struct {
	staged   []*Ticket
	live     [priorities]float64 // those that are not stuck
	stuck    int
	stagedKB int // of the live ones

	lead, leastLead time.Duration
	round           uint64 // of the last ticket sent
	lastFlow        *flow  // and whose it was
	lastSent        Time
}

func newWindow(config *route.Config) window {
	if config.Delivery == route.AtMostOnce {
		return window{lead: cautiousLead, leastLead: cautiousLead}
	}
	return window{lead: baseLead, leastLead: baseLead}
}

// Lead returns how far ahead of their slots jobs are staged.
func (w *window) Lead() time.Duration { return w.lead }

// overtakes reports whether a ticket of this flow should go before the first staged one, because
// that one's key has also had the last slot.
func (w *window) overtakes(f *flow, job *stub) bool {
	return f.staged == 0 && len(w.staged) > 0 && w.staged[0].lane.flow == w.lastFlow &&
		w.staged[0].priority == job.priority
}

// list stages a ticket: by priority, and then so that keys take turns.
func (s *Scheduler) list(t *Ticket) {
	f, at := t.lane.flow, len(s.staged)
	if f.staged == 0 {
		f.round = s.round
	}
	f.round = max(f.round, s.round) + 1
	t.round, t.missed, t.stuck = f.round, false, false
	if s.overtakes(f, &t.stub) {
		at = 0
	}
	for ; at > 0; at-- {
		if other := s.staged[at-1]; other.priority > t.priority || other.priority == t.priority && other.round <= t.round {
			break
		}
	}
	s.staged = slices.Insert(s.staged, at, t)
	f.staged++
	t.lane.staged++
	s.countStaged(t, 1)
}

func (s *Scheduler) unlist(t *Ticket) {
	s.staged = removeNearFront(s.staged, slices.Index(s.staged, t))
	t.lane.flow.staged--
	t.lane.staged--
	s.countStaged(t, -1)
}

func (s *Scheduler) countStaged(t *Ticket, sign int) {
	if t.stuck {
		s.stuck += sign
		t.lane.stuck += sign
	} else {
		s.live[rank(t.priority)] += float64(sign)
		s.stagedKB += sign * int(t.size)
	}
	for b := range s.buckets(t.lane.flow, t.class) {
		sum := &b.staged[rank(t.priority)]
		if t.stuck {
			sum = &b.stuck
		}
		*sum = max(0, *sum+float64(sign)*b.amount(&t.stub))
	}
}

// passOver notes that a ticket could not use a free slot, and returns when it will count as stuck.
// A stuck ticket stays staged but stops standing in the way of other keys.
func (s *Scheduler) passOver(now Time, t *Ticket) Time {
	if t.stuck {
		return Never
	}
	if at := t.stagedAt + s.lead; at > now {
		return at
	}
	s.countStaged(t, -1)
	t.stuck = true
	s.countStaged(t, 1)
	return now
}

// learnLead lengthens the lead after a ticket that was not ready in time, and else lets it shrink.
func (w *window) learnLead(now Time, t *Ticket) {
	forget := min(1, float64(now-w.lastSent)/float64(leadMemory))
	w.lead -= time.Duration(float64(w.lead-w.leastLead) * forget)
	if t.missed {
		w.lead = max(w.lead, min((now-t.stagedAt)*3/2, maxLead))
	}
	w.lastSent = now
}

// recall takes staged tickets back to their lanes.
func (s *Scheduler) recall(now Time, which func(*Ticket) bool) {
	for _, t := range slices.Clone(s.staged) {
		if which(t) {
			s.putBack(now, t, now)
		}
	}
}
