//go:build brokers

package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/egressshaper/egress-shaper/queue"
)

// A frozen process neither renews nor learns that it has lost. Holding its state's lock does the same.
func TestFrozenOwnerStopsBeforeItsSuccessorStarts(t *testing.T) {
	t.Parallel()
	options := newRoute()
	frozen, standby := newNode(t).open(options), newNode(t).open(options)
	first := frozen.acquire("one")
	check(t, first.Save(t.Context(), []queue.Note{{Name: "n", Value: []byte("first")}}))
	frozen.mu.Lock()
	thaw := sync.OnceFunc(frozen.mu.Unlock)
	defer thaw()
	second := standby.acquire("two")
	if first.Held() {
		t.Error("two nodes hold the lease")
	}
	thaw()
	if err := first.Save(t.Context(), []queue.Note{{Name: "n", Value: []byte("stale")}}); !errors.Is(err, queue.ErrLeaseLost) {
		t.Errorf("the old owner's Save gave %v", err)
	}
	<-first.Done()
	check(t, first.Release(t.Context()))
	if notes, _, err := second.Checkpoint(t.Context()); err != nil || string(notes[0].Value) != "first" {
		t.Errorf("the checkpoint is %v, %v", notes, err)
	}
}

func TestCrashedOwnerIsNoLongerNamed(t *testing.T) {
	t.Parallel()
	options, crashing := newRoute(), newNode(t)
	crashing.open(options).acquire("one")
	other := newNode(t).open(options)
	crashing.Close()
	eventually(t, "there is no owner", func() bool { return must(other.State(t.Context(), roomy))(t).Owner == nil })
}

func TestDepthAndIDsAreExactAmongNodes(t *testing.T) {
	t.Parallel()
	options := newRoute()
	var admitted atomic.Int32
	var group errgroup.Group
	for _, route := range []opened{newNode(t).open(options), newNode(t).open(options), newNode(t).open(options)} {
		group.Go(func() error {
			for i := range 80 {
				got, err := route.Append(t.Context(), []queue.Submission{{Job: queue.Job{ID: fmt.Sprint(i)}}, {}}, queue.Bounds{Max: 100})
				if err != nil {
					return err
				}
				for _, result := range got.Results {
					if result.Verdict == queue.Admitted {
						admitted.Add(1)
					}
				}
			}
			return nil
		})
	}
	check(t, group.Wait())
	if admitted.Load() != 100 {
		t.Errorf("%d jobs were admitted to a depth of 100", admitted.Load())
	}
}

// fleet runs drainers that do nothing but hold leases, and fails the test if two hold the same.
type fleet struct {
	t       *testing.T
	routes  []queue.Options
	running sync.WaitGroup
	mu      sync.Mutex
	holders map[string]holder
}

type holder struct {
	node  string
	lease queue.Lease
}

// join starts a drainer, and returns what stops it.
func (f *fleet) join(name string) (leave func()) {
	ctx, leave := context.WithCancel(f.t.Context())
	n := newNode(f.t)
	f.t.Cleanup(f.running.Wait)
	var opening errgroup.Group
	opening.SetLimit(8)
	for _, options := range f.routes {
		opening.Go(func() error {
			store, err := n.Open(ctx, options)
			if err == nil {
				f.running.Go(func() { f.drain(ctx, name, options.Route, store) })
			}
			return err
		})
	}
	check(f.t, opening.Wait())
	return leave
}

func (f *fleet) drain(ctx context.Context, name, route string, store queue.Store) {
	for ctx.Err() == nil {
		lease, err := store.Acquire(ctx, queue.Owner{Node: name})
		if err != nil {
			time.Sleep(restTime)
			continue
		}
		f.mu.Lock()
		if last := f.holders[route]; last.lease != nil && last.lease.Held() && lease.Held() {
			f.t.Errorf("%s and %s both hold %s", last.node, name, route)
		}
		f.holders[route] = holder{name, lease}
		f.mu.Unlock()
		select {
		case <-lease.Done():
		case <-ctx.Done():
		}
		_ = lease.Release(context.Background())
	}
}

// spreads waits until every route is held, and the nodes' shares differ by at most one.
func (f *fleet) spreads(nodes ...string) {
	f.t.Helper()
	start := time.Now()
	eventually(f.t, fmt.Sprint("the routes are spread over ", nodes), func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		shares, held := make([]int, len(nodes)), 0
		for _, h := range f.holders {
			if i := slices.Index(nodes, h.node); i >= 0 && h.lease.Held() {
				shares[i]++
				held++
			}
		}
		return held == len(f.routes) && slices.Max(shares)-slices.Min(shares) <= 1
	})
	f.t.Log("spread over", nodes, "after", time.Since(start))
}

func TestTwoHundredRoutesSpreadOverDrainers(t *testing.T) {
	f := &fleet{t: t, holders: map[string]holder{}}
	for range 200 {
		f.routes = append(f.routes, newRoute())
	}
	leave := f.join("a")
	f.spreads("a")
	f.join("b")
	f.spreads("a", "b")
	f.join("c")
	f.join("d")
	f.spreads("a", "b", "c", "d")
	leave()
	f.spreads("b", "c", "d")
}
