//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
)

// footprint is the most memory that a process was seen to hold, in megabytes. Resident memory
// includes the pages of the embedded store's file, which the kernel can drop; anonymous does not.
type footprint struct{ resident, anonymous float64 }

func (f *footprint) sample(p *child.Process) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID())) // a process that died fails the trial anyway
	for line := range strings.Lines(string(status)) {
		var name string
		var kilobytes float64
		_, _ = fmt.Sscan(line, &name, &kilobytes)
		switch name {
		case "VmRSS:":
			f.resident = max(f.resident, kilobytes*1024/1e6)
		case "RssAnon:":
			f.anonymous = max(f.anonymous, kilobytes*1024/1e6)
		}
	}
}

// footprintDuring samples a process for as long as work takes.
func footprintDuring(p *child.Process, work func() error) (f footprint, err error) {
	done := make(chan error)
	go func() { done <- work() }()
	for {
		f.sample(p)
		select {
		case err := <-done:
			return f, err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (b *bench) memory() {
	columns := []column{
		{title: "First send after start, s", format: "%.2f"}, {title: "After the lease, s", format: "%.2f"},
		{title: "Resident at 100/s, MB", format: "%.0f"}, {title: "Anonymous, MB", format: "%.0f"},
		{title: "Anonymous with the limit lifted, MB", format: "%.0f"}, {title: "Drained a second", format: "%.0f"},
	}
	b.table(fmt.Sprintf("A new owner of %d jobs", b.backlog), columns, nil, (*trial).inherit)
}

// inherit has one process queue the backlog and another find it, hold it at 100/s, and then
// drain it with the limit lifted.
func (t *trial) inherit() ([]float64, error) {
	first, err := t.startPaused(100, "")
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(t.fill(first, t.backlog, 0), first.Stop()); err != nil {
		return nil, err
	}
	started := time.Now()
	n, err := t.startNode()
	if err != nil {
		return nil, err
	}
	var leased time.Time
	holding, err := footprintDuring(n.Process, func() error {
		if err := resume(n); err != nil {
			return err
		}
		_, err := nodetest.Owner(route, n)
		leased = time.Now()
		return cmp.Or(err, t.awaitCount(min(100*t.seconds, t.backlog/2)))
	})
	if err = cmp.Or(err, t.configure(0, "")); err != nil {
		return nil, err
	}
	n.Signal(syscall.SIGHUP)
	before, lifted := t.partner.Count(), time.Now()
	draining, err := footprintDuring(n.Process, func() error { return t.awaitCount(t.backlog) })
	speed := float64(t.backlog-before) / time.Since(lifted).Seconds()
	if err != nil {
		return nil, err
	}
	if _, err := t.awaitAll(t.backlog, 0); err != nil {
		return nil, err
	}
	sent := t.partner.Arrivals("")[0].Time()
	return []float64{sent.Sub(started).Seconds(), max(0, sent.Sub(leased).Seconds()), holding.resident, holding.anonymous, draining.anonymous, speed}, nil
}
