package queue

import (
	"context"
	"time"
)

// Owner identifies the process that drains a route.
type Owner struct {
	// Node is unique to the process.
	Node string `json:"node"`
	// URL is where other nodes reach it.
	URL string `json:"url,omitempty"`
}

// Lease is the right to drain one route. The back end renews it until it is released or lost.
// It is safe for concurrent use.
type Lease interface {
	// Held reports, by the local monotonic clock and with no I/O, that no other node can have
	// the lease yet. The owner asks before every send.
	Held() bool
	// Done is closed when the lease is lost, or when the back end wants it back to spread routes
	// over drainers. In the second case Held stays true until Release.
	Done() <-chan struct{}
	// Feed starts a new reading of the route's unfinished jobs, from the oldest.
	// An earlier Feed of this lease is not used afterwards.
	Feed() Feed
	// Checkpoint returns the unexpired notes that this and earlier owners saved, and the store's
	// clock at a moment during the call.
	Checkpoint(ctx context.Context) ([]Note, time.Time, error)
	// Save writes notes to the checkpoint, fenced by the lease, one call at a time. There may be
	// a note for each of 100,000 keys. After an error each note may or may not have been written,
	// and the caller releases the lease. Once the lease has ended it fails with ErrLeaseLost.
	Save(ctx context.Context, notes []Note) error
	// Release gives the lease up, so that a standby takes it at once. It must be called, also
	// for a lost lease, and nothing may be sent from the moment that it is called.
	Release(ctx context.Context) error
}

// Feed reads a route's unfinished jobs in order, each once, and then follows new ones.
// It is for one goroutine.
type Feed interface {
	// Next waits until there are entries or the board has woken the owner, and returns up to
	// limit entries (fewer, to bound the bytes). With limit zero it waits for the board alone.
	// It returns promptly when ctx ends. After any error the caller releases the lease.
	Next(ctx context.Context, limit int) (Batch, error)
}
