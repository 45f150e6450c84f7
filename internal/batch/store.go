package batch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/embedded"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// turn is a run's hold on a target: two embedded stores that the engine sees as one.
//
// The limits are in a store that every run against the target uses, and whose lock makes them take
// turns. The jobs are in a store that starts empty and is thrown away, so no run can meet another's.
type turn struct {
	queue.Backend
	limits  queue.Backend
	scratch string
	// progressed, unless nil, is told of unfinished jobs whose Progress is about to be stored.
	progressed func(ids map[string]bool) error
}

func (s *session) takeTurn(ctx context.Context, host string) (*turn, error) {
	dir := filepath.Join(s.StateDir, "targets", digest(host))
	t := &turn{scratch: filepath.Join(dir, "jobs")}
	for waited := false; ; waited = true {
		var err error
		if t.limits, err = embedded.Open(dir, nil, embedded.LockWait(0)); err == nil {
			break
		} else if !errors.Is(err, embedded.ErrLocked) {
			return nil, err
		}
		if !waited {
			s.Audience.Note("another run is sending to " + host + "; waiting for it to end, so that the two keep to one cap")
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pollEvery):
		}
	}
	s.closers = append(s.closers, t.limits.Close, func() error { return os.RemoveAll(t.scratch) })
	err := os.RemoveAll(t.scratch)
	if err == nil {
		t.Backend, err = embedded.Open(t.scratch, nil, embedded.NoSync())
	}
	if err == nil {
		s.closers = append(s.closers, t.Close)
	}
	return t, err
}

func (t *turn) Open(ctx context.Context, options queue.Options) (queue.Store, error) {
	limits, err := t.limits.Open(ctx, queue.Options{Route: route.DefaultName})
	if err != nil {
		return nil, err
	}
	jobs, err := t.Backend.Open(ctx, options)
	return &turnStore{Store: jobs, limits: limits, turn: t}, err
}

type turnStore struct {
	queue.Store
	limits queue.Store
	turn   *turn
}

func (s *turnStore) Acquire(ctx context.Context, owner queue.Owner) (queue.Lease, error) {
	limits, err := s.limits.Acquire(ctx, owner)
	if err != nil {
		return nil, err
	}
	jobs, err := s.Store.Acquire(ctx, owner)
	if err != nil {
		return nil, errors.Join(err, limits.Release(ctx))
	}
	return &turnLease{Lease: limits, jobs: jobs}, nil
}

// Settle keeps no dead letters: the file has the job, and the results have the reply.
func (s *turnStore) Settle(ctx context.Context, batch []queue.Settlement) error {
	batch = slices.Clone(batch)
	var positions []queue.Position
	sending := map[queue.Position]bool{}
	for i := range batch {
		if b := &batch[i]; b.State == queue.DeadLettered {
			b.State, b.Letter = queue.Cancelled, nil
		} else if b.State == queue.Queued && s.turn.progressed != nil {
			positions, sending[b.Position] = append(positions, b.Position), b.Progress.Sending
		}
	}
	if len(positions) > 0 {
		found, err := s.Fetch(ctx, positions)
		if err != nil {
			return err
		}
		ids := map[string]bool{}
		for _, entry := range found.Entries {
			ids[entry.Job.ID] = sending[entry.Position]
		}
		if err := s.turn.progressed(ids); err != nil {
			return err
		}
	}
	return s.Store.Settle(ctx, batch)
}

// turnLease has the checkpoint of the limits' store and the feed of the jobs'.
type turnLease struct {
	queue.Lease
	jobs queue.Lease
}

func (l *turnLease) Feed() queue.Feed { return l.jobs.Feed() }

func (l *turnLease) Release(ctx context.Context) error {
	return errors.Join(l.jobs.Release(ctx), l.Lease.Release(ctx))
}
