package shaper

import (
	"context"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/observe"
)

const (
	// watchPeriod is how often the routes are read for other nodes' events, while anyone listens.
	watchPeriod = 500 * time.Millisecond
	// A subscriber may fall behind by so many events, and a few more for each route.
	eventBacklog, eventsPerRoute = 256, 4
)

// Subscribe returns the changes of state of every route, on any node: this node's at once, and
// those of the others within about a second. The first may be states that came on a while ago.
// The channel is closed when ctx ends or Run returns, and if its reader falls far behind.
func (e *Engine) Subscribe(ctx context.Context) <-chan observe.Event {
	h, events := &e.events, make(chan observe.Event, eventBacklog+eventsPerRoute*len(e.routes.Load().list))
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		close(events)
		return events
	}
	if h.subscribers == nil {
		h.subscribers = map[chan observe.Event]func() bool{}
	}
	h.subscribers[events] = context.AfterFunc(ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.drop(events)
	})
	h.joined.raise()
	return events
}

// hub passes events to subscribers, and never waits for one.
type hub struct {
	joined signal

	mu sync.Mutex
	// subscribers maps each channel to the function that stops watching its context.
	subscribers map[chan observe.Event]func() bool
	closed      bool
}

// drop ends a subscription. The caller holds mu.
func (h *hub) drop(events chan observe.Event) {
	if stop, ok := h.subscribers[events]; ok {
		stop()
		delete(h.subscribers, events)
		close(events)
	}
}

func (h *hub) publish(event observe.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for events := range h.subscribers {
		select {
		case events <- event:
		default:
			h.drop(events)
		}
	}
}

func (h *hub) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for events := range h.subscribers {
		h.drop(events)
	}
}

func (h *hub) listening() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.subscribers) > 0
}

// watch reads every route while anyone listens. Reading a route publishes what has changed.
func (e *Engine) watch(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.events.joined:
		}
		for e.events.listening() {
			routes := e.routes.Load().list
			round, cancel := context.WithTimeout(ctx, choreTimeout)
			_ = each(round, len(routes), func(ctx context.Context, i int) error {
				_, _ = routes[i].view(ctx, viewAge) // one route's failure must not hide the others' events
				return nil
			})
			cancel()
			if sleep(ctx, watchPeriod) != nil {
				return
			}
		}
	}
}
