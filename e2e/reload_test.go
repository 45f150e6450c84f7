//go:build brokers && unix

package e2e

import (
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/partner"
)

func TestReload(t *testing.T) {
	onEach(t, everyStore, "rate: 1/h", func(d *deployment) {
		n := d.serve()
		d.submit(n, jobs(1000, "/job/%d"))
		d.awaitArrivals(1)

		// The file alone is enough, and the old interval of an hour is not waited out.
		d.configure("rate: 40/s")
		d.awaitMore(45)

		d.configure("rate: 4000/")
		n.Signal(syscall.SIGHUP)
		d.awaitLog(n, "4000/")
		d.awaitMore(20)

		// Once the new route is there, so is the lower rate.
		d.configure("rate: 5/s\nroutes: [{name: default}, {name: added}]")
		n.Signal(syscall.SIGHUP)
		d.await(func() error { return n.Call(http.MethodPost, "/v1/routes/added/jobs", `{"path":"/added"}`, nil) })
		d.expect("/added", "")
		d.awaitMore(2)
		lowered := time.Now()
		d.awaitMore(8)
		slow := d.partner.Arrivals("/job/").Where(func(a partner.Arrival) bool { return a.Time().After(lowered) })
		if worst := slow.Worst(time.Second); worst > 5 {
			d.Errorf("%d requests came in a second after the rate fell to 5/s", worst)
		}
		d.capHeld("/job/", 40, time.Second)

		d.configure("rate: 1000/s\nroutes: [{name: default}, {name: added}]")
		d.awaitDrained(n)
		d.onceEach("")
	})
}
