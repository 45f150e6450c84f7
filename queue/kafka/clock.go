package kafka

import (
	"sync"
	"time"
)

// clock follows the broker's time, which only shows on the records that it stores. It runs on the
// local monotonic clock from the best of those, and so is a little behind, never ahead.
type clock struct {
	mu sync.Mutex
	// The broker's time was at least store at the local instant local.
	store, local time.Time
	// checked is when a frame of this process's own last bounded it from above as well.
	checked time.Time
}

// observe takes in the time of a frame that was read at the local instant seen.
// For a frame of this process's own, sent is when it left; otherwise it is zero.
func (c *clock) observe(stored, sent, seen time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ahead := !sent.IsZero() && c.at(sent).After(stored.Add(time.Millisecond))
	if c.local.IsZero() || ahead || stored.After(c.at(seen)) {
		c.store, c.local = stored, seen
	}
	if !sent.IsZero() {
		c.checked = seen
	}
}

func (c *clock) at(local time.Time) time.Time { return c.store.Add(local.Sub(c.local)) }

// now falls back on the host's time until this process has written.
func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.checked.IsZero() {
		return time.Now().Round(0)
	}
	return c.at(time.Now())
}

// stale reports whether the two clocks have had time to drift apart.
func (c *clock) stale() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.checked) > time.Minute
}
