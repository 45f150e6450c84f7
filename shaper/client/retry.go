package client

import (
	"context"
	"math/rand/v2"
	"time"
)

// backoff spaces the tries at something, from 10 ms up to a second apart. Its zero value is fresh.
type backoff struct {
	since time.Time
	step  time.Duration
}

// next returns how long to wait before another try.
func (b *backoff) next() time.Duration {
	if b.step == 0 {
		b.since = time.Now()
	}
	b.step = min(max(2*b.step, 20*time.Millisecond), time.Second)
	return b.step/2 + rand.N(b.step/2)
}

// outlasted reports whether the tries have gone on for longer than limit.
func (b *backoff) outlasted(limit time.Duration) bool {
	return b.step > 0 && time.Since(b.since) > limit
}

// persist calls try until the shaper is no longer away, for Options.RetryFor at most.
func (c *Client) persist(ctx context.Context, try func() error) error {
	var tries backoff
	for {
		err := try()
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !away(err) || tries.outlasted(c.retryFor) {
			return err
		}
		select {
		case <-time.After(tries.next()):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
