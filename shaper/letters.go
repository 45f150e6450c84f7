package shaper

import (
	"context"

	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/queue"
)

// Letters returns a page of the dead letters that match, oldest first. The first cursor is empty,
// and a limit of zero is dlq.DefaultPage. The jobs are as they were stored, with nothing masked.
func (r *Route) Letters(ctx context.Context, filter dlq.Filter, cursor string, limit int) (dlq.Page, error) {
	page, err := dlq.List(ctx, r.settings.Load().store, filter, cursor, limit)
	return page, storeError(err)
}

// Letter returns a job's newest dead letter, or ErrNotFound.
func (r *Route) Letter(ctx context.Context, id string) (queue.Letter, error) {
	s := r.settings.Load()
	letter, err := dlq.Show(ctx, s.store, s.bounds, id)
	return letter, storeError(err)
}

// Purge deletes the dead letters that match, and returns how many it deleted, also after an error.
func (r *Route) Purge(ctx context.Context, filter dlq.Filter) (int, error) {
	s := r.settings.Load()
	purged, err := dlq.Purge(ctx, s.store, s.bounds, filter)
	r.views.wrote()
	if purged > 0 {
		r.log.Info("dead letters purged", "letters", purged)
	}
	return purged, storeError(err)
}

// Replay has the dead letters that match queued again, as room allows. The order outlives restarts.
func (r *Route) Replay(ctx context.Context, filter dlq.Filter) (dlq.Replayed, error) {
	s := r.settings.Load()
	answer, err := dlq.Replay(ctx, s.store, s.config, filter)
	r.views.wrote()
	if answer.Letters > 0 {
		r.log.Info("replay ordered", "letters", answer.Letters)
	}
	return answer, storeError(err)
}
