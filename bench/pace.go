//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/partner"
)

var (
	fullestSecond = column{title: "Fullest second", format: "%.0f", worst: true}
	paceColumns   = []column{
		fullestSecond,
		{title: "Cap used", format: "%.2f%%"},
		{title: "Median gap error, µs", format: "%.1f", best: lowest},
		{title: "99th percentile, µs", format: "%.0f", best: lowest},
	}
)

func paceFigures(r partner.Report) []float64 {
	return []float64{float64(r.Worst1s), 100 * r.UseOfCap, r.GapErrorP50us, r.GapErrorP99us}
}

func (b *bench) pace() {
	for _, rate := range b.rates {
		b.table(fmt.Sprintf("Pace at %d/s", rate), paceColumns, b.peersOr("nginx", "floor"), func(t *trial) ([]float64, error) {
			o, err := t.send(rate, rate*t.seconds, nil)
			return paceFigures(o.Report), err
		})
	}
}

func (b *bench) slow() {
	b.table("Replies of 2 s at 100/s", paceColumns, b.peersOr("nginx"), func(t *trial) ([]float64, error) {
		t.latency = 2 * time.Second
		t.partner.Mode(partner.Reply{Delay: t.latency}, time.Hour)
		o, err := t.send(100, 100*t.seconds, nil)
		return paceFigures(o.Report), err
	})
}

func (b *bench) freeze() {
	columns := []column{fullestSecond, {title: "Longest silence, s", format: "%.2f"}}
	b.table("A freeze of 2 s at 100/s", columns, b.peersOr("nginx", "asynq", "bullmq"), func(t *trial) ([]float64, error) {
		o, err := t.send(100, 350, func(p *child.Process) error {
			err := t.awaitCount(120)
			p.Freeze(2 * time.Second)
			return err
		})
		return []float64{float64(o.Worst1s), o.MaxGapMs / 1000}, err
	})
}
