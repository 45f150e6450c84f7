package redis

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// rewatch is the pause before listening again, and so the delay on a server that refuses to tell.
const rewatch = 250 * time.Millisecond

// bell holds one signal that has not been heard.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

func (b bell) clear() {
	select {
	case <-b:
	default:
	}
}

// watcher hears of changes to keys, whoever makes them, by Redis's tracking of a prefix. That takes
// one connection to each primary, where a blocking XREAD would take one for each Cluster slot.
// What it hears is only ever a prompt to look.
type watcher struct {
	backend *backend

	mu sync.Mutex
	// listeners has slices that are replaced and never changed, so they can be used unlocked.
	listeners map[string][]*func()
}

func newWatcher(b *backend) *watcher { return &watcher{backend: b, listeners: map[string][]*func(){}} }

// listen calls each function when its key may have changed, until stop is called.
func (w *watcher) listen(calls map[string]func()) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	added := map[string]*func(){}
	for key, call := range calls {
		added[key] = &call
		w.listeners[key] = append(slices.Clip(w.listeners[key]), &call)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for key, call := range added {
			w.listeners[key] = slices.DeleteFunc(slices.Clone(w.listeners[key]), func(other *func()) bool { return other == call })
			if len(w.listeners[key]) == 0 {
				delete(w.listeners, key)
			}
		}
	}
}

// tell calls the listeners of some keys, or with nil, of all.
func (w *watcher) tell(keys []string) {
	var calls []*func()
	w.mu.Lock()
	for _, key := range keys {
		calls = append(calls, w.listeners[key]...)
	}
	if keys == nil {
		for _, listeners := range w.listeners {
			calls = append(calls, listeners...)
		}
	}
	w.mu.Unlock()
	for _, call := range calls {
		(*call)()
	}
}

// watch listens to a primary until it cannot be reached. The keeper calls it at every round.
func (w *watcher) watch(s *server) {
	if !s.watched.CompareAndSwap(false, true) {
		return
	}
	b := w.backend
	b.spawn(func() {
		defer s.watched.Store(false)
		for b.alive.Err() == nil {
			heard, err := w.follow(s)
			if !heard && !answered(err) {
				return
			}
			if !heard {
				b.report(slog.LevelWarn, time.Hour, "Redis does not report changes: polling for new jobs instead", "error", explain(s.name, err))
				w.tell(nil)
				sleep(b.alive, rewatch)
			}
		}
	})
}

// follow listens on one connection, and reports whether it got as far as hearing anything.
func (w *watcher) follow(s *server) (heard bool, err error) {
	ctx, of, name := w.backend.alive, s.client.Options(), s.last().name()
	client := goredis.NewClient(&goredis.Options{
		Network: of.Network, Addr: of.Addr, Dialer: of.Dialer, Username: of.Username, Password: of.Password,
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1, PipelinePoolSize: -1,
		DialTimeout: callTimeout, ReadTimeout: callTimeout, MaintNotificationsConfig: noMaintenance(),
		OnConnect: func(ctx context.Context, conn *goredis.Conn) error {
			id, err := conn.ClientID(ctx).Result()
			if err != nil {
				return err
			}
			return conn.Do(ctx, "client", "tracking", "on", "redirect", id, "bcast", "prefix", s.config.Prefix+":{").Err()
		},
	})
	defer client.Close()
	news := client.Subscribe(ctx)
	defer news.Close()
	defer context.AfterFunc(ctx, func() { news.Close() })()
	if err := news.Subscribe(ctx, "__redis__:invalidate"); err != nil {
		return false, err
	}
	// Under Sentinel the client follows a new primary, and this connection does not.
	for pinged := false; s.last().name() == name; {
		message, err := news.ReceiveTimeout(ctx, callTimeout)
		if errors.Is(err, os.ErrDeadlineExceeded) && !pinged && news.Ping(ctx) == nil {
			pinged = true
			continue
		}
		if err != nil {
			return heard, err // also after a flush, whose message go-redis cannot read
		}
		heard, pinged = true, false
		switch message := message.(type) {
		case *goredis.Subscription:
			w.tell(nil) // whatever changed before now was missed
		case *goredis.Message:
			w.tell(message.PayloadSlice)
		}
	}
	return true, nil
}
