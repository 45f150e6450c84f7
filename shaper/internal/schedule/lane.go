package schedule

import (
	"cmp"
	"slices"

	"github.com/egressshaper/egress-shaper/queue"
)

// kind is what the jobs of a lane have in common. Jobs that different limits count are in different
// lanes, so one that waits for its own limit does not hold up the others.
type kind struct {
	class    uint32
	priority queue.Priority
	calls    bool
}

// lane is the jobs of one key and one kind, in order. On an ordered route a key has one lane of jobs.
type lane struct {
	kind
	flow          *flow
	back          []*Ticket // picked before and put back, by serial; they precede fresh
	fresh         backlog
	staged, stuck int
	out           int // its tickets that are staged, in flight or backing off

	inRing  bool // otherwise it is empty, or parked until its flow is woken
	turn    uint64
	next    *lane
	blocked uint64 // the pass of the gate in which one of its tickets was held
	unready bool   // and that was not by a limit
}

// ring is the lanes of one kind that wait for their turn.
type ring struct {
	kind
	first, last *lane
	blocked     uint64 // the call of Stage in which its first lane was held
}

func (s *Scheduler) laneFor(f *flow, job *stub, call bool) *lane {
	k := kind{job.class, job.priority, call}
	if s.Config.Ordered && !call {
		k = kind{}
	}
	for _, l := range f.lanes {
		if l.kind == k {
			return l
		}
	}
	l := &lane{kind: k, flow: f}
	f.lanes = append(f.lanes, l)
	return l
}

// line puts a job that is due at the end of its lane.
func (s *Scheduler) line(f *flow, job stub) {
	l := s.laneFor(f, &job, false)
	wasEmpty := l.empty()
	l.fresh.push(job)
	s.countDue(l, &job, 1)
	s.watchExpiry(f, job.Expires)
	if wasEmpty || l.flow.breaker.open {
		s.wake(f)
	}
}

func (l *lane) empty() bool { return len(l.back) == 0 && l.fresh.empty() }

// head returns the lane's next job, and its ticket if it has one. A probe is an untried job where
// there is one, else the one tried longest ago, so that a few bad jobs cannot keep a breaker open.
func (l *lane) head(probe bool) (*stub, *Ticket) {
	var t *Ticket
	switch {
	case len(l.back) == 0:
		return l.fresh.first(), nil
	case !probe:
		t = l.back[0]
	default:
		if at := slices.IndexFunc(l.back, func(t *Ticket) bool { return !t.tried }); at >= 0 {
			t = l.back[at]
		} else if !l.fresh.empty() {
			return l.fresh.first(), nil
		} else {
			t = slices.MinFunc(l.back, func(a, b *Ticket) int { return cmp.Compare(a.SentAt, b.SentAt) })
		}
	}
	return &t.stub, t
}

func (l *lane) place(t *Ticket) int {
	at, _ := slices.BinarySearchFunc(l.back, t.serial, func(other *Ticket, serial uint64) int {
		return cmp.Compare(other.serial, serial)
	})
	return at
}

func (l *lane) insert(t *Ticket) { l.back = slices.Insert(l.back, l.place(t), t) }

func (l *lane) remove(t *Ticket) { l.back = removeNearFront(l.back, l.place(t)) }

// removeNearFront deletes an element by moving those before it, which suits a queue.
func removeNearFront(tickets []*Ticket, at int) []*Ticket {
	if len(tickets) == 1 { // its storage is kept for the next
		tickets[0] = nil
		return tickets[:0]
	}
	copy(tickets[1:], tickets[:at])
	tickets[0] = nil
	return tickets[1:]
}

// enqueue puts a lane at the end of the ring that its next job belongs to.
func (s *Scheduler) enqueue(l *lane) {
	job, _ := l.head(false)
	k := kind{job.class, job.priority, l.calls}
	at := slices.IndexFunc(s.rings, func(r *ring) bool { return r.kind == k })
	if at < 0 {
		at, s.rings = len(s.rings), append(s.rings, &ring{kind: k})
	}
	r := s.rings[at]
	s.serial++
	l.inRing, l.turn = true, s.serial
	if r.first == nil {
		r.first = l
	} else {
		r.last.next = l
	}
	r.last = l
}

// dequeue takes the first lane out of the ring.
func (r *ring) dequeue() {
	l := r.first
	r.first, l.next, l.inRing = l.next, nil, false
	if r.first == nil {
		r.last = nil
	}
}
