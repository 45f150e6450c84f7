//go:build brokers && unix

package redis

import (
	"runtime"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/redistest"
)

// Each of these counts a job of 200 bytes as an operation.

func BenchmarkAppendBatches(b *testing.B) {
	n, batch := newNode(b, configOf(redistest.Start(b))), jobs(1000, 200)
	b.ResetTimer()
	for left := b.N; left > 0; left -= len(batch) {
		n.add(batch[:min(left, len(batch))]...)
	}
}

func BenchmarkAppendSinglyFrom64(b *testing.B) {
	n, batch := newNode(b, configOf(redistest.Start(b))), jobs(1, 200)
	b.SetParallelism(max(1, 64/runtime.GOMAXPROCS(0)))
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := n.Append(b.Context(), batch, roomy); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkReadAndSettle(b *testing.B) {
	n := newNode(b, configOf(redistest.Start(b)))
	n.add(jobs(b.N, 200)...)
	feed := n.own("one").Feed()
	b.ResetTimer()
	for left := b.N; left > 0; left -= readItems {
		n.drain(feed, min(left, readItems))
	}
}
