package faultsim

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// The lease has the timing of Redis's.
const (
	term    = 2500 * time.Millisecond
	renewal = 700 * time.Millisecond
	// margin is how long before the store's end of a lease its holder stops.
	margin = 100 * time.Millisecond
)

// expiringLease is the embedded store's lease, taken away unless it is renewed over the link.
type expiringLease struct {
	near   queue.Lease
	store  *remoteStore
	expiry *time.Timer // the store's
	done   context.Context
	end    context.CancelFunc
	// released ends the renewals.
	released context.Context
	release  context.CancelFunc

	mu       sync.Mutex
	deadline time.Time // the holder's
}

func (s *remoteStore) Acquire(ctx context.Context, owner queue.Owner) (queue.Lease, error) {
	l, err := call(ctx, s.link, func(context.Context) (*expiringLease, error) {
		near, err := s.near.Acquire(ctx, owner)
		if err != nil {
			return nil, err
		}
		expiry := time.AfterFunc(term, func() { _ = near.Release(context.Background()) })
		return &expiringLease{near: near, store: s, expiry: expiry, deadline: time.Now().Add(term - margin)}, nil
	})
	if err != nil {
		return nil, err
	}
	l.released, l.release = context.WithCancel(context.Background())
	l.done, l.end = context.WithCancel(l.released)
	s.lease.Store(l)
	s.link.transit.Go(l.keep)
	return l, nil
}

func (l *expiringLease) left() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Until(l.deadline)
}

func (l *expiringLease) keep() {
	defer l.end()
	for pause := l.left() - (term - margin - renewal); sleep(l.released, min(pause, l.left())) && l.left() > 0; {
		asked := time.Now()
		ctx, cancel := context.WithTimeout(l.released, l.left())
		err := order(ctx, l.store.link, func(context.Context) error {
			if !l.near.Held() || !l.expiry.Stop() {
				return queue.ErrLeaseLost
			}
			l.expiry.Reset(term)
			return nil
		})
		cancel()
		if pause = renewal / 4; err == nil {
			l.mu.Lock()
			if time.Now().Before(l.deadline) {
				l.deadline, pause = asked.Add(term-margin), renewal-time.Since(asked)
			}
			l.mu.Unlock()
		}
	}
}

// Held is where a freeze catches the pacer: just before its last check, or just after it.
func (l *expiringLease) Held() bool {
	before := l.left() > 0
	if !l.store.link.awake() {
		return false
	}
	return l.left() > 0 || before && l.store.world.freezesAfterCheck
}

func (l *expiringLease) Done() <-chan struct{} { return l.done.Done() }

func (l *expiringLease) Feed() queue.Feed { return remoteFeed{l.near.Feed(), l.store} }

func (l *expiringLease) Checkpoint(ctx context.Context) ([]queue.Note, time.Time, error) {
	state, err := call(ctx, l.store.link, func(ctx context.Context) (state queue.State, err error) {
		state.Board, state.Now, err = l.near.Checkpoint(ctx)
		l.store.world.clock.restamp(&state.Now)
		l.store.dateNotes(state.Board)
		return state, err
	})
	return state.Board, state.Now, err
}

func (l *expiringLease) Save(ctx context.Context, notes []queue.Note) error {
	notes = slices.Clone(notes)
	return order(ctx, l.store.link, func(ctx context.Context) error { return l.near.Save(ctx, notes) })
}

func (l *expiringLease) Release(ctx context.Context) error {
	l.mu.Lock()
	l.deadline = time.Now()
	l.mu.Unlock()
	l.release()
	return order(ctx, l.store.link, l.near.Release)
}

type remoteFeed struct {
	near  queue.Feed
	store *remoteStore
}

func (f remoteFeed) Next(ctx context.Context, limit int) (queue.Batch, error) {
	return call(ctx, f.store.link, func(context.Context) (queue.Batch, error) { return f.store.dated(f.near.Next(ctx, limit)) })
}

// sleep reports false when ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
