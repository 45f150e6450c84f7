package shaper_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// sink is a store that admits everything and keeps nothing, which leaves the engine's own cost.
type sink struct {
	queue.Store
	results []queue.Result
}

type sinkBackend struct{ queue.Backend }

func (sinkBackend) Open(context.Context, queue.Options) (queue.Store, error) { return &sink{}, nil }

func (s *sink) Append(_ context.Context, batch []queue.Submission, _ queue.Bounds) (queue.Appended, error) {
	s.results = s.results[:0]
	for i := range batch {
		s.results = append(s.results, queue.Result{ID: batch[i].Job.ID, Depth: i + 1})
	}
	return queue.Appended{Results: s.results, Depth: len(batch)}, nil
}

func BenchmarkSubmitParsed(b *testing.B) {
	engine := must(shaper.New(b.Context(), shaper.Options{Backend: sinkBackend{}, Routes: []route.Config{configOf("crm", "100/s")}}))
	for _, size := range []int{1, 1000} {
		b.Run(fmt.Sprint("batch=", size), func(b *testing.B) {
			crm, batch := engine.Routes()[0], jobs("j", size, queue.Job{Body: make([]byte, 200)})
			b.ReportAllocs()
			for b.Loop() {
				if _, _, err := crm.SubmitParsed(b.Context(), "p", batch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
