// Package schedule decides which of a route's jobs leaves next, and when.
//
// It is a state machine for one goroutine. It takes the time as an argument and does no I/O, so
// the owner, the simulator and the tests all drive the same code. A job moves through it so:
//
//	Add ─▶ (delay) ─▶ lane ─ Stage ─▶ staged ─ Due, Sent ─▶ in flight ─ Replied ─▶ finished
//	                   ▲                                                    │
//	                   └────────────────── (backoff) ◀──────────────────────┘
//
// Stage picks jobs a little ahead of their slots, so that the caller can load their bodies, open
// connections and save the limits' state. Due then releases them, each at its slot.
package schedule

import (
	"math/rand/v2"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Time is an instant on the caller's monotonic clock.
type Time = limit.Time

// Never is later than any instant.
const Never = limit.Never

// Options sets a Scheduler up.
type Options struct {
	Config *route.Config
	// Origin is the wall-clock time at Time zero.
	Origin time.Time
	// Unstored means that there is no successor to think of, as in a simulation, so nothing is reserved or saved.
	Unstored bool
	// Random jitters the backoff.
	Random *rand.Rand
	// Expired is given each ticket whose time to live ran out. The scheduler has done with it.
	Expired func(*Ticket)
	// Changed hears the breaker and the route's throttling come on and go off.
	Changed func(kind observe.Kind, on bool, detail string)
}

// Scheduler holds a route's unfinished jobs and its limits.
type Scheduler struct {
	Options
	caps   []route.Cap
	terms  []*terms // of each cap
	perKey bool     // some cap is per key

	shared  account
	flows   map[string]*flow
	roll    []*flow // those that are not resting
	keyless *flow
	rings   []*ring

	delayed timeline[delayedJob]
	backoff timeline[*Ticket]
	timers  timeline[*flow]

	window
	gate
	ledger
	outage   outage
	governor governor
	census   census

	paused    bool
	throttled bool   // as last told to Changed
	serial    uint64 // numbers tickets and turns
	depth     int    // unfinished jobs
	due       [priorities]int
	calls     int // waiting or staged
	keys      int // flows with a depth
	inFlight  int
	size      int // kilobytes staged or in flight
}

// New returns an empty scheduler, with every limit unused.
func New(options Options) *Scheduler {
	s := &Scheduler{Options: options, caps: options.Config.Caps(), flows: map[string]*flow{}}
	for i := range s.caps {
		s.caps[i].Rule.Origin = options.Origin
		s.terms = append(s.terms, s.newTerms(i, s.caps[i].Rule))
		s.perKey = s.perKey || s.caps[i].PerKey
	}
	s.shared = s.newAccount(nil)
	s.keyless = s.flow("")
	s.window = newWindow(options.Config)
	s.governor = newGovernor(options.Config, s.caps[0].Rule)
	s.census.oldest, s.census.nextOldest = Never, Never
	return s
}

// Describe reduces a job to what scheduling needs, given when it was accepted.
// It alone may be called from any goroutine.
func (s *Scheduler) Describe(position queue.Position, job *queue.Job, accepted Time) Job {
	described := Job{Key: job.Key, stub: stub{
		Position: position, Since: accepted + job.Delay, Expires: Never,
		cost: s.Config.CostOf(job), priority: job.Priority, size: uint16(min(len(job.Body)>>10, 1<<16-1)),
	}}
	if job.TTL > 0 {
		described.Expires = accepted + job.TTL
	} else if s.Config.TTL > 0 {
		// The route's own counts from the end of the delay, which it would otherwise cut short.
		described.Expires = described.Since + s.Config.TTL
	}
	for i := range s.caps {
		if s.caps[i].Applies(job) {
			described.class |= 1 << i
		}
	}
	return described
}

// Add queues a job that has not been tried.
func (s *Scheduler) Add(now Time, job Job) {
	f := s.join(job.Key)
	if at := min(job.Since, job.Expires); at > now {
		s.delayed.push(at, delayedJob{job.stub, f})
		return
	}
	s.line(f, job.stub)
}

// Inherit takes in a job that an earlier owner has tried, or may still be sending. It counts as
// in flight until it is given to Resume or Finish.
func (s *Scheduler) Inherit(job Job) *Ticket {
	f := s.join(job.Key)
	t := s.newTicket(s.laneFor(f, &job.stub, false), job.stub)
	t.tried = true
	s.move(t, flying)
	return t
}

// Resume queues an inherited job, with its progress as written at an earlier instant.
func (s *Scheduler) Resume(now Time, t *Ticket, progress queue.Progress, written Time) {
	t.Attempts = progress.Attempts
	if progress.Held > 0 {
		t.heldSince = written - progress.Held
	}
	s.putBack(now, t, written+progress.Wait)
}

// AddCall queues a proxied call. Calls share the limits, but not the depth, the order or the breaker.
func (s *Scheduler) AddCall(now Time, job Job) *Ticket {
	f := s.flow(job.Key)
	f.calls++
	t := s.newTicket(s.laneFor(f, &job.stub, true), job.stub)
	s.putBack(now, t, now)
	return t
}

// Finish forgets a ticket, wherever it is.
func (s *Scheduler) Finish(now Time, t *Ticket) {
	if t.state == finished {
		return
	}
	s.move(t, finished)
	s.leave(now, t.lane.flow, t.lane.calls)
}

// SetPaused stops or resumes sending.
func (s *Scheduler) SetPaused(now Time, paused bool) {
	if s.paused = paused; paused {
		s.recall(now, func(*Ticket) bool { return true })
	}
}

// Depth returns the number of unfinished jobs.
func (s *Scheduler) Depth() int { return s.depth }

// KeyDepth returns the number of one key's unfinished jobs.
func (s *Scheduler) KeyDepth(key string) int {
	if f := s.flows[key]; f != nil {
		return f.depth
	}
	return 0
}
