//go:build brokers && unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/kafkatest"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/redistest"
)

// The tests that start Kafka brokers of their own are not parallel: starting one takes both
// cores of a small machine.

func TestRedisAway(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	storeAway(t, redisStore(server.URL), server.Stop, func() { must(t, server.Restart()) })
}

func TestKafkaAway(t *testing.T) {
	cluster := kafkatest.Start(t, kafkatest.Options{})
	storeAway(t, kafkaStore(cluster.Brokers...), func() { cluster.Kill(0) }, func() { cluster.Restart(t, 0) })
}

func storeAway(t *testing.T, s store, stop, restart func()) {
	d := deploy(t, s, "rate: 40/s")
	n := d.serve()
	d.submit(n, jobs(160, "/job/%d"))
	d.awaitArrivals(20)
	stop()

	asked := time.Now()
	answer := d.do(n, http.MethodPost, routePath+"/jobs", `{"path":"/refused"}`)
	if took := time.Since(asked); answer.Status != http.StatusServiceUnavailable || answer.Header.Get("Retry-After") == "" || took > 15*time.Second {
		t.Errorf("with the store away a job got %d after %s: %s", answer.Status, took, answer.Body)
	}
	d.await(func() error {
		if status := d.do(n, http.MethodGet, "/readyz", "").Status; status != http.StatusServiceUnavailable {
			return fmt.Errorf("with the store away /readyz gives %d", status)
		}
		return nil
	})
	must(t, n.Call(http.MethodGet, "/healthz", "", nil))
	time.Sleep(time.Second) // the saved state of the limits covers a few more slots
	sent := d.partner.Count()
	if sent >= 160 {
		t.Error("the whole backlog was sent with the store away")
	}
	d.quietFor(time.Second, sent)

	restart()
	d.awaitDrained(n)
	d.capHeld("", 40, time.Second)
}

func TestRedisFailsOverUnderLoad(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t, 2)
	config := fmt.Sprintf("queue_backend: redis\nredis: {sentinel: {master: %s, addrs: %s}}", group.Master, yamlList(group.Addrs))
	failOver(t, store{name: "redis", config: config}, func() { group.Primary(t).Kill() })
}

// The jobs that Redis forgot are beyond any promise, but the cap is not, and nor are later jobs.
func TestRedisRestartsEmpty(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	d := deploy(t, redisStore(server.URL), "rate: 20/s")
	n := d.serve()
	_, err := n.Submit(route, lines(jobs(200, "/forgotten/%d")))
	must(t, err)
	d.awaitArrivals(25)
	must(t, server.RestartEmpty())
	d.awaitStatus(n, nodetest.Status{})
	d.submit(n, jobs(30, "/job/%d"))
	d.awaitDrained(n)
	d.capHeld("", 20, time.Second)
	if logged := strings.Count(n.Output(), "\n"); logged > 50 {
		t.Errorf("one restart of Redis made %d lines of log", logged)
	}
}

func TestKafkaLosesItsLeaderUnderLoad(t *testing.T) {
	cluster := kafkatest.Start(t, kafkatest.Options{Brokers: 3})
	s := kafkaStore(cluster.Brokers...)
	failOver(t, s, func() { cluster.Kill(cluster.Leader(t, s.prefix+"."+route+".journal")) })
}

func failOver(t *testing.T, s store, killLeader func()) {
	d := deploy(t, s, "rate: 50/s")
	door := d.serve("--no-drain")
	d.drainer()
	d.drainer()
	stop := d.feed(door, "")
	d.awaitArrivals(60)
	killLeader()
	d.awaitMore(150) // more than the backlog, so jobs are being accepted again
	stop()
	d.awaitDrained(door)
	d.capHeld("", 50, time.Second)
}
