package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

const (
	// term is how long standbys wait after the last renewal that they saw.
	term = 5 * time.Second
	// heldTime is how long the holder goes on after sending one. The rest allows for clocks that run unevenly.
	heldTime   = term * 9 / 10
	renewEvery = time.Second
)

// lease is this process's hold on a route. See journal.Lease for why two cannot overlap.
type lease struct {
	replica    *replica
	node       string
	token      uint64
	generation uint64
	// wakes is the journal's count when the feed last looked.
	wakes int64

	start time.Time
	// until is the time since start at which the lease runs out. Zero means that it has ended.
	until atomic.Int64
	// heir is the node that the route is being handed to. It belongs to keep, until that returns.
	heir string

	done               chan struct{}
	closing, releasing sync.Once
	// alive ends with the lease, and kept waits for the goroutine that renews it.
	alive context.Context
	end   context.CancelFunc
	kept  sync.WaitGroup
}

func (l *lease) begin() {
	l.until.Store(int64(heldTime))
	l.alive, l.end = context.WithCancel(l.replica.ctx)
	l.replica.leases.Add(1)
	l.replica.leaseChanged.fire()
	l.kept.Go(l.keep)
}

func (l *lease) Held() bool { return l.left() > 0 }

func (l *lease) left() time.Duration { return time.Duration(l.until.Load()) - time.Since(l.start) }

func (l *lease) Done() <-chan struct{} { return l.done }

func (l *lease) closeDone() { l.closing.Do(func() { close(l.done) }) }

func (l *lease) lose() {
	l.until.Store(0)
	l.end()
	l.closeDone()
}

// keep renews the lease and answers bids, until the lease ends.
func (l *lease) keep() {
	r := l.replica
	defer func() {
		l.lose()
		r.leases.Add(-1)
		if l.heir == "" {
			r.backend.shares.add(l.node, -1)
		}
	}()
	var answered journal.Bid
	for l.Held() && l.alive.Err() == nil {
		changed := r.leaseChanged.next()
		var current journal.Lease
		var reloaded bool
		if r.view(func(s *journal.State) { current, reloaded = s.Lease, r.generation != l.generation }); reloaded || current.Token != l.token {
			return
		}
		if bid := current.Bid; bid != answered && l.heir == "" {
			if answered = bid; r.backend.shares.yield(l.node, bid.Load) {
				l.heir = bid.Node
				l.closeDone()
			}
		}
		if wait := l.left() - (heldTime - renewEvery); wait > 0 {
			select {
			case <-changed:
			case <-time.After(wait):
			case <-l.alive.Done():
			}
		} else if l.Save(l.alive, nil) != nil {
			broker.Pause(l.alive, min(restTime, l.left()))
		}
	}
}

// Save also renews the lease.
func (l *lease) Save(ctx context.Context, notes []queue.Note) error {
	r := l.replica
	// The commands go a few at a time, so that a long checkpoint renews the lease as it goes.
	for commands := range slices.Chunk(journal.Save(l.token, r.backend.shares.add(l.node, 0), notes), 8) {
		if err := l.renew(ctx, commands); err != nil {
			if !l.Held() {
				return errors.Join(queue.ErrLeaseLost, err)
			}
			return err
		}
	}
	return nil
}

var errLapsed = errors.New("kafka: it was not renewed in time, or has been released")

func (l *lease) renew(ctx context.Context, commands []journal.Command) error {
	if !l.Held() {
		return errLapsed
	}
	ctx, cancel := context.WithTimeout(ctx, l.left())
	defer cancel()
	sent := time.Since(l.start)
	results, err := l.replica.write(ctx, urgent, commands...)
	if err != nil {
		return err
	}
	if !results[len(results)-1].OK {
		l.lose()
	}
	// A lease that has ended or run out stays so.
	for {
		until := l.until.Load()
		if time.Duration(until) <= time.Since(l.start) {
			return errLapsed
		}
		if l.until.CompareAndSwap(until, max(until, int64(sent+heldTime))) {
			return nil
		}
	}
}

func (l *lease) Checkpoint(ctx context.Context) (notes []queue.Note, now time.Time, err error) {
	if err := l.Save(ctx, nil); err != nil { // a write sets the clock
		return nil, now, err
	}
	now = l.replica.clock.now()
	l.replica.view(func(s *journal.State) { notes = s.Checkpoint(now) })
	return notes, now, nil
}

func (l *lease) Release(ctx context.Context) (err error) {
	l.releasing.Do(func() {
		l.lose()
		l.kept.Wait()
		_, err = l.replica.write(ctx, urgent, journal.Release(l.token, l.heir))
		l.replica.backend.drop(l.replica)
	})
	return err
}
