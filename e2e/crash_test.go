//go:build brokers && unix

package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/nodetest"
)

// crash is kill -9 and a restart.
func (d *deployment) crash(n *nodetest.Node) *nodetest.Node {
	d.Helper()
	n.Kill()
	return d.serve()
}

// settled lists the jobs that have arrived and that the store has as delivered.
func (d *deployment) settled(n *nodetest.Node) (paths []string) {
	d.Helper()
	for path := range d.partner.Arrivals("").ByURI() {
		if d.state(n, path) == "delivered" {
			paths = append(paths, path)
		}
	}
	return paths
}

func TestFreezeThenCrash(t *testing.T) {
	onEach(t, everyStore, "rate: 20/s", func(d *deployment) {
		n := d.serve()
		d.submit(n, jobs(80, "/job/%d/"))
		d.awaitArrivals(10)
		n.Freeze(2 * time.Second)
		d.awaitMore(25)
		settled := d.settled(n)
		if len(settled) == 0 {
			d.Fatal("no job is settled after 35 replies")
		}
		n = d.crash(n)
		d.awaitDrained(n)
		d.capHeld("", 20, time.Second)
		for _, path := range settled {
			d.onceEach(path)
		}
	})
}

// Each job is waiting for its slot at a crash, which must not cost it its one attempt.
func TestCrashesDoNotShortenALongInterval(t *testing.T) {
	onEach(t, everyStore, "rate: 1/4s\nretry: {max_attempts: 1}", func(d *deployment) {
		n := d.serve()
		d.submit(n, jobs(3, "/job/%d"))
		for sent := 1; sent <= 2; sent++ {
			d.awaitArrivals(sent)
			time.Sleep(500 * time.Millisecond)
			n = d.crash(n)
		}
		d.awaitDrained(n)
		d.capHeld("", 1, 4*time.Second)
	})
}

func TestACrashRepeatsOnlyTheJobThatHung(t *testing.T) {
	onEach(t, everyStore, "rate: 50/s", func(d *deployment) {
		const hung = "/hung?delay=1h&times=1"
		n := d.serve()
		d.submit(n, append([]job{{Path: hung}}, jobs(9, "/job/%d")...))
		d.awaitArrivals(10)
		d.awaitStatus(n, nodetest.Status{Depth: 1})
		n = d.crash(n)
		d.awaitDrained(n)
		d.onceEach("/job/")
		if tries := len(d.partner.Arrivals(hung)); tries != 2 {
			d.Errorf("the job that hung arrived %d times, want 2", tries)
		}
	})
}

func TestAtMostOnceThroughACrash(t *testing.T) {
	onEach(t, everyStore, "rate: 20/s\ndelivery: at_most_once\nmax_in_flight: 3", func(d *deployment) {
		n := d.serve()
		d.submit(n, jobs(3, "/hung/%d?delay=1h"))
		d.awaitArrivals(3)
		n = d.crash(n)
		d.awaitLetters(n, "unknown", 3)
		// The crash came with every in-flight slot held, and they must all come back.
		d.submit(n, jobs(5, "/job/%d"))
		d.order(n, "dead-letters/replay", "{}")
		d.awaitArrivals(8)
		d.awaitStatus(n, nodetest.Status{DeadLetters: 3})
		d.quietFor(500*time.Millisecond, 8)
		d.onceEach("")
	})
}

func TestADailyQuotaSurvivesACrash(t *testing.T) {
	// A day that slides, so that the test cannot straddle a midnight.
	const settings = "rate: 100/s\nlimits: [{rate: 300/day, algorithm: sliding_window_log}]"
	onEach(t, everyStore, settings, func(d *deployment) {
		n := d.serve()
		d.submit(n, jobs(400, "/job/%d"))
		d.awaitArrivals(100)
		d.crash(n)
		d.awaitArrivals(297) // a crash wastes 1% at most
		time.Sleep(time.Second)
		if sent := d.partner.Count(); sent > 300 {
			d.Errorf("the partner had %d requests of a quota of 300", sent)
		}
		d.capHeld("", 100, time.Second)
	})
}

func TestPausesSurviveACrash(t *testing.T) {
	const settings = "rate: 20/s\nroutes: [{name: default}, {name: other}]"
	onEach(t, everyStore, settings, func(d *deployment) {
		n := d.serve()
		must(d.T, n.Call(http.MethodPost, "/v1/routes/other/pause", "", nil))
		must(d.T, n.Call(http.MethodPost, "/v1/routes/other/jobs", `{"path":"/paused"}`, nil))
		d.submit(n, jobs(1, "/throttled/%d?status=429&header=Retry-After:3600"))
		d.awaitArrivals(1)
		d.awaitHold(n, "throttled")
		d.submit(n, jobs(3, "/job/%d"))
		time.Sleep(time.Second) // a crash may forget the last moments

		n = d.crash(n)
		d.owner(n)
		_, err := nodetest.Owner("other", n)
		must(d.T, err)
		d.quietFor(1500*time.Millisecond, 1)
		d.awaitHold(n, "throttled")
		must(d.T, n.Call(http.MethodPost, "/v1/routes/other/resume", "", nil))
		d.awaitArrivals(2)
		if uri := d.partner.Arrivals("")[1].URI; uri != "/paused" {
			d.Errorf("%s was sent during the partner's pause", uri)
		}
	})
}
