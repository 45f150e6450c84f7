// Package shaper is the engine: it admits jobs to a store, and sends them to each route's partner
// at a pace just under its cap. A program embeds it with New, Run and Route.Submit.
package shaper

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// DefaultGrace is how long a stop waits for requests in flight, unless Options says.
	DefaultGrace = 20 * time.Second
	// fanOut is how many routes' stores are opened or read at once.
	fanOut = 32
	// choreTimeout bounds a store call that no caller waits for.
	choreTimeout = 5 * time.Second
)

// Options configure an Engine. Backend and Routes are all that it needs.
type Options struct {
	// Backend stays the caller's to close, after Run has returned.
	Backend queue.Backend
	Routes  []route.Config
	// Node names this process, and no other may have the name. It is made up when empty.
	Node string
	// AdvertiseURL is where other nodes reach this one, to pass proxied calls on.
	AdvertiseURL string
	// NoDrain makes a node that accepts jobs and owns no route.
	NoDrain bool
	// Log is slog.Default when nil.
	Log *slog.Logger
	// Dial, unless nil, replaces the network on the way to partners.
	Dial  func(ctx context.Context, network, addr string) (net.Conn, error)
	Grace time.Duration
	// Observe, unless nil, is asked for an observer as each route is added.
	Observe func(route string) observe.Observer
	// Finish, unless nil, hears of finished jobs before the store forgets them. It is called again
	// until it succeeds, and after a crash may hear of a job twice.
	Finish func(ctx context.Context, jobs []observe.Finished) error
}

// Engine runs a set of routes on one store. It is safe for concurrent use.
type Engine struct {
	options Options
	routes  atomic.Pointer[routeTable]
	orphans atomic.Pointer[orphanSearch]
	events  hub
	// reloaded asks Run to look for routes that are stored and not configured.
	reloaded signal
	// starting bounds the routes that begin to drain at once.
	starting chan struct{}

	// mu orders reloads, and the start and end of Run.
	mu      sync.Mutex
	running context.Context // nil before Run
	stopped bool
	workers sync.WaitGroup
}

// routeTable is never changed once it is in use.
type routeTable struct {
	list   []*Route
	byName map[string]*Route
}

// New checks the routes and opens their stores. Jobs can be submitted at once, and leave once Run is called.
func New(ctx context.Context, options Options) (*Engine, error) {
	if options.Backend == nil {
		return nil, errors.New("shaper: Options.Backend is nil")
	}
	if options.Node == "" {
		host, _ := os.Hostname() // only a help to the reader: the id makes the name unique
		id := queue.NewID()
		options.Node = cmp.Or(host, "node") + "-" + id[len(id)-9:len(id)-1]
	}
	options.Log, options.Grace = cmp.Or(options.Log, slog.Default()), cmp.Or(options.Grace, DefaultGrace)
	e := &Engine{options: options, reloaded: newSignal(), starting: make(chan struct{}, fanOut), events: hub{joined: newSignal()}}
	e.routes.Store(&routeTable{})
	if err := e.Reload(ctx, options.Routes); err != nil {
		return nil, err
	}
	return e, nil
}

// Run drains the routes until ctx ends. It then hands them over, waits up to Grace for requests
// in flight, and returns nil. It rides out a store that is away, and can be called only once.
func (e *Engine) Run(ctx context.Context) error {
	e.mu.Lock()
	if e.running != nil {
		e.mu.Unlock()
		return errors.New("shaper: Run was called before")
	}
	e.running = ctx
	for _, r := range e.Routes() {
		e.start(r)
	}
	e.workers.Go(func() { e.watch(ctx) })
	e.workers.Go(func() { e.reportOrphans(ctx) })
	e.mu.Unlock()

	<-ctx.Done()
	e.mu.Lock()
	e.stopped = true
	e.mu.Unlock()
	e.workers.Wait()
	e.events.close()
	return nil
}

// start runs a route, if the engine is running. The caller holds mu.
func (e *Engine) start(r *Route) {
	if e.running == nil || e.stopped {
		return
	}
	ctx, stop := context.WithCancel(e.running)
	r.stop = stop
	r.working.Add(1)
	e.workers.Go(func() {
		defer r.working.Done()
		defer stop()
		r.run(ctx)
	})
}

// Node returns this process's name, as Status.Owner shows it.
func (e *Engine) Node() string { return e.options.Node }

// Route returns the route of that name. It stays current through reloads, until one removes it.
func (e *Engine) Route(name string) (*Route, bool) {
	r, ok := e.routes.Load().byName[name]
	return r, ok
}

// Routes returns every route, in the order of the config.
func (e *Engine) Routes() []*Route { return slices.Clone(e.routes.Load().list) }

// Ready reports whether the store answers, so that jobs can be accepted.
func (e *Engine) Ready(ctx context.Context) error { return storeError(e.options.Backend.Ping(ctx)) }

// each calls do for 0 to n-1, fanOut at a time, and gives up at the first error.
func each(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fanOut)
	for i := range n {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, i)
		})
	}
	return group.Wait()
}

// signal wakes one goroutine. Raising it never waits, and several raisings may count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep waits for a while, and returns ctx's error if that ends first.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
