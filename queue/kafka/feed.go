package kafka

import (
	"context"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

type feed struct {
	lease *lease
	after queue.Position
}

func (l *lease) Feed() queue.Feed { return &feed{lease: l} }

// Next bears with a journal that cannot be read for as long as the lease lasts.
func (f *feed) Next(ctx context.Context, limit int) (queue.Batch, error) {
	l, r := f.lease, f.lease.replica
	for l.alive.Err() == nil {
		folded := r.folded.next()
		var refs []journal.Ref
		var wakes int64
		r.view(func(s *journal.State) { refs, wakes = s.Jobs(f.after, limit, pageBytes), s.Wakes })
		entries, err := r.entries(ctx, refs)
		if err != nil {
			return queue.Batch{}, err
		}
		if len(refs) > 0 {
			f.after = refs[len(refs)-1].Position
		}
		if woken := wakes != l.wakes; woken || len(entries) > 0 {
			l.wakes = wakes
			return queue.Batch{Entries: entries, Now: r.clock.now(), Woken: woken}, nil
		}
		if len(refs) > 0 {
			continue
		}
		select {
		case <-folded:
		case <-l.alive.Done():
		case <-ctx.Done():
			return queue.Batch{}, ctx.Err()
		}
	}
	return queue.Batch{}, queue.ErrLeaseLost
}
