package schedule

import (
	"strings"

	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// flow is one key: its jobs, its own limits and its breaker. Jobs with no key make one flow.
type flow struct {
	key     string
	lanes   []*lane
	account account
	breaker breaker

	depth, calls     int // unfinished
	due              [priorities]int
	staged, inFlight int
	size             int
	round            uint64

	// claim keeps the key's other lanes off a limit that one is waiting for, so cheap jobs cannot
	// starve a costly one.
	claim struct {
		lane  *lane
		bit   uint32
		until Time
	}
	redialAt Time
	timer    Time // of its one live event in Scheduler.timers
	expires  Time // when to look for expired jobs

	hold      route.Hold // why a lane was last parked
	holdUntil Time
	index     int // in Scheduler.roll
}

func (s *Scheduler) flow(key string) *flow {
	f := s.flows[key]
	if f == nil {
		// The key may be a slice of a whole batch of records.
		f = &flow{key: strings.Clone(key), redialAt: limit.Always, timer: Never, expires: Never, index: len(s.roll)}
		f.account, f.claim.until = s.newAccount(f), limit.Always
		s.flows[f.key], s.roll = f, append(s.roll, f)
	}
	return f
}

// join counts a job in, and leave counts a job or a call out.
func (s *Scheduler) join(key string) *flow {
	f := s.flow(key)
	s.depth++
	if f.depth++; f.depth == 1 {
		s.keys++
	}
	return f
}

func (s *Scheduler) leave(now Time, f *flow, call bool) {
	if call {
		f.calls--
	} else {
		s.depth--
		if f.depth--; f.depth == 0 {
			s.keys--
		}
	}
	s.retire(now, f)
}

// retire forgets a flow that has no jobs, once its limits have nothing to remember.
func (s *Scheduler) retire(now Time, f *flow) {
	if f.depth+f.calls > 0 || f == s.keyless || f.account.dirty || f.account.saving || s.flows[f.key] != f {
		return
	}
	if rested := f.account.rested(); rested > now {
		s.arm(f, rested)
		return
	}
	last := s.roll[len(s.roll)-1]
	s.roll[f.index], last.index = last, f.index
	s.roll[len(s.roll)-1], s.roll = nil, s.roll[:len(s.roll)-1]
	delete(s.flows, f.key)
}

// arm has the flow tended at the given time, or sooner.
func (s *Scheduler) arm(f *flow, at Time) {
	if at < f.timer {
		f.timer = at
		s.timers.push(at, f)
	}
}

// wake gives the flow's waiting lanes a turn. Whatever could unblock a lane calls it.
func (s *Scheduler) wake(f *flow) {
	for _, l := range f.lanes {
		if !l.inRing && !l.empty() {
			s.enqueue(l)
		}
	}
}
