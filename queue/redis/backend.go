// Package redis keeps queues in Redis Streams, on Redis 7.0 or later or on Valkey: one server, a
// primary under Sentinel, or a Cluster.
//
// Every change is one Lua script, and every script is safe to run twice, because a call whose reply
// is lost is sent again. A process has a few connections to each primary however many routes it
// serves: leases are renewed together, and one connection hears of changes to all routes.
package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// formatVersion is that of the keys and of all that is packed in them.
const formatVersion = "1"

type backend struct {
	link    *link
	log     *slog.Logger
	keeper  *keeper
	watcher *watcher
	// alive ends when the backend is closed.
	alive context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
	// relieving lets one goroutine at a time forget outcomes early. It guards fruitless, which is
	// when one last found none.
	relieving sync.Mutex
	fruitless time.Time

	mu       sync.Mutex
	stores   map[*store]struct{}
	life     string               // changes when Redis loses the store
	reported map[string]time.Time // when each recurring message was last logged
}

// Open connects to Redis and checks that it is fit to hold jobs.
func Open(ctx context.Context, config Config, log *slog.Logger) (queue.Backend, error) {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	link, err := newLink(config, log)
	if err != nil {
		return nil, err
	}
	b := &backend{link: link, log: log, stores: map[*store]struct{}{}, reported: map[string]time.Time{}}
	if err = b.checkFitness(ctx); err == nil {
		b.life, err = b.checkFormat(ctx)
	}
	if err != nil {
		link.close()
	}
	switch {
	case errors.Is(err, errClusterNode):
		config.Cluster.Addrs = []string{link.name}
		return Open(ctx, config, log)
	case broken(err) && link.secure:
		return nil, fmt.Errorf("%w (if it wants a client certificate, set redis.tls.cert_file and key_file)", err)
	case broken(err):
		return nil, fmt.Errorf("%w (if it wants TLS, use rediss://)", err)
	case err != nil:
		return nil, err
	}
	b.alive, b.stop = context.WithCancel(context.Background())
	b.watcher, b.keeper = newWatcher(b), newKeeper(b)
	b.spawn(b.keeper.run)
	b.spawn(func() { b.everySecond(b.inspect) })
	b.spawn(func() { b.everySecond(b.sweep) })
	return b, nil
}

// checkFormat refuses a store of another format, marks a new one, and returns the name of its life.
func (b *backend) checkFormat(ctx context.Context) (string, error) {
	key := b.link.config.Prefix + ":format"
	mark, err := b.link.run(ctx, formatScript, []string{key}, formatVersion, rand.Text())
	if err == nil && mark.text(0) != formatVersion {
		err = explain(b.link.name, fmt.Errorf("%s says that the store has format %q, not %s: %w",
			key, mark.text(0), formatVersion, queue.ErrNewerFormat))
	}
	return mark.text(1), err
}

// spawn runs a task that Close waits for. It reports false, and does not, once Close has begun.
func (b *backend) spawn(task func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alive.Err() != nil {
		return false
	}
	b.tasks.Go(task)
	return true
}

func (b *backend) Open(ctx context.Context, options queue.Options) (queue.Store, error) {
	keys, err := newRouteKeys(b.link.config.Prefix, options)
	if err != nil {
		return nil, err
	}
	s := &store{backend: b, options: options, keys: keys}
	if options.Existing {
		return s, nil
	}
	if _, err = b.link.run(ctx, openScript, []string{keys.meta, keys.jobs, keys.letters}, term.Microseconds()); err == nil {
		err = b.register(ctx, options.Route)
	}
	if err != nil {
		return nil, fmt.Errorf("opening route %s: %w", options.Route, err)
	}
	s.sweepBy(time.Now())
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stores[s] = struct{}{}
	return s, nil
}

func (b *backend) openStores() []*store {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.stores))
}

func (b *backend) routesKey() string { return b.link.config.Prefix + ":routes" }

func (b *backend) register(ctx context.Context, routes ...any) error {
	for chunk := range slices.Chunk(routes, chunkItems) {
		if _, err := b.link.run(ctx, registerScript, []string{b.routesKey()}, chunk...); err != nil {
			return err
		}
	}
	return nil
}

func (b *backend) Routes(ctx context.Context) (routes []string, err error) {
	err = b.link.on(ctx, b.routesKey(), func(ctx context.Context, s *server) (err error) {
		routes, err = s.client.SMembers(ctx, b.routesKey()).Result()
		return err
	})
	slices.Sort(routes)
	return routes, err
}

func (b *backend) Ping(ctx context.Context) error {
	err := b.link.each(ctx, func(ctx context.Context, s *server) error { return s.client.Ping(ctx).Err() })
	b.link.reroute(ctx, err)
	return err
}

func (b *backend) Close() error {
	b.mu.Lock()
	closed := b.alive.Err() != nil
	b.stop()
	b.mu.Unlock()
	if closed {
		return nil
	}
	b.tasks.Wait()
	return b.link.close()
}
