//go:build brokers && unix

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/partner"
)

func (d *deployment) await(check func() error) {
	d.Helper()
	must(d.T, child.Await(check))
}

// awaitArrivals waits until the partner has had count requests in all.
func (d *deployment) awaitArrivals(count int) {
	d.Helper()
	d.await(func() error {
		if got := d.partner.Count(); got < count {
			return fmt.Errorf("the partner has had %d requests, want %d", got, count)
		}
		return nil
	})
}

// awaitMore waits for count requests from now.
func (d *deployment) awaitMore(count int) {
	d.Helper()
	d.awaitArrivals(d.partner.Count() + count)
}

func (d *deployment) awaitStatus(n *nodetest.Node, want nodetest.Status) {
	d.Helper()
	d.await(func() error {
		got, err := n.Status(route)
		if err == nil && got != want {
			return fmt.Errorf("the status is %+v, want %+v", got, want)
		}
		return err
	})
}

func (d *deployment) awaitLog(n *nodetest.Node, text string) {
	d.Helper()
	d.await(func() error {
		if !strings.Contains(n.Output(), text) {
			return fmt.Errorf("the log does not say %q", text)
		}
		return nil
	})
}

// awaitDelivered waits until the partner has answered every job in the ledger with 200.
func (d *deployment) awaitDelivered() {
	d.Helper()
	if len(d.accepted) == 0 {
		d.Fatal("no job was accepted")
	}
	d.await(func() error {
		delivered := d.partner.Arrivals("").Where(func(a partner.Arrival) bool { return a.Status == http.StatusOK }).ByURI()
		var missing []string
		for path := range d.accepted {
			if delivered[path] == 0 {
				missing = append(missing, path)
			}
		}
		if len(missing) > 0 {
			return fmt.Errorf("%d of %d accepted jobs were not delivered, such as %s", len(missing), len(d.accepted), missing[0])
		}
		return nil
	})
}

// awaitDrained also waits for an empty queue and no dead letters, after which nothing can repeat.
func (d *deployment) awaitDrained(n *nodetest.Node) {
	d.Helper()
	d.awaitDelivered()
	d.awaitStatus(n, nodetest.Status{})
	for _, a := range d.partner.Arrivals("") {
		if id, key := d.accepted[a.URI], a.Headers.Get("Idempotency-Key"); id != "" && key != id {
			d.Fatalf("%s came with the Idempotency-Key %q, but its id is %q", a.URI, key, id)
		}
	}
}

// capHeld requires that no window had more than limit arrivals under the prefix.
func (d *deployment) capHeld(prefix string, limit int, window time.Duration) {
	d.Helper()
	arrivals := d.partner.Arrivals(prefix)
	if len(arrivals) <= limit {
		d.Fatalf("%d arrivals cannot show that a cap of %d holds", len(arrivals), limit)
	}
	if worst := arrivals.Worst(window); worst > limit {
		d.Errorf("the partner had %d requests within %s, over the cap of %d; gaps: %v", worst, window, limit, arrivals.Gaps())
	}
}

// onceEach requires that no request under the prefix came twice.
func (d *deployment) onceEach(prefix string) {
	d.Helper()
	for uri, count := range d.partner.Arrivals(prefix).ByURI() {
		if count > 1 {
			d.Errorf("%s arrived %d times", uri, count)
		}
	}
}

// quietFor requires that the partner has had exactly count requests after a wait.
func (d *deployment) quietFor(span time.Duration, count int) {
	d.Helper()
	time.Sleep(span)
	if got := d.partner.Count(); got != count {
		d.Fatalf("the partner has had %d requests, want %d", got, count)
	}
}

// state is what a node says of a job in the ledger.
func (d *deployment) state(n *nodetest.Node, path string) string {
	d.Helper()
	var answer struct{ State string }
	must(d.T, n.Call(http.MethodGet, routePath+"/jobs/"+d.accepted[path], "", &answer))
	return answer.State
}

// awaitLetters waits until the route lists exactly count dead letters with the reason.
func (d *deployment) awaitLetters(n *nodetest.Node, reason string, count int) {
	d.Helper()
	d.await(func() error {
		var page struct {
			Letters []struct{ ID string } `json:"dead_letters"`
		}
		err := n.Call(http.MethodGet, routePath+"/dead-letters?limit=500&reason="+reason, "", &page)
		if err == nil && len(page.Letters) != count {
			return fmt.Errorf("%d letters have the reason %s, want %d", len(page.Letters), reason, count)
		}
		return err
	})
}

// refuses requires that shaper, with the arguments, exits with a failure that says each of the texts.
func (d *deployment) refuses(args []string, texts ...string) string {
	d.Helper()
	p := d.command(args...)
	var exit *exec.ExitError
	if err := p.Wait(child.Patience); !errors.As(err, &exit) {
		d.Fatalf("shaper %s should fail, but its outcome is: %v", args[0], err)
	}
	for _, text := range texts {
		if !strings.Contains(p.Output(), text) {
			d.Errorf("the message of shaper %s does not say %q", args[0], text)
		}
	}
	return p.Output()
}

// refusesToServe is refuses, for the deployment's config.
func (d *deployment) refusesToServe(texts ...string) string {
	d.Helper()
	return d.refuses([]string{"serve", "--config", d.configPath(), "--listen", "127.0.0.1:0"}, texts...)
}

// awaitHold waits until the status names what holds the route back.
func (d *deployment) awaitHold(n *nodetest.Node, want string) {
	d.Helper()
	d.await(func() error {
		var status struct {
			HeldBy string `json:"held_by"`
		}
		err := n.Call(http.MethodGet, routePath, "", &status)
		if err == nil && status.HeldBy != want {
			return fmt.Errorf("the route is held by %q, want %q", status.HeldBy, want)
		}
		return err
	})
}
