//go:build brokers && unix

package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/redistest"
	"github.com/egressshaper/egress-shaper/queue"
)

func TestAStandbyWaitsOutADeadOwner(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	dead, standby := newNode(t, configOf(server)), newNode(t, configOf(server))
	first := dead.own("dead").(*lease)
	trusted := time.Duration(first.deadline.Load())
	must(t, dead.backend.Close()) // releases nothing, as after kill -9
	since := time.Now()
	standby.own("standby")
	t.Logf("taken over after %v", time.Since(since))
	if early := trusted - time.Since(started); early > 0 {
		t.Errorf("the standby had the lease %v before the owner would have stopped", early)
	}
}

func TestAStoreThatLostTheLeaseWaitsATerm(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lose   func(*redistest.Server) error
		losses int
	}{
		"restart":       {(*redistest.Server).Restart, 0},
		"empty restart": {(*redistest.Server).RestartEmpty, 1},
		"flush":         {func(s *redistest.Server) error { _, err := s.CLI("flushall"); return err }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			n := newNode(t, configOf(server))
			old := n.own("old")
			n.add(jobs(1, 10)...)
			before := time.Now()
			must(t, c.lose(server))
			// A process that starts now has no memory of the lease.
			fresh := newNode(t, configOf(server))
			next := fresh.own("new")
			if waited := time.Since(before); waited < trust && c.losses > 0 || old.Held() {
				t.Errorf("granted again after %v; the old lease is held: %v", waited, old.Held())
			}
			awaitDone(t, old)
			if err := old.Save(t.Context(), nil); !errors.Is(err, queue.ErrLeaseLost) {
				t.Errorf("the old lease's Save gave %v", err)
			}

			must(t, next.Release(t.Context()))
			n.add(jobs(1, 10)...)
			n.drain(n.own("old").Feed(), 2-c.losses)
			eventually(t, "the loss is reported", func() bool { return strings.Count(n.log(), "lost its data") >= c.losses })
			if lines := strings.Count(n.log(), "\n"); lines != c.losses {
				t.Errorf("want %d lines in the log, have:\n%s", c.losses, n.log())
			}
		})
	}
}

func TestAFirstLeaseOnASettledServerIsFreeAtOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	eventually(t, "Redis is older than a term", func() bool { return infoOf(t, server).number("uptime_in_seconds") >= 4 })
	keys := newNode(t, configOf(server)).Store.(*store).keys
	answer := cli(t, server, "eval", claimScript.source, "3", keys.lease, keys.meta, keys.waiters, "2500000", "1", "name", "", "node", "0")
	if !strings.HasPrefix(answer, "held") {
		t.Errorf("the first claim got %q", answer)
	}
}

func TestAFrozenRedisFailsCallsAndEndsTheLease(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n := newNode(t, configOf(server))
	lease := n.own("one")
	server.Freeze()
	frozen := time.Now()
	var calls sync.WaitGroup
	for range 100 {
		calls.Go(func() {
			if _, err := n.Append(bounded(t), jobs(400, 1), roomy); err == nil || !strings.Contains(err.Error(), server.Addr+": no answer") {
				t.Errorf("Append gave %v", err)
			}
		})
	}
	time.Sleep(term - time.Since(frozen))
	if lease.Held() {
		t.Error("the lease is held after its term")
	}
	calls.Wait()
	t.Logf("all calls had failed after %v", time.Since(frozen))
	awaitDone(t, lease)
	server.Thaw()
	if n.own("one"); lease.Held() || n.log() != "" {
		t.Errorf("the old lease is held: %v; the log has: %s", lease.Held(), n.log())
	}
}

// drainer holds or waits for each of some routes, as an engine does, and counts what it has.
type drainer struct {
	mu           sync.Mutex
	held, grants int
}

func startDrainer(t *testing.T, config Config, name string, routes int) *drainer {
	n, d := newNode(t, config), new(drainer)
	count := func(change int) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.held, d.grants = d.held+change, d.grants+max(change, 0)
	}
	var owners sync.WaitGroup
	t.Cleanup(owners.Wait)
	for i := range routes {
		s := n.open(fmt.Sprint("route-", i))
		owners.Go(func() {
			for ctx := t.Context(); ctx.Err() == nil; {
				lease, err := s.Acquire(ctx, queue.Owner{Node: name})
				if err != nil {
					continue
				}
				count(1)
				reading, stop := context.WithCancel(ctx)
				owners.Go(func() { _, _ = lease.Feed().Next(reading, 10) })
				select {
				case <-lease.Done():
				case <-ctx.Done():
				}
				stop()
				count(-1)
				_ = lease.Release(context.Background())
			}
		})
	}
	return d
}

func tally(drainers ...*drainer) (held []int, grants int) {
	for _, d := range drainers {
		d.mu.Lock()
		held, grants = append(held, d.held), grants+d.grants
		d.mu.Unlock()
	}
	slices.Sort(held)
	return held, grants
}

func TestRoutesSpreadAndThenStay(t *testing.T) {
	t.Parallel()
	config := configOf(redistest.Start(t))
	var drainers []*drainer
	for i, want := range [][]int{{13}, {6, 7}, {4, 4, 5}} {
		drainers = append(drainers, startDrainer(t, config, fmt.Sprint("node-", i), 13))
		eventually(t, fmt.Sprint("the loads are ", want), func() bool {
			held, _ := tally(drainers...)
			return slices.Equal(held, want)
		})
	}
	newNode(t, config) // one that only accepts jobs
	_, before := tally(drainers...)
	time.Sleep(3 * calm)
	if held, after := tally(drainers...); after != before {
		t.Errorf("%d routes moved between balanced nodes, leaving %v", after-before, held)
	}
}

func TestIdleRoutesShareCallsAndConnections(t *testing.T) {
	t.Parallel()
	const routes = 1000
	server := redistest.Start(t)
	d := startDrainer(t, configOf(server), "one", routes)
	eventually(t, "all are held, and a second passes with few calls", func() bool {
		if held, _ := tally(d); held[0] < routes {
			return false
		}
		cli(t, server, "config", "resetstat")
		time.Sleep(time.Second)
		var calls int
		_, err := fmt.Sscanf(parseInfo(cli(t, server, "info", "commandstats"))["cmdstat_evalsha"], "calls=%d", &calls)
		return err == nil && calls <= routes/50
	})
	if clients := infoOf(t, server).number("connected_clients"); clients > poolSize+2 {
		t.Errorf("%d connections are open", clients)
	}
}
