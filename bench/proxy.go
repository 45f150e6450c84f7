//go:build linux

package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/bench/load"
	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

const proxyPath = "/proxy/" + route

func (b *bench) proxy() {
	rivals := only(b.peersOr("nginx"), "nginx")
	b.table("Proxy at 1000/s", paceColumns, rivals, func(t *trial) ([]float64, error) {
		r, err := t.callThrough(1000, 1000*t.seconds)
		return paceFigures(r), err
	})
	columns := []column{{title: "Calls a second", format: "%.0f", best: highest}}
	for _, callers := range []string{"net/http", "bare sockets"} {
		b.table("Proxy with the limit lifted, called from "+callers, columns, rivals, func(t *trial) ([]float64, error) {
			t.withClient = callers == "net/http"
			r, err := t.callThrough(0, t.jobs)
			return []float64{r.PerSecond}, err
		})
	}
	columns = []column{{title: "Waiting at once", format: "%.0f"}, fullestSecond, {title: "Anonymous memory, MB", format: "%.0f"}}
	b.table(fmt.Sprintf("Proxy with %d callers at 1000/s", b.callers), columns, nil, (*trial).crowd)
}

// only keeps those of the chosen peers that can take part in a scenario.
func only(chosen []string, able ...string) []string {
	return slices.DeleteFunc(slices.Clone(chosen), func(name string) bool { return !slices.Contains(able, name) })
}

func (t *trial) callThrough(rate, count int) (partner.Report, error) {
	if !t.ours() {
		o, err := t.send(rate, count, nil)
		return o.Report, err
	}
	n, err := t.startOwner(rate, "")
	if err != nil {
		return partner.Report{}, err
	}
	if err := t.call(n.Addr, proxyPath, connections, count); err != nil {
		return partner.Report{}, err
	}
	return t.awaitAll(count, rate)
}

// call asks a proxy, whose paths start with base, for count jobs from so many workers.
func (t *trial) call(addr, base string, workers, count int) error {
	jobs := t.makeJobs(0, count)
	if !t.withClient {
		_, err := callAll(addr, workers, calls(addr, base, jobs), http.StatusOK)
		return err
	}
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: workers}, Timeout: child.Patience}
	defer web.CloseIdleConnections()
	return load.Spread(workers, count, func(_, i int) error {
		res, err := web.Post("http://"+addr+base+jobs[i].Path, "text/plain", strings.NewReader(jobs[i].Body))
		if err != nil {
			return err
		}
		return expect(res, http.StatusOK)
	})
}

// crowd makes every call at once, each on its own connection, and requires the partner's answer to each.
func (t *trial) crowd() ([]float64, error) {
	n, err := t.startOwner(1000, "")
	if err != nil {
		return nil, err
	}
	requests := calls(n.Addr, proxyPath, t.makeJobs(0, t.callers))
	cs, err := dial(n.Addr, t.callers)
	if err != nil {
		return nil, err
	}
	defer cs.close()
	waiting, began := 0, time.Now()
	held, err := footprintDuring(n.Process, func() error {
		for i, c := range cs {
			if err := c.write(requests[i]); err != nil {
				return err
			}
		}
		// The owner's own count leaves out calls that it has yet to read.
		for t.partner.Count() < t.callers/2 && time.Since(began) < child.Patience {
			var status client.RouteStatus
			if err := n.Call(http.MethodGet, routePath, "", &status); err != nil {
				return err
			}
			waiting = max(waiting, status.Calls)
			time.Sleep(50 * time.Millisecond)
		}
		for _, c := range cs {
			if err := c.read(http.StatusOK); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	r, err := t.awaitAll(t.callers, 1000)
	return []float64{float64(waiting), float64(r.Worst1s), held.anonymous}, err
}
