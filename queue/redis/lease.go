package redis

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

const (
	// term is how long Redis keeps a lease that is not renewed.
	term = 2500 * time.Millisecond
	// trust is how long a lease counts as held from the moment before its renewal was sent. The rest
	// of the term covers clocks that run at different speeds, and a request that is on its way out.
	trust = term - 200*time.Millisecond
)

// started is the origin of deadlines, which are kept as durations so that they can be atomic.
var started = time.Now()

// lease is a node's claim to a route: first a wish, and once granted is closed, the lease itself.
type lease struct {
	store *store
	node  string
	// name is unique to the claim, and ends with the owner's JSON. The value of the lease's key,
	// its token, is the fencing number and the name.
	name string
	// deadline is zero unless the lease has been granted and has not ended.
	deadline atomic.Int64
	saves    atomic.Int64
	// grown rings when the stream may have new entries, and woken when the board may have changed.
	grown, woken bell

	granted, done, ended chan struct{}
	closeDone            func()
	// token is set before granted is closed, and failure before ended is.
	token   string
	failure error

	standing // guarded by the keeper
}

func (s *store) Acquire(ctx context.Context, owner queue.Owner) (queue.Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	described, err := json.Marshal(owner)
	if err != nil {
		return nil, err
	}
	l := &lease{
		store: s, node: owner.Node, name: rand.Text() + " " + string(described), grown: newBell(), woken: newBell(),
		granted: make(chan struct{}), done: make(chan struct{}), ended: make(chan struct{}),
	}
	l.closeDone = sync.OnceFunc(func() { close(l.done) })
	s.backend.keeper.enter(l)
	select {
	case <-l.granted:
		s.sweepBy(time.Now()) // the last owner's outcomes are now this process's to expire
		return l, nil
	case <-l.ended:
		s.backend.keeper.leave(l)
		return nil, l.failure
	case <-ctx.Done():
		s.backend.keeper.abandon(l)
		return nil, ctx.Err()
	}
}

// ownerOf reads a token, and returns nil for none.
func ownerOf(token string) *queue.Owner {
	owner := new(queue.Owner)
	if words := strings.SplitN(token, " ", 3); len(words) < 3 || json.Unmarshal([]byte(words[2]), owner) != nil {
		return nil
	}
	return owner
}

func (l *lease) Held() bool { return int64(time.Since(started)) < l.deadline.Load() }

func (l *lease) Done() <-chan struct{} { return l.done }

// fenced runs a script that takes the token first, and answers nothing if the lease has ended.
func (l *lease) fenced(ctx context.Context, script *script, keys []string, args ...any) (reply, error) {
	if !l.Held() {
		return nil, queue.ErrLeaseLost
	}
	r, err := l.store.backend.link.run(ctx, script, keys, append([]any{l.token}, args...)...)
	if err == nil && len(r) == 0 {
		l.store.backend.keeper.lose(l)
		err = queue.ErrLeaseLost
	}
	return r, err
}

func (l *lease) Release(ctx context.Context) error {
	heir, first := l.store.backend.keeper.leave(l)
	if !first {
		return nil
	}
	return l.withdraw(ctx, heir)
}

// withdraw ends the claim in Redis. An heir has the route to itself for long enough to ask for it.
func (l *lease) withdraw(ctx context.Context, heir string) error {
	keys := &l.store.keys
	_, err := l.store.backend.link.run(ctx, releaseScript, []string{keys.lease, keys.meta, keys.waiters, keys.freed},
		l.name, l.node, heir, (2 * renewal).Microseconds())
	return err
}
