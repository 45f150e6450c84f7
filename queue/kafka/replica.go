package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

// foldTime bounds the wait for this node to read what is known to be in the journal.
const foldTime = 10 * time.Second

// replica is this process's copy of one route's state, and its way to change it.
type replica struct {
	backend            *backend
	client             *broker.Client
	log                *slog.Logger
	route              string
	journal, snapshots broker.Partition
	// readOnly marks the replica of a route that is only looked at. It writes nothing by itself.
	readOnly bool

	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	writer writer
	clock  clock
	// options are those that the route was last opened with.
	options atomic.Pointer[queue.Options]
	// leases counts the leases on the route that this process has not yet lost or released.
	leases atomic.Int32
	// folded fires after any change of the state, and leaseChanged after one of the lease.
	folded, leaseChanged signal

	// last belongs to the goroutine that follows the journal.
	last landmark

	mu    sync.RWMutex
	state *journal.State
	// generation changes whenever the state is loaded afresh.
	generation uint64
	// leaseSeen is when this process last saw the lease change.
	leaseSeen time.Time
	// lostHistory is when it last found that the journal had lost records.
	lostHistory time.Time
	// failure is why the journal cannot be followed at present.
	failure error
}

// startReplica reads a route's state, and follows it until stop.
func startReplica(ctx context.Context, b *backend, options queue.Options) (*replica, error) {
	topic := b.topic(options.Route, journalKind)
	r := &replica{
		backend: b, client: b.client, log: b.log.With("route", options.Route), route: options.Route, readOnly: options.Existing,
		journal: broker.Partition{Topic: topic, Index: journalPartition}, snapshots: broker.Partition{Topic: topic, Index: snapshotPartition},
	}
	r.options.Store(&options)
	r.writer.init()
	r.ctx, r.cancel = context.WithCancel(context.Background())
	if err := r.start(ctx); err != nil {
		r.stop()
		return nil, fmt.Errorf("opening route %s: %w", options.Route, err)
	}
	return r, nil
}

func (r *replica) start(ctx context.Context) error {
	if r.readOnly {
		if _, err := r.client.End(ctx, r.journal); err != nil {
			return err
		}
	}
	if err := patiently(ctx, func() error { return r.load(ctx) }); err != nil {
		return err
	}
	r.goroutines.Go(r.follow)
	r.goroutines.Go(r.produce)
	if r.readOnly {
		return nil
	}
	// This sets the clock, and shows at once if the journal may not be written.
	if _, err := r.write(ctx, urgent, journal.Tick()); err != nil {
		return err
	}
	r.goroutines.Go(r.tend)
	return nil
}

func (r *replica) stop() {
	r.cancel()
	r.goroutines.Wait()
}

func (r *replica) configure(options queue.Options) {
	r.options.Store(&options)
	r.leaseChanged.fire()
}

// view calls read with the state, which it must neither change nor keep.
func (r *replica) view(read func(*journal.State)) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	read(r.state)
}

// fault returns why the replica is of no use at present, or nil.
func (r *replica) fault() error {
	if r.ctx.Err() != nil {
		return errClosed
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.failure
}

// await waits until the state meets a condition.
func (r *replica) await(ctx context.Context, met func(*journal.State) bool) error {
	for {
		folded, done := r.folded.next(), false
		if r.view(func(s *journal.State) { done = met(s) }); done {
			return nil
		}
		if err := r.fault(); err != nil {
			return err
		}
		select {
		case <-folded:
		case <-r.ctx.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

var errBehind = errors.New("kafka: this node has fallen behind the route's journal")

// catchUp waits until the state has all that any node had written when it was called.
func (r *replica) catchUp(ctx context.Context) error {
	if err := r.fault(); err != nil {
		return err
	}
	end, err := r.client.End(ctx, r.journal)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, foldTime, errBehind)
	defer cancel()
	return r.await(ctx, func(s *journal.State) bool { return s.Next >= end })
}

// mend creates the route's topics again if err says that one is gone.
func (r *replica) mend(ctx context.Context, err error) {
	if errors.Is(err, broker.ErrNoTopic) && !r.readOnly {
		options := *r.options.Load()
		options.SourceTopic = ""
		_ = r.backend.prepare(ctx, options) // the caller reports err, and comes back while it lasts
	}
}
