// Package kafka keeps routes in Apache Kafka.
//
// A route is one ordered log, its journal topic, which every node follows and folds into the same
// state (see internal/journal). Jobs, outcomes, the board, the checkpoint and the lease are all in
// it. The jobs topic and a source topic are inboxes that are copied into the journal, and the
// dead-letter topic holds the letters' JSON. There are no consumer groups.
package kafka

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

// MaxJobBytes is the greatest max_job_bytes that a route on Kafka may have.
const MaxJobBytes = journal.MaxBodyBytes

var errClosed = errors.New("kafka: the store is closed")

type backend struct {
	config Config
	client *broker.Client
	log    *slog.Logger
	frames *frameCache
	shares shares

	mu sync.Mutex
	// users counts the Stores and leases of each running replica. It is nil once closed.
	users map[*replica]int
	// shared has the replica that a route's Stores have in common.
	shared map[string]*replica
}

// Open connects to a cluster, and fails if no broker answers.
func Open(ctx context.Context, config Config, log *slog.Logger) (queue.Backend, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	secure, tlsErr := config.TLS.load()
	mechanism, saslErr := config.SASL.mechanism()
	if err := errors.Join(tlsErr, saslErr); err != nil {
		return nil, err
	}
	b := &backend{
		config: config, client: broker.New(config.addresses(), secure, mechanism), log: log,
		frames: newFrameCache(), users: map[*replica]int{}, shared: map[string]*replica{},
	}
	if err := b.Ping(ctx); err != nil {
		b.client.Close()
		return nil, err
	}
	return b, nil
}

func (b *backend) Ping(ctx context.Context) error {
	_, err := b.client.Describe(ctx, []string{})
	return err
}

func (b *backend) Routes(ctx context.Context) ([]string, error) {
	cluster, err := b.client.Describe(ctx, nil)
	var routes []string
	for topic := range cluster.Topics {
		rest, ours := strings.CutPrefix(topic, b.config.Prefix+".")
		if route, kind, _ := strings.Cut(rest, "."); ours && kind == journalKind {
			routes = append(routes, route)
		}
	}
	slices.Sort(routes)
	return routes, err
}

func (b *backend) Open(ctx context.Context, options queue.Options) (queue.Store, error) {
	if !options.Existing {
		if err := b.prepare(ctx, options); err != nil {
			return nil, err
		}
	}
	r := b.share(options.Route, nil)
	if r == nil {
		fresh, err := startReplica(ctx, b, options)
		if err != nil {
			return nil, err
		}
		if r = b.share(options.Route, fresh); r != fresh {
			fresh.stop()
		}
		if r == nil {
			return nil, errClosed
		}
	}
	if !options.Existing {
		r.configure(options)
	}
	return &store{replica: r, options: options, letterTopic: b.letterTopic(options)}, nil
}

// share adds a user to a route's replica. If there is none it takes on fresh, which may be nil.
func (b *backend) share(route string, fresh *replica) *replica {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.shared[route]
	if r == nil {
		r = fresh
	}
	if r == nil || b.users == nil {
		return nil
	}
	if b.users[r]++; !r.readOnly {
		b.shared[route] = r
	}
	return r
}

// retain adds a user to a replica, unless it has stopped.
func (b *backend) retain(r *replica) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.users[r] == 0 {
		return false
	}
	b.users[r]++
	return true
}

// drop takes a user from a replica, and stops it with the last.
func (b *backend) drop(r *replica) {
	b.mu.Lock()
	last := b.users[r] <= 1
	if !last {
		b.users[r]--
	} else if delete(b.users, r); b.shared[r.route] == r {
		delete(b.shared, r.route)
	}
	b.mu.Unlock()
	if last {
		r.stop()
	}
}

// Close stops everything. A lease that was not released is left to run out.
func (b *backend) Close() error {
	b.mu.Lock()
	replicas := slices.Collect(maps.Keys(b.users))
	b.users, b.shared = nil, nil
	b.mu.Unlock()
	for _, r := range replicas {
		r.stop()
	}
	b.client.Close()
	return nil
}
