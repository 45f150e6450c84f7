//go:build brokers && unix

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
)

func without(nodes []*nodetest.Node, gone *nodetest.Node) []*nodetest.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *nodetest.Node) bool { return n == gone })
}

// feed keeps a backlog on the route, however long a test's steps take, until stop is called.
// Jobs may be refused meanwhile; those that are accepted enter the ledger.
func (d *deployment) feed(n *nodetest.Node, query string) (stop func()) {
	ctx, cancel := context.WithCancel(d.Context())
	var feeding sync.WaitGroup
	feeding.Go(func() {
		for round := 0; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			if status, err := n.Status(route); err == nil && status.Depth < 50 {
				round++
				_, _ = d.offer(n, jobs(10, fmt.Sprintf("/job/%d/%%d/%s", round, query)))
			}
		}
	})
	d.Cleanup(feeding.Wait)
	return func() {
		cancel()
		feeding.Wait()
	}
}

func TestAStandbyTakesOverFromAKilledOwner(t *testing.T) {
	onEach(t, brokers, "rate: 40/s", func(d *deployment) {
		door, drainers := d.serve("--no-drain"), []*nodetest.Node{d.drainer(), d.drainer()}
		stop := d.feed(door, "")
		d.awaitArrivals(45)
		d.owner(drainers...).Kill()
		d.awaitMore(45)
		stop()
		d.awaitDrained(door)
		d.capHeld("", 40, time.Second)
	})
}

// Forty replies are on their way at the stop, so the successor starts among jobs in flight.
func TestACleanStopRepeatsNoJob(t *testing.T) {
	onEach(t, everyStore, "rate: 20/s", func(d *deployment) {
		nodes := []*nodetest.Node{d.serve()}
		if d.store.name != "embedded" {
			nodes = append(nodes, d.serve())
		}
		d.submit(nodes[0], jobs(80, "/job/%d?delay=2s"))
		d.awaitArrivals(45)
		owner := d.owner(nodes...)
		must(d.T, owner.Stop())
		if nodes = without(nodes, owner); len(nodes) == 0 {
			nodes = append(nodes, d.serve())
		}
		d.awaitDrained(nodes[0])
		d.capHeld("", 20, time.Second)
		d.onceEach("")
	})
}

func TestDrainersComeAndGoAndFreeze(t *testing.T) {
	onEach(t, brokers, "rate: 20/s", func(d *deployment) {
		door, drainers := d.serve("--no-drain"), []*nodetest.Node{d.drainer()}
		stop := d.feed(door, "?delay=100ms")
		d.awaitArrivals(10)
		for range 3 {
			drainers = append(drainers, d.drainer())
		}
		d.awaitMore(25)
		for range 2 {
			owner := d.owner(drainers...)
			must(d.T, owner.Stop())
			drainers = without(drainers, owner)
			d.awaitMore(10)
		}
		d.onceEach("")

		// A process frozen between its last check and its write still makes that write when it
		// thaws. That limit is documented; freezing just after a send keeps clear of it.
		frozen := d.owner(drainers...)
		for sent, deadline := d.partner.Count(), time.Now().Add(child.Patience); d.partner.Count() == sent && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		frozen.Signal(syscall.SIGSTOP)
		d.owner(without(drainers, frozen)...)
		d.awaitMore(25)
		frozen.Signal(syscall.SIGCONT)
		d.awaitMore(25)
		stop()
		d.awaitDrained(door)
		d.capHeld("", 20, time.Second)
	})
}

func TestRoutesSpreadOverDrainers(t *testing.T) {
	const settings = "rate: 10/s\nroutes: [{name: a}, {name: b}, {name: c}, {name: d}]"
	onEach(t, brokers, settings, func(d *deployment) {
		routes := []string{"a", "b", "c", "d"}
		first := d.serve()
		for _, name := range routes {
			batch := jobs(40, "/"+name+"/%d")
			_, err := first.Submit(name, lines(batch))
			must(d.T, err)
			for _, j := range batch {
				d.expect(j.Path, "")
			}
		}
		d.awaitArrivals(10)
		second := d.drainer()
		d.await(func() error {
			if !slices.ContainsFunc(routes, first.Owns) || !slices.ContainsFunc(routes, second.Owns) {
				return errors.New("one of the two drainers has no route")
			}
			return nil
		})
		d.awaitDelivered()
		for _, name := range routes {
			d.capHeld("/"+name, 10, time.Second)
		}
		d.onceEach("")
	})
}
