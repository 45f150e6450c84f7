package owner

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
	"github.com/egressshaper/egress-shaper/shaper/observe"
)

const (
	// Outcomes gather for this long, or to this number, before they are stored.
	settleEvery = 15 * time.Millisecond
	settleJobs  = 1024
	// Sending stops while an outcome has waited this long, since a crash would repeat its job.
	settleLag = 500 * time.Millisecond
)

// settler stores outcomes, in order. It outlives shifts and leases, and keeps trying while the
// store is away, so that a job known to be finished is not sent again.
type settler struct {
	owner   *Owner
	pending mailbox[outcome]
	hurried signal
	oldest  atomic.Int64 // when the first outcome of the batch being stored was added
}

type outcome struct {
	settlement queue.Settlement // with no position, it only marks a place in the order
	finished   *observe.Finished
	settled    func()
	at         time.Duration
	once       bool // it is left out when its batch is tried again
}

func newSettler(o *Owner) *settler {
	s := &settler{owner: o, hurried: newSignal()}
	s.pending.filled = newSignal()
	s.oldest.Store(int64(schedule.Never))
	return s
}

// add queues a settlement, and calls settled, if given, once it is stored.
func (s *settler) add(settlement queue.Settlement, finished *observe.Finished, settled func()) {
	s.put(outcome{settlement: settlement, finished: finished, settled: settled})
}

// addOnce is add for a settlement that had better be lost than be written twice.
func (s *settler) addOnce(settlement queue.Settlement, settled func()) {
	s.put(outcome{settlement: settlement, settled: settled, once: true})
}

func (s *settler) put(o outcome) {
	if o.at = s.owner.now(); s.pending.put(o) == settleJobs {
		s.hurried.raise()
	}
}

// hurry is add for a settlement that something waits on.
func (s *settler) hurry(settlement queue.Settlement, settled func()) {
	s.add(settlement, nil, settled)
	s.hurried.raise()
}

// flush waits until all that was added is stored.
func (s *settler) flush(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	done := newSignal()
	s.hurry(queue.Settlement{}, done.raise)
	if !done.wait(ctx) {
		return fmt.Errorf("storing outcomes: %w", ctx.Err())
	}
	return nil
}

// behind reports whether outcomes have waited too long for more to be sent.
func (s *settler) behind(now time.Duration) bool {
	return now-time.Duration(s.oldest.Load()) > settleLag
}

func (s *settler) run(ctx context.Context) {
	for full := false; s.pending.filled.wait(ctx); {
		if !full {
			s.hurried.waitAtMost(ctx, settleEvery)
		}
		batch := s.pending.take(settleJobs)
		if full = len(batch) == settleJobs; len(batch) == 0 {
			continue
		}
		s.oldest.Store(int64(batch[0].at))
		if !s.store(ctx, batch) {
			return
		}
		s.oldest.Store(int64(schedule.Never))
		if current := s.owner.shift.Load(); current != nil && s.owner.now()-batch[0].at > settleLag {
			current.inbox.wake()
		}
	}
}

// store reports false when ctx ends first.
func (s *settler) store(ctx context.Context, batch []outcome) bool {
	options := &s.owner.options
	settlements := make([]queue.Settlement, 0, len(batch))
	var finished []observe.Finished
	for i := range batch {
		o := &batch[i]
		if f := o.finished; f != nil {
			o.settlement.ID, o.settlement.Key, o.settlement.Fingerprint = f.Job.ID, f.Job.Key, f.Job.Fingerprint()
			if f.Reply != nil {
				o.settlement.Status = f.Reply.Status
			}
			if f.State == queue.Delivered && saysMore(f.Reply) {
				o.settlement.Reply, _ = f.Reply.AppendBinary(nil)
			}
			if options.Finish != nil {
				finished = append(finished, *f)
			}
		}
	}
	if len(finished) > 0 && !s.insist(ctx, func(ctx context.Context) error { return options.Finish(ctx, finished) }) {
		return false
	}
	tried := false
	settle := func(ctx context.Context) error {
		settlements = settlements[:0]
		for i := range batch {
			if o := &batch[i]; !o.settlement.Position.IsZero() && (!o.once || !tried) {
				settlements = append(settlements, o.settlement)
			}
		}
		if tried = true; len(settlements) == 0 {
			return nil
		}
		return s.owner.setup.Load().store.Settle(ctx, settlements)
	}
	if !s.insist(ctx, settle) {
		return false
	}
	for _, o := range batch {
		if letter := o.settlement.Letter; letter != nil {
			options.Observer.DeadLettered(letter.Reason, 1)
		}
		if o.settled != nil {
			o.settled()
		}
	}
	if len(settlements) > 0 {
		s.owner.tendDue.raise()
	}
	return true
}

// saysMore reports whether a reply has more to tell than its status.
func saysMore(reply *queue.Reply) bool {
	return len(reply.Body) > 0 || slices.ContainsFunc(reply.Headers, func(h queue.Header) bool { return h.Name == "Location" })
}

// insist repeats a step until it succeeds, and reports false when ctx ends first.
func (s *settler) insist(ctx context.Context, step func(context.Context) error) bool {
	for pause := firstRetryPause; ; pause = min(2*pause, retryPause) {
		bounded, cancel := context.WithTimeout(ctx, storeTimeout)
		err := step(bounded)
		if cancel(); err == nil {
			return true
		}
		if pause == firstRetryPause && ctx.Err() == nil {
			s.owner.options.Log.Warn("outcomes cannot be stored; sending waits until they are", "error", err)
		}
		if !sleep(ctx, pause) {
			return false
		}
	}
}
