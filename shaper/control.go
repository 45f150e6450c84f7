package shaper

import (
	"context"
	"errors"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/board"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// ownerWait is how long a call waits for the route's owner to act, or for the route to have one.
const ownerWait = 2 * time.Second

// Pause stops the route's sending on every node, through restarts, until Resume. Jobs are still
// accepted. It returns once the owner has obeyed, or after two seconds if the owner does not say so.
func (r *Route) Pause(ctx context.Context) error { return r.setPaused(ctx, true) }

// Resume undoes Pause.
func (r *Route) Resume(ctx context.Context) error { return r.setPaused(ctx, false) }

func (r *Route) setPaused(ctx context.Context, paused bool) error {
	if err := r.ask(ctx, board.Pause(paused)); err != nil {
		return storeError(err)
	}
	r.tell(observe.Pause, paused, "")
	if r.report() != nil {
		return nil
	}
	// The note is durable, so the call has succeeded whatever becomes of the wait.
	_ = poll(ctx, ownerWait, func() (bool, error) {
		v, err := r.view(ctx, 0)
		if err != nil {
			return false, err
		}
		report := r.reportAt(v, time.Now())
		return v.Owner == nil || v.board.Paused != paused || report != nil && (report.HeldBy == route.HoldPaused) == paused, nil
	})
	return nil
}

// ask posts a note for the owner. Where that is this node, the note is in force on return.
func (r *Route) ask(ctx context.Context, note queue.Note) error {
	err := r.settings.Load().store.Post(ctx, []queue.Note{note}, true)
	r.views.wrote()
	if err == nil && r.owner != nil {
		r.owner.Poke()
	}
	return err
}

// Cancel takes a queued job back, and returns where the job then stands. The state is cancelled only
// if it will not be sent from now on. A job that had finished keeps its state, and one that is in
// flight stays queued, with Cancelling set.
func (r *Route) Cancel(ctx context.Context, id string) (JobInfo, error) {
	store := r.settings.Load().store
	found, err := store.Lookup(ctx, id)
	// A replay can queue an id twice, and the producer means both.
	for asked := (queue.Position{}); err == nil && found.State == queue.Queued && found.Position != asked; {
		asked = found.Position
		found, err = r.cancel(ctx, store, id, asked)
	}
	r.views.wrote()
	if err != nil {
		return JobInfo{}, storeError(err)
	}
	info, err := describe(ctx, store, id, found)
	info.Cancelling = info.State == queue.Queued
	return info, err
}

// cancel asks for the job at a position, and waits a while for it to leave the queue.
func (r *Route) cancel(ctx context.Context, store queue.Store, id string, at queue.Position) (found queue.Found, err error) {
	if err := r.ask(ctx, board.Cancel(at, true)); err != nil {
		return found, err
	}
	settledHere := false
	err = poll(ctx, ownerWait, func() (done bool, err error) {
		v, err := r.view(ctx, 0)
		if err == nil && v.Owner == nil {
			// Whoever takes the lease from now on will read the note before it sends anything.
			settledHere, err = r.settleCancelled(ctx, store, at)
		}
		if err == nil {
			found, err = store.Lookup(ctx, id)
		}
		if errors.Is(err, ErrNotFound) && settledHere {
			found, err = queue.Found{State: queue.Cancelled}, nil // the route remembers no outcomes
		}
		return found.State != queue.Queued || found.Position != at, err
	})
	if err != nil || found.State == queue.Queued && found.Position == at {
		return found, err
	}
	// An owner that came while the job was being settled here may have loaded it, and needs the note.
	if v, err := r.view(ctx, 0); err == nil && (v.Owner == nil || !settledHere) {
		_ = store.Post(ctx, []queue.Note{board.Cancel(at, false)}, false) // else the next owner withdraws it
	}
	return found, nil
}

// settleCancelled does the owner's part, and reports whether it could. A job whose request may be on
// its way to the partner is left for the next owner to rule on.
func (r *Route) settleCancelled(ctx context.Context, store queue.Store, at queue.Position) (bool, error) {
	batch, err := store.Fetch(ctx, []queue.Position{at})
	if err != nil || len(batch.Entries) == 0 {
		return false, err
	}
	entry := &batch.Entries[0]
	finished := observe.Finished{Route: r.name, Position: at, Job: entry.Job, State: queue.Cancelled}
	if progress := entry.Progress; progress != nil {
		if progress.Sending {
			return false, nil
		}
		finished.Attempts = progress.Attempts
	}
	if err := r.finish(ctx, []observe.Finished{finished}); err != nil {
		return false, err
	}
	err = store.Settle(ctx, []queue.Settlement{{
		Position: at, ID: entry.Job.ID, Key: entry.Job.Key, Fingerprint: entry.Job.Fingerprint(), State: queue.Cancelled,
	}})
	return err == nil, err
}
