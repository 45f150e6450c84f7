package send

import (
	"context"
	"sync"
	"time"
)

// crew is what the parts of a client share: its goroutines, its lifetime and its clock.
type crew struct {
	ctx   context.Context
	stop  context.CancelFunc
	born  time.Time
	mu    sync.Mutex
	ended bool
	group sync.WaitGroup
}

func newCrew() *crew {
	ctx, stop := context.WithCancel(context.Background())
	return &crew{ctx: ctx, stop: stop, born: time.Now()}
}

// now reads the monotonic clock.
func (c *crew) now() time.Duration { return time.Since(c.born) }

// start runs work on a goroutine that wait waits for. Work that races with wait still runs, since
// others may depend on it, and ends at once on the closed connection or the stopped context.
func (c *crew) start(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		go work()
	} else {
		c.group.Go(work)
	}
}

func (c *crew) wait() {
	c.mu.Lock()
	c.ended = true
	c.mu.Unlock()
	c.group.Wait()
}

// fault is a failure to get a connection or a token. It fails the requests that were staged
// before until, which is when the next try may begin.
type fault struct {
	err   error
	until time.Duration
}

func (f *fault) against(r *Request) error {
	if f == nil || r.staged >= f.until {
		return nil
	}
	return f.err
}
