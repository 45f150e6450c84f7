package schedule

import (
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
)

// priorities is the number of priorities, and rank is one's index among them.
const priorities = 3

func rank(p queue.Priority) int { return int(p - queue.Low) }

// stub is all that is kept of a job that has not been picked. It holds no pointer, so that a
// million of them cost the garbage collector nothing.
type stub struct {
	Position queue.Position
	// Since is when the job became due: its acceptance, plus its delay.
	Since   Time
	Expires Time

	cost     float64
	class    uint32 // a bit for each cap that counts the job
	size     uint16 // kilobytes of body
	priority queue.Priority
}

// Job is a job as the scheduler sees it.
type Job struct {
	stub
	Key string
}

type delayedJob struct {
	stub
	flow *flow
}

// Cargo is the caller's side of a staged ticket.
type Cargo interface {
	// Ready reports whether the request could be written this instant.
	// Neither method may call the scheduler.
	Ready(now Time) bool
	// Unstaged says that the ticket has been taken back unsent.
	Unstaged()
}

type state uint8

const (
	loose state = iota // counted nowhere
	lined
	staged
	flying
	backingOff
	finished
)

// Ticket is a job, or a call, that has been picked at least once.
type Ticket struct {
	stub
	// Cargo must be set on a ticket that Stage returns. It stays from one attempt to the next.
	Cargo Cargo
	// Attempts is how many attempts are spent.
	Attempts int
	// SentAt is when the latest attempt began.
	SentAt Time

	lane      *lane
	serial    uint64 // its place in its lane
	round     uint64 // its place among the staged
	stagedAt  Time
	heldSince Time // when the present run of throttling and probing began
	state     state
	tried     bool
	probe     bool
	missed    bool // a slot was free before it was ready
	stuck     bool // and it has been so for long, so others are staged in its stead
}

func (s *Scheduler) newTicket(l *lane, job stub) *Ticket {
	s.serial++
	return &Ticket{stub: job, lane: l, serial: s.serial, heldSince: Never, SentAt: limit.Always}
}

// Held returns how long the job has been throttled or probed.
func (t *Ticket) Held(now Time) time.Duration { return max(0, now-t.heldSince) }

// Size returns roughly the bytes of the job's body.
func (t *Ticket) Size() int { return int(t.size) << 10 }

// move changes a ticket's state. It is the one place where the counts of each state are kept.
func (s *Scheduler) move(t *Ticket, to state) {
	l, f := t.lane, t.lane.flow
	switch t.state {
	case lined:
		l.remove(t)
		s.countDue(l, &t.stub, -1)
	case staged:
		s.unlist(t)
		s.countDue(l, &t.stub, -1)
		if to != flying && t.Cargo != nil {
			t.Cargo.Unstaged()
		}
	case flying:
		s.inFlight--
		f.inFlight--
	case backingOff:
		if to != lined { // only the timeline itself moves a ticket from there to its lane
			s.backoff.remove(func(other **Ticket) bool { return *other == t })
		}
	}
	s.countOut(t, -1)
	t.state = to
	s.countOut(t, 1)
	switch to {
	case lined:
		l.insert(t)
		s.countDue(l, &t.stub, 1)
		s.watchExpiry(f, t.Expires)
	case staged:
		s.list(t)
		s.countDue(l, &t.stub, 1)
	case flying:
		s.inFlight++
		f.inFlight++
	}
	s.wake(f)
}

// countOut counts the tickets that have left their lane and are not finished.
func (s *Scheduler) countOut(t *Ticket, sign int) {
	switch t.state {
	case staged, flying:
		s.size += sign * int(t.size)
		t.lane.flow.size += sign * int(t.size)
		t.lane.out += sign
	case backingOff:
		t.lane.out += sign
	}
}

// countDue counts the jobs and calls that wait for a slot.
func (s *Scheduler) countDue(l *lane, job *stub, sign int) {
	if l.calls {
		s.calls += sign
	} else {
		s.due[rank(job.priority)] += sign
	}
	l.flow.due[rank(job.priority)] += sign
	for b := range s.buckets(l.flow, job.class) {
		waiting := &b.waiting[rank(job.priority)]
		*waiting = max(0, *waiting+float64(sign)*b.amount(job))
	}
}

// putBack returns a ticket to its place in its lane, at once or after a backoff.
func (s *Scheduler) putBack(now Time, t *Ticket, at Time) {
	if at = min(at, t.Expires); at > now {
		s.move(t, backingOff)
		s.backoff.push(at, t)
		return
	}
	s.move(t, lined)
}

// Excuse keeps the attempt in flight from counting against the job.
func (t *Ticket) Excuse() { t.probe = true }
