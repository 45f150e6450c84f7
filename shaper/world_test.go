package shaper_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/embedded"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/internal/memnet"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// world is a store and a partner in virtual time, for any number of nodes.
type world struct {
	queue.Backend
	t       *testing.T
	network memnet.Network
	partner *partner.Partner
	stops   []func()
	// fault, if set, is what Append returns. calls counts Append, State and Post.
	fault atomic.Pointer[error]
	calls atomic.Int64
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t}
		w.Backend = must(embedded.Open(t.TempDir(), slog.New(slog.DiscardHandler), embedded.NoSync()))
		w.partner = partner.Serve(w.network.Listen("partner.test:80"), partner.Options{Detail: true})
		defer w.Close()
		defer w.partner.Close()
		defer func() {
			for _, stop := range w.stops {
				stop()
			}
		}()
		test(t, w)
	})
}

func (w *world) Open(ctx context.Context, options queue.Options) (queue.Store, error) {
	if options.Route == "unopenable" {
		return nil, errors.New("no permission")
	}
	store, err := w.Backend.Open(ctx, options)
	return watchedStore{store, w}, err
}

type watchedStore struct {
	queue.Store
	w *world
}

func (s watchedStore) Append(ctx context.Context, batch []queue.Submission, bounds queue.Bounds) (queue.Appended, error) {
	s.w.calls.Add(1)
	if fault := s.w.fault.Load(); fault != nil {
		return queue.Appended{}, *fault
	}
	return s.Store.Append(ctx, batch, bounds)
}

func (s watchedStore) State(ctx context.Context, bounds queue.Bounds) (queue.State, error) {
	s.w.calls.Add(1)
	return s.Store.State(ctx, bounds)
}

func (s watchedStore) Post(ctx context.Context, notes []queue.Note, wake bool) error {
	s.w.calls.Add(1)
	return s.Store.Post(ctx, notes, wake)
}

// node is a running engine, and its first route.
type node struct {
	*shaper.Route
	t      *testing.T
	engine *shaper.Engine
	stop   func()
}

func (w *world) drainer(name string, routes ...route.Config) *node {
	return w.start(name, false, routes)
}

func (w *world) door(name string, routes ...route.Config) *node { return w.start(name, true, routes) }

func (w *world) start(name string, noDrain bool, routes []route.Config) *node {
	ctx, cancel := context.WithCancel(w.t.Context())
	engine := must(shaper.New(ctx, shaper.Options{
		Backend: w, Routes: routes, Node: name, AdvertiseURL: "http://" + name, NoDrain: noDrain,
		Log: slog.New(slog.DiscardHandler), Dial: w.network.Dial,
	}))
	var running sync.WaitGroup
	running.Go(func() {
		if err := engine.Run(ctx); err != nil {
			w.t.Error(err)
		}
	})
	n := &node{Route: engine.Routes()[0], t: w.t, engine: engine, stop: func() { cancel(); running.Wait() }}
	w.stops = append(w.stops, n.stop)
	time.Sleep(time.Second)
	return n
}

func (n *node) submit(jobs ...queue.Job) []shaper.Receipt { return submit(n.t, n.Route, jobs...) }

func submit(t *testing.T, to *shaper.Route, jobs ...queue.Job) []shaper.Receipt {
	t.Helper()
	receipts, _, err := to.Submit(t.Context(), "p", jobs)
	if err != nil {
		t.Fatal(err)
	}
	return receipts
}

func (n *node) status() shaper.Status { return must(n.Status(n.t.Context())) }

func configOf(name, rate string, changes ...func(*route.Config)) route.Config {
	config := route.Default()
	config.Name, config.Target, config.Rate = name, "http://partner.test/"+name, must(limit.ParseRate(rate))
	for _, change := range changes {
		change(&config)
	}
	return config
}

func depth(n int) func(*route.Config) { return func(c *route.Config) { c.MaxQueueDepth = n } }

// jobs returns n jobs like the model, whose ids and paths are a prefix and a number.
func jobs(prefix string, n int, model queue.Job) []queue.Job {
	made := make([]queue.Job, n)
	for i := range made {
		made[i] = model
		made[i].ID, made[i].Path = fmt.Sprint(prefix, i), fmt.Sprint("/", prefix, i)
	}
	return made
}

// tally counts receipts by status, state and reason.
func tally(receipts []shaper.Receipt) string {
	counts := map[string]int{}
	for _, r := range receipts {
		counts[fmt.Sprintf("%d/%s/%s", r.Status, r.State, r.Reason)]++
	}
	return fmt.Sprint(counts)[len("map"):]
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
