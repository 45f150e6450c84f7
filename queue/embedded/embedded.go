// Package embedded is the back end that needs no broker: one bbolt file, used by one process.
//
// Jobs, letters and outcomes are logs, keyed by a rising number, so the file is written at its
// ends whatever the backlog. Ids are found through indexes in memory, which are rebuilt when a
// route is opened. One goroutine owns those, and commits together all the changes that are waiting.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/egressshaper/egress-shaper/queue"
)

// ErrLocked means that another process has the store open.
var ErrLocked = errors.New("another process is using it")

var errClosed = errors.New("the embedded store is closed")

// Option changes how Open works.
type Option func(*settings)

type settings struct {
	noSync   bool
	lockWait time.Duration
	diskSize func(dir string) (free, total int64, err error)
}

// NoSync skips the wait for the disk, for tests and simulations. A power cut can then ruin the store.
func NoSync() Option { return func(s *settings) { s.noSync = true } }

// LockWait sets how long Open waits for another process to close the store. The default, five
// seconds, lets a restart overlap the stop before it.
func LockWait(d time.Duration) Option { return func(s *settings) { s.lockWait = max(d, 1) } }

type backend struct {
	file *file
	log  *slog.Logger

	lanes   [laneCount]chan *change
	closing chan struct{}
	stopped chan struct{}
	close   func() error

	mu     sync.Mutex
	routes map[string]*route

	// These are the writer's alone.
	space space
	sweep alarm
}

// Open opens the store in the directory path, and creates both if need be. A nil log is silent.
func Open(path string, log *slog.Logger, options ...Option) (queue.Backend, error) {
	s := settings{lockWait: 5 * time.Second, diskSize: diskSize}
	for _, option := range options {
		option(&s)
	}
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	f, err := openFile(path, s)
	if err != nil {
		return nil, fmt.Errorf("opening the embedded store at %s: %w", path, err)
	}
	b := &backend{
		file: f, log: log, routes: map[string]*route{},
		closing: make(chan struct{}), stopped: make(chan struct{}),
		space: space{dir: path, diskSize: s.diskSize, log: log},
	}
	for i := range b.lanes {
		b.lanes[i] = make(chan *change)
	}
	b.close = sync.OnceValue(b.shutDown)
	go b.write()
	return b, nil
}

func (b *backend) Open(ctx context.Context, options queue.Options) (queue.Store, error) {
	b.mu.Lock()
	r := b.routes[options.Route]
	if r == nil {
		r = newRoute(b, options.Route)
		b.routes[options.Route] = r
	}
	b.mu.Unlock()

	missing := false
	err := b.submit(ctx, controlLane, 0, func(t *txn) error {
		if t.Bucket(r.bucket) == nil {
			if missing = options.Existing; missing {
				return nil
			}
			if err := r.create(t); err != nil {
				return err
			}
		}
		if !options.Existing {
			r.options = options
		}
		t.edit(r)
		return nil
	})
	if missing {
		err = queue.ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("opening route %s: %w", options.Route, err)
	}
	return r, nil
}

func (b *backend) Routes(ctx context.Context) (names []string, err error) {
	err = b.file.view(ctx, func(tx *bolt.Tx) error {
		return tx.ForEach(func(bucket []byte, _ *bolt.Bucket) error {
			if name, ok := strings.CutPrefix(string(bucket), routePrefix); ok {
				names = append(names, name)
			}
			return nil
		})
	})
	return names, err
}

// Ping goes through the writer, so that a disk that hangs is noticed.
func (b *backend) Ping(ctx context.Context) error {
	return b.submit(ctx, controlLane, 0, func(*txn) error { return nil })
}

func (b *backend) Close() error { return b.close() }

func (b *backend) shutDown() error {
	close(b.closing)
	<-b.stopped
	for _, r := range b.allRoutes() {
		r.tenure.end()
	}
	return b.file.close()
}

func (b *backend) allRoutes() []*route {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.routes))
}
