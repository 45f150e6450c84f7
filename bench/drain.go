//go:build linux

package main

import (
	"cmp"
	"fmt"
)

// sendLifted is send with the limit lifted. A peer's run gives its enqueue and drain figures at
// once, so it is made only once for each repeat.
func (t *trial) sendLifted() (outcome, error) {
	key := fmt.Sprint(t.contender, t.repeat)
	if o, known := t.lifted[key]; known {
		return o, nil
	}
	o, err := t.send(0, t.jobs, nil)
	if err == nil && !t.ours() {
		t.lifted[key] = o
	}
	return o, err
}

func (b *bench) drain() {
	columns := []column{{title: "Jobs a second", format: "%.0f", best: highest}}
	b.table("Drain with the limit lifted", columns, b.peersOr("bullmq", "asynq"), func(t *trial) ([]float64, error) {
		o, err := t.sendLifted()
		return []float64{o.PerSecond}, err
	})
}

// threeLimits are all consulted for every job, and are too high to bind.
const threeLimits = `limits:
  - {rate: 100000/s, per: key}
  - {rate: 100000000/min, algorithm: token_bucket, burst: 100000000, unit: cost}
  - {rate: 1000000000/day, algorithm: fixed_window}
default_cost: {fixed: 1}`

func (b *bench) keyed() {
	columns := []column{{title: "Plain, jobs a second", format: "%.0f"}, {title: "Keyed", format: "%.0f"}, {title: "Keyed over plain", format: "%.2f"}}
	b.table(fmt.Sprintf("Drain of %d keys under three limits", b.keys), columns, nil, func(t *trial) ([]float64, error) {
		// The plain route gets a trial of its own, so that neither finds the other's store.
		plain, err := b.try("Drain of a plain route", t.contender, t.repeat, func(t *trial) ([]float64, error) {
			o, err := t.sendLifted()
			return []float64{o.PerSecond}, err
		})
		if err != nil {
			return nil, err
		}
		n, err := t.startPaused(0, threeLimits)
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(t.fill(n, t.jobs, t.keys), resume(n)); err != nil {
			return nil, err
		}
		r, err := t.awaitAll(t.jobs, 0)
		return []float64{plain[0], r.PerSecond, r.PerSecond / plain[0]}, err
	})
}
