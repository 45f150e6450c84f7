package api

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
)

// maxTraceBytes bounds each trace header, which every job of a batch stores. It is the least of
// tracestate that W3C Trace Context asks to have passed on.
const maxTraceBytes = 512

// traced gives the W3C trace context of a request to its jobs, so that the partner's part joins the
// producer's trace. A job keeps a context of its own, and is never refused for the request's.
func traced(admit door, header http.Header) door {
	parent := header.Get("Traceparent")
	if parent == "" || len(parent) > maxTraceBytes {
		return admit
	}
	trace := []queue.Header{{Name: "traceparent", Value: parent}}
	if state := strings.Join(header["Tracestate"], ","); state != "" && len(state) <= maxTraceBytes {
		trace = append(trace, queue.Header{Name: "tracestate", Value: state})
	}
	isTrace := func(h queue.Header) bool {
		return strings.EqualFold(h.Name, "traceparent") || strings.EqualFold(h.Name, "tracestate")
	}
	return func(ctx context.Context, producer string, jobs []queue.Job) ([]shaper.Receipt, shaper.Level, error) {
		for i := range jobs {
			joined := queue.Job{Headers: slices.Concat(jobs[i].Headers, trace)}
			if !slices.ContainsFunc(jobs[i].Headers, isTrace) && joined.Validate() == nil {
				jobs[i].Headers = joined.Headers
			}
		}
		return admit(ctx, producer, jobs)
	}
}
