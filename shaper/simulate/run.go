package simulate

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// horizon ends a run whose backlog would outlast the scheduler's clock.
	horizon = 30 * 365 * 24 * time.Hour
	// eventsPerLook is how often a run looks at its context.
	eventsPerLook = 4096
)

// run stands in for the owner, the store and the partner around one real scheduler.
type run struct {
	*door
	config    *route.Config
	replyTime time.Duration
	scheduler *schedule.Scheduler
	store     store
	now       time.Duration

	// flying is in order of sending, and so of replies.
	flying  []*schedule.Ticket
	sent    []time.Duration
	waits   []time.Duration
	expired int
}

// ready is the cargo of every ticket: its body and its connection are always at hand.
type ready struct{}

func (ready) Ready(schedule.Time) bool { return true }
func (ready) Unstaged()                {}

func newRun(d *door, config route.Config, bounds queue.Bounds, replyTime time.Duration) *run {
	r := &run{
		door: d, config: &config, replyTime: replyTime, store: newStore(bounds, len(d.keys)),
		sent: make([]time.Duration, 0, len(d.passed)), waits: make([]time.Duration, 0, len(d.passed)),
	}
	r.scheduler = schedule.New(schedule.Options{
		Config: r.config, Origin: d.start, Unstored: true, Random: rand.New(rand.NewPCG(1, 1)),
		Changed: func(observe.Kind, bool, string) {},
		Expired: func(t *schedule.Ticket) {
			r.expired++
			r.finish(t)
		},
	})
	return r
}

// play jumps from event to event until every job has arrived and finished.
func (r *run) play(ctx context.Context) error {
	var submission queue.Submission
	coming := r.passed
	for events := 0; r.now < horizon; events++ {
		if events%eventsPerLook == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		for len(r.flying) > 0 && r.flying[0].SentAt+r.replyTime <= r.now {
			t := r.flying[0]
			r.flying[0], r.flying = nil, r.flying[1:]
			r.scheduler.Replied(r.now, t, schedule.Reply{Outcome: observe.Delivered})
			r.finish(t)
		}
		for ; len(coming) > 0 && r.arrivals[coming[0]].at <= r.now; coming = coming[1:] {
			a := &r.arrivals[coming[0]]
			if r.fill(&submission.Job, a); r.store.append(r.now, &submission, a.key) {
				position := queue.Position{Major: 1, Minor: uint64(coming[0])}
				r.scheduler.Add(r.now, r.scheduler.Describe(position, &submission.Job, r.now))
			}
		}
		if len(coming) == 0 && r.scheduler.Depth() == 0 {
			break
		}
		next := r.pace()
		if len(coming) > 0 {
			next = min(next, r.arrivals[coming[0]].at)
		}
		if len(r.flying) > 0 {
			next = min(next, r.flying[0].SentAt+r.replyTime)
		}
		switch depth := r.scheduler.Depth(); {
		case len(coming) == 0 && depth == 0: // the last job has just expired
		case next >= schedule.Never:
			return fmt.Errorf("under %s the scheduler stopped at %v with %d jobs left", r.config.Algorithm, r.now, depth)
		default:
			r.now = min(max(r.now, next), horizon)
		}
	}
	r.store.close(r.now)
	return nil
}

// pace does what the owner's pacer does on waking, and returns when it would wake again.
func (r *run) pace() time.Duration {
	s, now := r.scheduler, r.now
	s.Advance(now)
	for {
		t, stageAt := s.Stage(now)
		for ; t != nil; t, stageAt = s.Stage(now) {
			t.Cargo = ready{}
		}
		t, slot := s.Due(now)
		if t == nil {
			return min(stageAt, slot, s.Advance(now))
		}
		s.Sent(t, now, now)
		r.flying, r.sent, r.waits = append(r.flying, t), append(r.sent, now), append(r.waits, now-t.Since)
	}
}

func (r *run) finish(t *schedule.Ticket) {
	r.store.finish(r.now, r.arrivals[t.Position.Minor].key)
}
