//go:build brokers && unix

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/redistest"
)

func TestServeWithNoConfig(t *testing.T) {
	t.Parallel()
	d := deploy(t, store{}, "")
	n := d.start(binaries.Shaper, "serve", "--target", d.partner.URL(), "--rate", "100/s")
	d.submit(n, jobs(150, "/job/%d"))
	d.awaitDrained(n)
	d.capHeld("", 100, time.Second)
	d.onceEach("")
	must(t, n.Stop())
}

func TestOverflowIsRefusedLetteredAndReplayed(t *testing.T) {
	onEach(t, everyStore, "rate: 5/s\nmax_queue_depth: 10", func(d *deployment) {
		n, batch := d.serve(), jobs(20, "/job/%d")
		d.submitFor(n, batch, map[int]int{http.StatusAccepted: 10, http.StatusTooManyRequests: 10})
		d.awaitLetters(n, "overflow", 10)
		d.awaitDelivered()
		d.awaitStatus(n, nodetest.Status{DeadLetters: 10})
		d.quietFor(0, 10)
		for i, a := range d.partner.Arrivals("") {
			if a.URI != batch[i].Path {
				d.Errorf("request %d is %s, want %s", i, a.URI, batch[i].Path)
			}
		}
		// A late send is made up by 5 ms at most, and lateness only ever adds to the median.
		gaps := slices.Sorted(slices.Values(d.partner.Arrivals("").Gaps()))
		if median := gaps[len(gaps)/2]; median < 195*time.Millisecond || median > time.Second {
			d.Errorf("the gaps should be 0.2 s, but are %v", gaps)
		}

		d.run("dlq", "replay", "--server", n.URL, "--route", route, "--reason", "overflow")
		for _, j := range batch[10:] {
			d.expect(j.Path, "")
		}
		d.awaitDrained(n)
		d.capHeld("", 5, time.Second)
		d.onceEach("")
	})
}

func TestDepthAcrossTwoNodes(t *testing.T) {
	onEach(t, brokers, "rate: 200/s\nmax_queue_depth: 100", func(d *deployment) {
		nodes := []*nodetest.Node{d.serve("--no-drain"), d.serve("--no-drain")}
		const producers, each = 10, 15
		var wg sync.WaitGroup
		for p := range producers {
			wg.Go(func() {
				for _, j := range jobs(each, fmt.Sprintf("/%d/%%d", p)) {
					got, err := d.offer(nodes[p%2], []job{j})
					if err != nil || got[http.StatusAccepted]+got[http.StatusTooManyRequests] != 1 {
						d.Errorf("%s got %v (%v)", j.Path, got, err)
					}
				}
			})
		}
		wg.Wait()
		const queued, refused = 100, producers*each - 100
		if len(d.accepted) != queued {
			d.Fatalf("%d jobs were accepted at a depth of %d", len(d.accepted), queued)
		}
		for _, n := range nodes {
			d.awaitStatus(n, nodetest.Status{Depth: queued, Backpressure: true, DeadLetters: refused})
		}
		d.drainer()
		d.awaitDelivered()
		d.awaitStatus(nodes[0], nodetest.Status{DeadLetters: refused})
		d.quietFor(0, queued)
	})
}

func TestACommonLeakyBucketFileWorksAsItStands(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	d := deploy(t, store{}, `algorithm: leaky_bucket
queue_backend: redis_stream
max_queue_depth: 500
drain_interval_ms: 10
overflow_action: reject_with_429
retry_after_header: dynamic_based_on_queue_position
backpressure: {enabled: true, threshold_percent: 85, signal: http_503}
dead_letter_queue: {enabled: true, routing_key: "dlq.rate_limit.overflow", retention_hours: 24}`)
	d.env = []string{"SHAPER_REDIS_URL=" + server.URL}
	n := d.serve()
	d.run("pause", "--server", n.URL, "--route", route)
	d.submitFor(n, jobs(450, "/job/%d"), map[int]int{http.StatusAccepted: 425, http.StatusServiceUnavailable: 25})

	answer := d.do(n, http.MethodPost, routePath+"/jobs", `{"path":"/late"}`)
	wait, _ := strconv.Atoi(answer.Header.Get("Retry-After"))
	if answer.Status != http.StatusServiceUnavailable || answer.Header.Get("Shaper-Backpressure") != "on" || wait < 1 {
		t.Errorf("under backpressure a job got %d with %v", answer.Status, answer.Header)
	}
	if got := tool(t, "", "redis-cli", "-u", server.URL, "XLEN", "shaper:{default}:dlq.rate_limit.overflow"); strings.TrimSpace(got) != "26" {
		t.Errorf("the stream of dead letters has %s entries, want 26", got)
	}
	d.quietFor(0, 0)

	d.run("resume", "--server", n.URL, "--route", route)
	d.awaitDelivered()
	d.awaitStatus(n, nodetest.Status{DeadLetters: 26})
	d.capHeld("", 100, time.Second)
	d.onceEach("")
}
