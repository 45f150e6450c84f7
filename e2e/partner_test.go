//go:build brokers && unix

package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/partner"
)

const quickRetries = `rate: 50/s
retry: {max_attempts: 3, min_backoff: 50ms, max_backoff: 100ms}
circuit_breaker: {failures: 5, cooldown: 100ms}`

// Without the breaker, these retries would spend every job's attempts in under two seconds.
func TestAnOutageHoldsTheBacklog(t *testing.T) {
	onEach(t, everyStore, quickRetries, func(d *deployment) {
		n := d.serve()
		d.partner.Mode(partner.Reply{Status: http.StatusUnauthorized}, time.Hour)
		d.submit(n, jobs(30, "/job/%d"))
		d.awaitHold(n, "breaker")
		time.Sleep(1500 * time.Millisecond)
		d.partner.Mode(partner.Reply{Drop: true}, time.Hour)
		time.Sleep(1500 * time.Millisecond)
		d.awaitStatus(n, nodetest.Status{Depth: 30})
		d.partner.Mode(partner.Reply{}, 0)
		d.submit(n, jobs(30, "/later/%d"))
		d.awaitDrained(n)
		d.capHeld("", 50, time.Second)
	})
}

func TestFailingJobsAreLetteredAndEveryAttemptIsPaced(t *testing.T) {
	onEach(t, everyStore, quickRetries, func(d *deployment) {
		n := d.serve()
		failing := append(jobs(2, "/poison/%d?status=500"), jobs(1, "/moved/%d?status=307&header=Location:/elsewhere")...)
		_, err := n.Submit(route, lines(failing))
		must(d.T, err)
		d.submit(n, append(jobs(1, "/flaky/%d?status=500&times=2"), jobs(60, "/job/%d")...))
		d.awaitDelivered()
		d.awaitStatus(n, nodetest.Status{DeadLetters: 3})
		d.awaitLetters(n, "exhausted", 2)
		d.awaitLetters(n, "rejected", 1)
		d.quietFor(0, 2*3+1+3+60)
		d.capHeld("", 50, time.Second)
	})
}
