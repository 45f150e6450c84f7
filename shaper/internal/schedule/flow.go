package schedule

import (
	"strings"

	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Up to maxResting flows that have nothing to remember stay off the roll but in memory, because
// building one costs more than scheduling its job.
const (
	maxResting = 2048
	resting    = -1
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
	index     int // in Scheduler.roll, or resting
}

func (s *Scheduler) flow(key string) *flow {
	f := s.flows[key]
	if f == nil {
		// The key may be a slice of a whole batch of records.
		f = &flow{key: strings.Clone(key), timer: Never, expires: Never, index: resting}
		f.account, s.flows[f.key] = s.newAccount(f), f
	}
	if f.index == resting {
		f.breaker, f.account.throttles, f.hold = breaker{}, 0, route.HoldNone
		f.redialAt, f.claim.until = limit.Always, limit.Always
		f.index, s.roll = len(s.roll), append(s.roll, f)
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

// retire takes a flow that has no jobs off the roll, once its limits have nothing to remember.
func (s *Scheduler) retire(now Time, f *flow) {
	if f.depth+f.calls > 0 || f == s.keyless || f.account.dirty || f.account.saving || f.index == resting {
		return
	}
	if rested := f.account.rested(); rested > now {
		s.arm(f, rested)
		return
	}
	last := s.roll[len(s.roll)-1]
	s.roll[f.index], last.index = last, f.index
	s.roll[len(s.roll)-1], s.roll = nil, s.roll[:len(s.roll)-1]
	if f.index = resting; len(s.flows)-len(s.roll) > maxResting {
		delete(s.flows, f.key)
	}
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
