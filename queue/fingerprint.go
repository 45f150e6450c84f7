package queue

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// perAttempt holds the headers that a producer's own retry changes.
var perAttempt = map[string]bool{
	"traceparent": true, "tracestate": true, "baggage": true, "date": true, "user-agent": true,
	"x-request-id": true, "x-amzn-trace-id": true, "sentry-trace": true, "x-stainless-retry-count": true,
}

// Fingerprint digests what the partner would receive, and for which key. It leaves out the id, the
// scheduling fields, the order and letter case of headers, and tracing headers. Stores keep it, so
// it is part of their formats.
func (j *Job) Fingerprint() uint64 {
	const prime = 0x9e3779b97f4a7c15
	var headers uint64
	for _, h := range j.Headers {
		if name := strings.ToLower(h.Name); !perAttempt[name] {
			headers += xxhash.Sum64String(name + ":" + h.Value)
		}
	}
	sum := xxhash.Sum64(j.Body)
	for _, part := range [...]string{cmp.Or(j.Method, http.MethodPost), j.Path, j.Key} {
		sum = sum*prime + xxhash.Sum64String(part)
	}
	return sum*prime + headers
}
