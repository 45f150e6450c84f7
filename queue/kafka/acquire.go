package kafka

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

const (
	// heirTime is how long other standbys leave a released lease to the node that bid for it.
	heirTime = time.Second
	// bidTime is how long a bid waits for the holder to let go.
	bidTime = 2 * time.Second
)

// Acquire stands by until the lease is free or has run out, and bids for it meanwhile if its holder
// drains more than its share of routes.
func (s *store) Acquire(ctx context.Context, owner queue.Owner) (queue.Lease, error) {
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	var bidAt time.Time // zero while there is no open bid
	closeBid := func() {
		if !bidAt.IsZero() {
			s.backend.shares.closeBid(owner.Node)
			bidAt = time.Time{}
		}
	}
	defer closeBid()
	for ctx.Err() == nil {
		changed := s.leaseChanged.next()
		if err := s.fault(); err != nil {
			return nil, err
		}
		current, wait := s.turn(owner.Node)
		if wait <= 0 || time.Since(bidAt) > bidTime {
			closeBid()
		}
		if wait <= 0 {
			if l, err := s.claim(ctx, current.Changed, owner); err != nil {
				return nil, err
			} else if l != nil {
				return l, nil
			}
			continue
		}
		if current.Token != 0 && current.Owner.Node != owner.Node && bidAt.IsZero() {
			if routes, opened := s.backend.shares.bid(owner.Node, current.Load); opened {
				bidAt = time.Now()
				if _, err := s.write(ctx, urgent, journal.Ask(current.Token, owner.Node, routes)); err != nil {
					return nil, err
				}
				continue
			}
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-s.ctx.Done():
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// turn returns the lease, and how long a node must wait to claim it if it stays as it is.
func (r *replica) turn(node string) (journal.Lease, time.Duration) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	current := r.state.Lease
	var wait time.Duration
	if current.Token != 0 {
		wait = current.Term
	} else if heir := current.Bid.Node; heir != "" && heir != node {
		wait = heirTime
	}
	// A journal that has lost records may have lost a lease that its holder still counts on.
	return current, max(wait-time.Since(r.leaseSeen), term-time.Since(r.lostHistory))
}

// claim returns nil if another node was first.
func (r *replica) claim(ctx context.Context, seen journal.Place, owner queue.Owner) (*lease, error) {
	if !r.backend.retain(r) {
		return nil, errClosed
	}
	l := &lease{replica: r, node: owner.Node, token: rand.Uint64() | 1, start: time.Now(), done: make(chan struct{})}
	r.view(func(s *journal.State) { l.generation, l.wakes = r.generation, s.Wakes })
	routes := r.backend.shares.add(owner.Node, 1)
	// A claim that has been sent is seen through, or the route would stand idle for a term.
	whole := context.WithoutCancel(ctx)
	results, err := r.write(whole, urgent, journal.Claim(seen, l.token, owner, term, routes))
	if err != nil || !results[0].OK {
		r.backend.shares.add(owner.Node, -1)
		r.backend.drop(r)
		return nil, err
	}
	l.begin()
	if ctx.Err() != nil {
		_ = l.Release(whole) // it runs out if this fails
		return nil, ctx.Err()
	}
	return l, nil
}
