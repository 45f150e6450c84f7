//go:build brokers && unix

package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/nodetest"
)

func TestKeysHaveTheirOwnLimitsThroughARestart(t *testing.T) {
	onEach(t, everyStore, "rate: 50/s\nlimits: [{rate: 5/s, per: key}]", func(d *deployment) {
		n := d.serve()
		d.submit(n, withKey("busy", jobs(20, "/busy/%d")))
		d.submit(n, withKey("small", jobs(7, "/small/%d")))
		d.awaitArrivals(8)
		must(d.T, n.Stop())
		d.awaitDrained(d.serve())
		d.capHeld("/busy/", 5, time.Second)
		d.capHeld("/small/", 5, time.Second)
		d.onceEach("")
		if d.partner.Arrivals("/small/")[0].At > d.partner.Arrivals("/busy/")[19].At {
			d.Error("the small key waited for the whole backlog of the busy one")
		}
	})
}

func TestProxiedCallsShareTheCapFromAnyNode(t *testing.T) {
	onEach(t, everyStore, "rate: 20/s", func(d *deployment) {
		owner := d.serve()
		door := d.owner(owner)
		if d.store.name != "embedded" {
			door = d.serve("--no-drain")
		}
		d.submit(door, jobs(25, "/job/%d"))
		d.awaitArrivals(1)
		var wg sync.WaitGroup
		for i := range 15 {
			wg.Go(func() {
				uri := fmt.Sprintf("/call/a%%2Fb/%d?status=201&header=X-Partner:yes&reply=call+%d", i, i)
				answer, err := door.Do(http.MethodPut, "/proxy/"+route+uri, "sent", "Authorization", "Bearer callers-own", "Shaper-Max-Wait", "60s")
				if err != nil || answer.Status != http.StatusCreated || answer.Header.Get("X-Partner") != "yes" || string(answer.Body) != fmt.Sprint("call ", i) {
					d.Errorf("call %d got %d %v %q (%v)", i, answer.Status, answer.Header, answer.Body, err)
				}
				seen := d.partner.Arrivals(uri)
				if len(seen) != 1 || seen[0].Method != http.MethodPut || string(seen[0].Body) != "sent" ||
					seen[0].Headers.Get("Authorization") != "Bearer callers-own" || seen[0].Headers.Get("Shaper-Max-Wait") != "" {
					d.Errorf("call %d reached the partner as %+v", i, seen)
				}
			})
		}
		wg.Wait()
		d.awaitDrained(door)
		d.capHeld("", 20, time.Second)
	})
}

func TestThreeNodesShareOneIngressLimit(t *testing.T) {
	const limit = 50 // a second, and the burst
	settings := fmt.Sprintf("rate: 1/s\ningress_limit: {rate: %d/s, burst: %[1]d, per: route}", limit)
	onEach(t, brokers, settings, func(d *deployment) {
		nodes := []*nodetest.Node{d.serve("--no-drain"), d.serve("--no-drain"), d.serve("--no-drain")}
		began := time.Now()
		var wg sync.WaitGroup
		for i, n := range nodes {
			wg.Go(func() {
				for round := 0; time.Since(began) < 10*time.Second; round++ {
					if _, err := d.offer(n, jobs(10, fmt.Sprintf("/%d/%d/%%d", i, round))); err != nil {
						d.Error(err)
						return
					}
					time.Sleep(50 * time.Millisecond)
				}
			})
		}
		wg.Wait()
		// A slow machine offers less, so only the upper bound is tight.
		allowed := limit * (1 + time.Since(began).Seconds())
		if admitted := float64(len(d.accepted)); admitted > 1.1*allowed || admitted < 0.5*allowed {
			d.Errorf("three nodes admitted %.0f jobs where the limit allows %.0f", admitted, allowed)
		}
	})
}
