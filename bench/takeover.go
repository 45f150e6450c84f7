//go:build linux

package main

import (
	"cmp"
	"syscall"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
)

func (b *bench) takeover() {
	columns := []column{{title: "Silence, s", format: "%.3f"}, fullestSecond, {title: "Jobs repeated", format: "%.0f", worst: true}}
	b.table("Takeover after kill -9 at 100/s", columns, nil, func(t *trial) ([]float64, error) { return t.takeOver(syscall.SIGKILL) })
	b.table("Takeover after SIGTERM at 100/s", columns, nil, func(t *trial) ([]float64, error) { return t.takeOver(syscall.SIGTERM) })
}

// takeOver signals the owner in the middle of a backlog. On a broker a standby is waiting. The
// embedded store has none, so there the silence is that of a restart.
func (t *trial) takeOver(signal syscall.Signal) ([]float64, error) {
	const rate, count = 100, 300
	owner, err := t.startPaused(rate, "")
	if err != nil {
		return nil, err
	}
	if t.contender != "embedded" {
		standby, err := t.startNode()
		if err != nil {
			return nil, err
		}
		if owner, err = nodetest.Owner(route, owner, standby); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(t.fill(owner, count, 0), resume(owner), t.awaitCount(count/2)); err != nil {
		return nil, err
	}
	owner.Signal(signal)
	if err := owner.Wait(child.Patience); err != nil && signal != syscall.SIGKILL {
		return nil, err
	}
	if t.contender == "embedded" {
		if _, err := t.startNode(); err != nil {
			return nil, err
		}
	}
	r, err := t.awaitAll(count, rate)
	return []float64{r.MaxGapMs / 1000, float64(r.Worst1s), float64(r.Arrivals - r.Distinct)}, err
}
