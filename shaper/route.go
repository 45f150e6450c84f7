package shaper

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/backpressure"
	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/ingress"
	"github.com/egressshaper/egress-shaper/shaper/internal/owner"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Route is one partner's queue, as this node serves it. It is safe for concurrent use.
type Route struct {
	name   string
	engine *Engine
	// instance names this Route's notes on the board.
	instance string
	log      *slog.Logger
	observer observe.Observer
	owner    *owner.Owner // nil on a node that does not drain

	settings atomic.Pointer[settings]
	callback atomic.Pointer[Route]

	views   viewCache
	waits   waits
	totals  tally
	known   known
	oldest  atomic.Pointer[firstLetter]
	failing atomic.Bool // the store has refused the latest jobs

	// chores wakes the goroutine that talks to the other nodes, and reloaded the letters' keeper.
	chores, reloaded signal

	// The engine's mu guards stores and stop. A store that a reload replaced stays open, as the
	// lease may have come from it.
	stores  []queue.Store
	stop    context.CancelFunc
	working sync.WaitGroup
}

// settings is all of a route that a reload replaces. A call takes them once, and uses them throughout.
type settings struct {
	config  *route.Config
	store   queue.Store
	bounds  queue.Bounds
	checker *route.Checker
	model   *backpressure.Model
	gate    *ingress.Gate // nil with no ingress_limit
}

func (e *Engine) newRoute(config *route.Config, store queue.Store) *Route {
	o := &e.options
	r := &Route{
		name: config.Name, engine: e, instance: queue.NewID(), log: o.Log.With("route", config.Name),
		observer: observe.Nobody{}, chores: newSignal(), reloaded: newSignal(), stop: func() {},
	}
	r.views.reading, r.totals.began = make(chan struct{}, 1), time.Now()
	if o.Observe != nil {
		r.observer = o.Observe(r.name)
	}
	r.adopt(config, store, &settings{})
	if !o.NoDrain {
		keeper := dlq.Keeper{Log: r.log, Reloaded: r.reloaded, Current: func() (queue.Store, *route.Config) {
			s := r.settings.Load()
			return s.store, s.config
		}}
		r.owner = owner.New(owner.Options{
			Store: store, Self: queue.Owner{Node: o.Node, URL: o.AdvertiseURL}, Config: config, Dial: o.Dial,
			Log: r.log, Observer: listener{r}, Departed: r.departed, Finish: r.finish, Tend: keeper.Run, Starting: e.starting, Grace: o.Grace,
		})
	}
	return r
}

// adopt puts a config in force at the door. With a nil store the old one stays.
func (r *Route) adopt(config *route.Config, store queue.Store, old *settings) *settings {
	s := &settings{config: config, store: old.store, bounds: config.Bounds(), checker: config.Checker(), model: backpressure.NewModel(config)}
	if store != nil {
		s.store, r.stores = store, append(r.stores, store)
	}
	switch {
	case config.IngressLimit == nil:
	case old.gate == nil:
		s.gate = ingress.New(queue.NewID(), config.IngressLimit, time.Now())
	default:
		if s.gate = old.gate; !reflect.DeepEqual(config.IngressLimit, old.config.IngressLimit) {
			s.gate.Reconfigure(config.IngressLimit, time.Now())
		}
	}
	r.settings.Store(s)
	return s
}

func (r *Route) reconfigure(config *route.Config, store queue.Store) {
	s := r.adopt(config, store, r.settings.Load())
	if r.owner != nil {
		r.owner.Reconfigure(config, s.store)
	}
	r.views.wrote()
	r.reloaded.raise()
	r.chores.raise()
}

// run returns when ctx has ended and the route has been handed over.
func (r *Route) run(ctx context.Context) {
	var chores sync.WaitGroup
	chores.Go(func() { r.confer(ctx) })
	if r.owner != nil {
		r.owner.Run(ctx)
	}
	chores.Wait()
	r.postLastTotals(ctx)
}

// Name returns the route's name.
func (r *Route) Name() string { return r.name }

// Config returns the config in force. It must not be changed.
func (r *Route) Config() *route.Config { return r.settings.Load().config }

// report returns the owner's report if this node is the owner, and nil otherwise.
func (r *Route) report() *route.Report {
	if r.owner == nil {
		return nil
	}
	return r.owner.Report()
}
