package redis

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

const (
	// renewal is how often leases are renewed, and how often a standby asks for one unprompted.
	renewal = 700 * time.Millisecond
	// patience is how long a standby counts as waiting after it last asked.
	patience = 2*renewal + 200*time.Millisecond
	// claimChunk is how many routes share a call, where their keys need not share a slot.
	claimChunk = 200
)

// keeper renews all of a process's leases, and asks for those that it wants, in one round trip to
// each primary.
type keeper struct {
	backend *backend
	kicked  bell

	mu     sync.Mutex
	claims map[*lease]struct{}
	// loads counts the leases of each node, but for those that it has been asked to give back.
	loads map[string]int
	// changed is when a lease was last granted or ended.
	changed time.Time
}

// standing is the keeper's record of a claim.
type standing struct {
	// due, unless zero, is a time before the next renewal at which to ask.
	due time.Time
	// busy is set while a round trip for the claim is under way.
	busy bool
	// over is set when the claim has ended, left when its owner has let go of it, and abandoned when
	// it is for the keeper to withdraw.
	over, left, abandoned bool
	// server is the info.name of the server that granted the lease.
	server string
	expiry *time.Timer
	// rivals holds the load of each other node that waits for the route.
	rivals map[string]int
	// heir is the node for which the lease has been asked back.
	heir     string
	unlisten func()
}

func newKeeper(b *backend) *keeper {
	return &keeper{backend: b, kicked: newBell(), claims: map[*lease]struct{}{}, loads: map[string]int{}}
}

func (k *keeper) run() {
	ticker := time.NewTicker(renewal)
	defer ticker.Stop()
	alarm := time.NewTimer(renewal)
	defer alarm.Stop()
	for {
		all := false
		select {
		case <-ticker.C:
			all = true
		case <-alarm.C:
		case <-k.kicked:
		case <-k.backend.alive.Done():
			k.mu.Lock()
			defer k.mu.Unlock()
			for l := range k.claims {
				k.end(l, errClosed)
			}
			return
		}
		due, next := k.takeDue(all)
		alarm.Reset(next)
		k.dispatch(due)
	}
}

// takeDue marks busy the claims to send now, and returns them and the time until another is due.
func (k *keeper) takeDue(all bool) (due []*lease, next time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if all {
		k.spread()
	}
	now, next := time.Now(), time.Hour
	for l := range k.claims {
		switch {
		case l.busy:
		case all || !l.due.IsZero() && !l.due.After(now):
			l.busy, l.due, due = true, time.Time{}, append(due, l)
		case !l.due.IsZero():
			next = min(next, l.due.Sub(now))
		}
	}
	return due, next
}

// dispatch gives each primary a goroutine of its own, so that a frozen one costs only its own leases.
func (k *keeper) dispatch(due []*lease) {
	b := k.backend
	groups := map[*server][]*lease{}
	for _, l := range due {
		if s, err := b.link.primary(b.alive, l.store.keys.lease); err != nil {
			k.fail([]*lease{l}, explain(b.link.name, err))
		} else {
			groups[s] = append(groups[s], l)
		}
	}
	for s, claims := range groups {
		b.watcher.watch(s)
		b.spawn(func() { k.round(s, claims) })
	}
}

// round sends the claims to their primary, and applies its answers.
func (k *keeper) round(s *server, claims []*lease) {
	link := k.backend.link
	size := claimChunk
	if link.cluster != nil {
		size = 1
	}
	chunks := slices.Collect(slices.Chunk(claims, size))
	calls := make([]call, len(chunks))
	k.mu.Lock()
	for i, chunk := range chunks {
		c := call{make([]string, 0, 3*len(chunk)), append(make([]any, 0, 2+4*len(chunk)), term.Microseconds(), patience.Microseconds())}
		for _, l := range chunk {
			c.keys = append(c.keys, l.store.keys.lease, l.store.keys.meta, l.store.keys.waiters)
			c.args = append(c.args, &l.name, l.token, &l.node, k.loads[l.node])
		}
		calls[i] = c
	}
	k.mu.Unlock()

	sent := time.Since(started)
	ctx, cancel := context.WithTimeout(k.backend.alive, callTimeout)
	defer cancel()
	answers, name, err := s.run(ctx, claimScript, true, calls...)
	if broken(err) {
		answers, name, err = s.run(ctx, claimScript, true, calls...)
	}
	for i, chunk := range chunks {
		failed := err
		if err == nil {
			failed = answers[i].Err()
		}
		if failed != nil {
			link.reroute(ctx, failed)
			k.fail(chunk, explain(s.name, failed))
			continue
		}
		k.mu.Lock()
		for j, l := range chunk {
			k.apply(l, asReply(answers[i].Val()).list(j), name, sent)
		}
		k.mu.Unlock()
	}
}

// fail leaves a lease to its deadline, and tries again soon. A claim that still waits ends.
func (k *keeper) fail(claims []*lease, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, l := range claims {
		if l.busy = false; l.token == "" && !moving(err) {
			k.end(l, err)
		} else {
			k.askBy(l, time.Now().Add(renewal/4))
		}
	}
}

// apply acts on one answer of lua/claim.lua, from the server of that name.
func (k *keeper) apply(l *lease, answer reply, server string, sent time.Duration) {
	l.busy = false
	switch verdict := answer.text(0); {
	case l.abandoned:
		k.withdraw(l)
	case l.over:
	case verdict == "wait":
		if wait := answer.duration(1); wait < renewal {
			k.askBy(l, time.Now().Add(wait))
		} else if !l.due.IsZero() {
			k.kicked.ring() // the route was freed while this answer was on its way
		}
	case verdict == "emptied":
		k.backend.reportLoss()
		k.end(l, queue.ErrLeaseLost)
	case verdict != "held", l.token != "" && (l.server != server || !l.Held()):
		// Another server may have an older stream and checkpoint, which the owner must read afresh.
		k.end(l, queue.ErrLeaseLost)
	default:
		l.deadline.Store(int64(sent + trust))
		if left := sent + trust - time.Since(started); l.token == "" {
			k.grant(l, answer.text(1), server, left)
		} else {
			l.expiry.Reset(left)
		}
		clear(l.rivals)
		for i := 2; i < len(answer); i += 2 {
			if node := answer.text(i); node != l.node {
				l.rivals[node] = answer.number(i + 1)
			}
		}
	}
}

func (k *keeper) grant(l *lease, token, server string, left time.Duration) {
	l.token, l.server, l.rivals = token, server, map[string]int{}
	l.expiry = time.AfterFunc(left, func() { k.lose(l) })
	l.unlisten()
	l.unlisten = k.backend.watcher.listen(map[string]func(){l.store.keys.jobs: l.grown.ring, l.store.keys.wake: l.woken.ring})
	k.loads[l.node]++
	k.changed = time.Now()
	close(l.granted)
}

func (k *keeper) askBy(l *lease, at time.Time) {
	if l.due.IsZero() || at.Before(l.due) {
		l.due = at
	}
	k.kicked.ring()
}

// enter starts to ask for a lease.
func (k *keeper) enter(l *lease) {
	k.mu.Lock()
	defer k.mu.Unlock()
	l.unlisten = k.backend.watcher.listen(map[string]func(){l.store.keys.freed: func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.askBy(l, time.Now())
	}})
	k.claims[l] = struct{}{}
	k.askBy(l, time.Now())
	if k.backend.alive.Err() != nil {
		k.end(l, errClosed)
	}
}

// end stops a claim in this process.
func (k *keeper) end(l *lease, failure error) {
	if l.over {
		return
	}
	l.deadline.Store(0)
	l.over, l.failure = true, failure
	delete(k.claims, l)
	l.unlisten()
	if l.token != "" {
		l.expiry.Stop()
		k.changed = time.Now()
		if l.heir == "" {
			k.loads[l.node]--
		}
	}
	l.closeDone()
	close(l.ended)
}

func (k *keeper) lose(l *lease) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.end(l, queue.ErrLeaseLost)
}

// leave ends a claim at its owner's wish. It returns the heir, and whether this was the first call.
func (k *keeper) leave(l *lease) (heir string, first bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.end(l, queue.ErrLeaseLost)
	first, l.left = !l.left, true
	return l.heir, first
}

// abandon ends a claim that nobody waits for any more, though it may be granted at this moment.
func (k *keeper) abandon(l *lease) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.end(l, queue.ErrLeaseLost)
	if l.abandoned = true; !l.busy {
		k.withdraw(l)
	}
}

// withdraw tells Redis in the background. If that fails, the claim runs out by itself.
func (k *keeper) withdraw(l *lease) {
	k.backend.spawn(func() { _ = l.withdraw(context.Background(), "") })
}
