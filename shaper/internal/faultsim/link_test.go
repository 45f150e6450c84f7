package faultsim

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"
)

var errAway = errors.New("the store is away")

// weather is what a link does to each call.
type weather struct {
	// Each way takes up to delay.
	delay time.Duration
	// These are the chances that the request is lost, and that the reply is.
	losesRequest, losesReply float64
	// silence is how long it takes to notice a loss.
	silence time.Duration
}

// link is one process's way to the store. It also stands for the process being frozen or dead:
// goroutines cannot be stopped from outside, so they are held wherever they touch the world.
type link struct {
	transit *sync.WaitGroup
	usual   weather

	mu          sync.Mutex
	random      *rand.Rand
	storm       weather
	stormUntil  time.Time
	frozenUntil time.Time
	dead        bool
}

func (l *link) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

// awake waits while the process is frozen, and reports whether it is alive.
func (l *link) awake() (alive bool) {
	for {
		var left time.Duration
		l.locked(func() { left, alive = time.Until(l.frozenUntil), !l.dead })
		if left <= 0 || !alive {
			return alive
		}
		time.Sleep(left)
	}
}

// trip is the luck of one call.
type trip struct {
	out, back              time.Duration
	requestLost, replyLost bool
}

func (l *link) draw() (t trip) {
	l.locked(func() {
		w := l.usual
		if time.Now().Before(l.stormUntil) {
			w = l.storm
		}
		t = trip{
			out: between(l.random, 0, w.delay), back: between(l.random, 0, w.delay),
			requestLost: l.random.Float64() < w.losesRequest, replyLost: l.random.Float64() < w.losesReply,
		}
		if t.requestLost || t.replyLost {
			t.back += w.silence
		}
	})
	return t
}

// call carries a request to the store and its reply back. A request that has left arrives even if
// its caller has given up or died.
func call[T any](ctx context.Context, l *link, do func(context.Context) (T, error)) (T, error) {
	type reply struct {
		value T
		err   error
	}
	got := reply{err: errAway}
	if !l.awake() || ctx.Err() != nil {
		return got.value, errors.Join(ctx.Err(), errAway)
	}
	t, replied := l.draw(), make(chan reply, 1)
	l.transit.Go(func() {
		answer := reply{err: errAway}
		if time.Sleep(t.out); !t.requestLost {
			if value, err := do(context.WithoutCancel(ctx)); !t.replyLost {
				answer = reply{value, err}
			}
		}
		time.Sleep(t.back)
		replied <- answer
	})
	select {
	case got = <-replied:
	case <-ctx.Done():
		got.err = ctx.Err()
	}
	if !l.awake() {
		got = reply{err: errAway}
	}
	return got.value, got.err
}

// order is call for a request that has no result.
func order(ctx context.Context, l *link, do func(context.Context) error) error {
	_, err := call(ctx, l, func(ctx context.Context) (struct{}, error) { return struct{}{}, do(ctx) })
	return err
}

// storeClock is the store's wall clock: the true time, plus the steps so far.
type storeClock struct {
	mu    sync.Mutex
	steps []step
}

type step struct {
	at time.Time
	by time.Duration
}

func (c *storeClock) step(by time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.steps = append(c.steps, step{time.Now(), by})
}

// restamp changes true instants into what the store's clock read at them.
func (c *storeClock) restamp(stamps ...*time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, stamp := range stamps {
		was := *stamp
		for _, s := range c.steps {
			if was.After(s.at) {
				*stamp = stamp.Add(s.by)
			}
		}
	}
}
