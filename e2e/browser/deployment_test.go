//go:build brokers && unix

package browser

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/redistest"
)

func onRedis(redis *redistest.Server) string {
	return fmt.Sprintf("queue_backend: redis\nredis: {url: %q}\nrate: 40/s\n", redis.URL)
}

// The page's node neither takes the jobs nor sends them, and replies come in bunches.
func TestDeparturesStayUnderTheCapThroughATakeover(t *testing.T) {
	p, config := startPartner(t), onRedis(redistest.Start(t))
	b := open(t, start(t, p, config, binaries.Shaper, "serve", "--no-drain"), "")
	b.see("#advice", "No node drains", "drainer")
	b.readings(3)

	door := start(t, p, config, binaries.Shaper, "serve", "--no-drain")
	for range 30 {
		for delay := 1500; delay > 0; delay -= 250 {
			door.submit("default", 10, fmt.Sprintf(`{"path":"/?delay=%dms"}`, delay))
		}
	}
	var drainers []*nodetest.Node
	for range 2 {
		drainers = append(drainers, start(t, p, config, binaries.Drainer).Node)
	}
	for range drainers {
		owner, err := nodetest.Owner("default", drainers...)
		check(t, err)
		b.see("#details", owner.Addr)
		b.readings(7)
		b.picture("takeover")
		check(t, owner.Stop())
	}
	b.readings(4)

	type point struct{ Accepted, Sent float64 }
	points := eval[[]point](b, pageState+`.then(state => state.routes.get("default").history.points(600, 1000))`)
	var accepted, sent float64
	for _, point := range points {
		if accepted, sent = accepted+point.Accepted, sent+point.Sent; point.Sent > 40.001 {
			t.Errorf("%.2f departures in a second, under a cap of 40", point.Sent)
		}
	}
	// The areas under the lines are what really came and left.
	if arrived := float64(p.Count()); sent < 0.8*arrived || sent > 1.2*arrived || accepted < 0.8*1800 || accepted > 1.2*1800 {
		t.Errorf("the chart holds %.0f of 1800 arrivals, and %.0f of %.0f departures", accepted, sent, arrived)
	}
}

func TestItSaysWhenTheStoreOrTheShaperIsAway(t *testing.T) {
	redis := redistest.Start(t)
	s := serve(t, startPartner(t), onRedis(redis))
	b := open(t, s, "")
	b.excused = []string{"status of 503", "net::ERR_"}
	back := func() {
		t.Helper()
		b.count("#outage, main.stale, #pause[aria-disabled]", 0)
		b.see("#link", "Live")
	}
	b.see("h1", "default")
	back()

	redis.Kill()
	b.see("#outage", "The store is away", "old")
	b.count("main.stale #pause[aria-disabled]", 1)
	b.picture("store-away")
	check(t, redis.Restart())
	back()

	s.Signal(syscall.SIGSTOP)
	b.see("#link", "Offline")
	s.Signal(syscall.SIGCONT)
	back()

	s.Kill()
	b.see("#outage", "cannot be reached")
	again, err := child.Start(t.TempDir(), exec.Command(binaries.Shaper, "serve", "--config", s.config, "--listen", s.Addr))
	check(t, err)
	t.Cleanup(again.Kill)
	back()
}
