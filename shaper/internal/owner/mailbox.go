package owner

import (
	"context"
	"sync"
	"time"
)

// signal wakes one goroutine. Raising it twice is as raising it once.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait reports false when ctx ends first.
func (s signal) wait(ctx context.Context) bool {
	select {
	case <-s:
		return true
	case <-ctx.Done():
		return false
	}
}

// waitAtMost is wait that also returns, with true, after a while.
func (s signal) waitAtMost(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-s:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// sleep reports false when ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool { return signal(nil).waitAtMost(ctx, d) }

// mailbox is a queue that the pacer can add to without ever blocking. What bounds it is the
// number of jobs in the scheduler.
type mailbox[T any] struct {
	filled signal
	mu     sync.Mutex
	items  []T
}

// put returns how many items now wait.
func (m *mailbox[T]) put(item T) int {
	m.mu.Lock()
	m.items = append(m.items, item)
	count := len(m.items)
	m.mu.Unlock()
	if count == 1 {
		m.filled.raise()
	}
	return count
}

// take removes up to limit items.
func (m *mailbox[T]) take(limit int) []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	count := min(limit, len(m.items))
	items := m.items[:count:count]
	if m.items = m.items[count:]; len(m.items) > 0 {
		m.filled.raise()
	} else {
		m.items = nil
	}
	return items
}
