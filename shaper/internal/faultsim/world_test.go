package faultsim

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressshaper/egress-shaper/internal/history"
	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/embedded"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/internal/memnet"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// patience is longer than any wait that a scenario's config can explain. The longest is a slot of the
// slowest route, once throttling has brought it down to a hundredth of its rate.
const patience = 40 * time.Second

// world is one run: a store, a partner, the nodes between them, and the record of it all.
type world struct {
	*scenario
	t     *testing.T
	log   *slog.Logger
	start time.Time
	// plant wraps each store that a node opens.
	plant func(queue.Store) queue.Store

	backend     queue.Backend
	store       queue.Store // with no link in the way
	clock       storeClock
	network     memnet.Network
	partner     *partner.Partner
	unreachable atomic.Int32
	pausing     atomic.Bool
	latest      atomic.Pointer[route.Config]
	// tasks is the producer and the actions, and transit is what is on its way over the links.
	tasks, transit sync.WaitGroup

	mu       sync.Mutex
	everyone []*process
	current  []*process // one for each node
	journal
}

// simulate plays a scenario in virtual time. It fails the test if a goroutine outlives the run.
func simulate(t *testing.T, s *scenario, log *slog.Logger, plant func(queue.Store) queue.Store) (h history.History) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w := &world{scenario: s, t: t, log: log, start: time.Now(), plant: plant, journal: newJournal(s)}
		w.open(dir)
		defer w.close()
		w.tasks.Go(w.produce)
		for _, e := range s.events {
			w.tasks.Go(func() {
				time.Sleep(e.at)
				w.log.Info(e.action.name)
				e.action.do(w, rand.New(rand.NewPCG(e.seed, 0)))
			})
		}
		w.tasks.Wait()
		w.record(func(h *history.History) { h.Calm = w.now() })
		w.awaitDrain()
		h = w.conclude()
	})
	return h
}

func (w *world) open(dir string) {
	var err error
	if err = w.config.Validate(); err != nil {
		w.t.Fatal(err)
	}
	if w.backend, err = embedded.Open(dir, nil, embedded.NoSync()); err != nil {
		w.t.Fatal(err)
	}
	w.store, err = w.backend.Open(context.Background(), w.config.StoreOptions())
	w.check(err)
	listener := jitteryListener{w.network.Listen("partner.test:80"), w.jitter, rand.New(rand.NewPCG(w.seed, 0))}
	w.partner = partner.Serve(listener, partner.Options{Latency: w.latency, Detail: true})
	w.latest.Store(&w.config)
	w.mu.Lock()
	defer w.mu.Unlock()
	for range w.nodes {
		w.current = append(w.current, w.spawn())
	}
}

func (w *world) close() {
	for _, p := range w.running() {
		p.stop()
	}
	for _, p := range w.everyone {
		<-p.gone.Done()
	}
	w.transit.Wait()
	w.partner.Close()
	w.check(w.backend.Close())
}

func (w *world) check(err error) {
	if err != nil {
		w.t.Helper()
		w.t.Error(err)
	}
}

// now counts from midnight, which is when virtual time begins, so calendar windows line up with it.
func (w *world) now() time.Duration { return time.Since(w.start) }

// awaitDrain returns when the queue is empty, or has stood still for too long. It reads the store
// directly, so that nothing wakes an owner that has missed a wake-up.
func (w *world) awaitDrain() {
	for count, moved := 0, w.now(); w.now()-moved <= patience && w.now() < time.Hour; time.Sleep(time.Second) {
		state, err := w.store.State(context.Background(), w.config.Bounds())
		if w.check(err); state.Depth+state.Letters[queue.Deferred] == 0 && w.now()-moved >= time.Second {
			return
		}
		if arrived := w.partner.Count(); arrived > count {
			count, moved = arrived, w.now()
		}
	}
}

// running returns the processes that have not exited.
func (w *world) running() []*process {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.everyone), func(p *process) bool { return p.gone.Err() != nil })
}

// stopping returns a process that has been told to stop and has not yet exited, or nil.
func (w *world) stopping() *process {
	for _, p := range w.running() {
		if p.life.Err() != nil {
			return p
		}
	}
	return nil
}

func (w *world) anyone(r *rand.Rand) *process {
	w.mu.Lock()
	defer w.mu.Unlock()
	return oneOf(r, w.current...)
}

// victim returns the route's owner, as a rule.
func (w *world) victim(r *rand.Rand) *process {
	other, aim := w.anyone(r), chance(r, 85)
	for _, p := range w.running() {
		if lease := p.lease.Load(); aim && lease != nil && lease.near.Held() {
			return p
		}
	}
	return other
}

// door waits for a node that takes requests.
func (w *world) door(r *rand.Rand) *shaper.Route {
	for ; ; time.Sleep(20 * ms) {
		if p := w.anyone(r); p.life.Err() == nil && p.route.Load() != nil {
			return p.route.Load()
		}
	}
}

// replace starts a process in the place of one that has stopped, unless that has been done.
func (w *world) replace(p *process, after time.Duration) {
	time.Sleep(after)
	w.mu.Lock()
	defer w.mu.Unlock()
	if at := slices.Index(w.current, p); at >= 0 {
		w.current[at] = w.spawn()
	}
}
