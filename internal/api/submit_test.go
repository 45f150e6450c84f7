package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/api/apitest"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func TestOneJobWhateverTheContentType(t *testing.T) {
	w := start(t, nil, nil)
	for i, contentType := range []string{"application/x-www-form-urlencoded", "text/plain", "application/json; charset=utf-8", ""} {
		w.do("POST", jobs, "\ufeff{\r\n\"path\": \"/a?b=1\", \"body\": {\"total\": 12.50}}\r\n", "Content-Type: "+contentType).
			want(202, `"state":"queued"`, `"position":`, `"eta_ms":`).with("X-RateLimit-Limit: 10000")
		if got := w.partner.Arrivals(t, i+1)[i]; got.URI != "/v2/a?b=1" || got.Body != `{"total": 12.50}` {
			t.Errorf("the partner got %+v", got)
		}
	}
}

func TestIDsDedupe(t *testing.T) {
	w := undrained(t, nil)
	w.do("POST", jobs, `{"body":1}`, `Idempotency-Key: a"é`).want(202, `"id":"a\"é"`)
	w.do("POST", jobs, `{"id":"a\"é","body":1}`).want(200, `"state":"duplicate"`)
	w.do("POST", jobs, `{"id":"a\"é","body":2}`).want(422, `"reason":"conflict"`)
	w.do("POST", jobs, `{"id":"own"}`, "Idempotency-Key: other").want(202, `"id":"own"`)
	w.do("POST", jobs, `{}`, "Idempotency-Key: "+strings.Repeat("k", 300)).want(400, `"field":"Idempotency-Key"`)
}

func TestBadJobsNameTheirCause(t *testing.T) {
	w := undrained(t, func(c *route.Config) { c.MaxJobBytes = 100 })
	w.do("POST", jobs, `{"pth":"/a"}`).want(400, `"field":"pth"`, "did you mean")
	w.do("POST", jobs, `{"path":"/../a"}`).want(400, `"field":"path"`)
	w.do("POST", jobs, "").want(400, "JSON object")
	w.do("POST", jobs, "{}\n{}\n").want(400, "application/x-ndjson")
	w.do("POST", jobs, " [{},{}]").want(400, "array", "application/x-ndjson")
	w.do("POST", jobs, "{}", "Content-Encoding: gzip").want(415)
	w.do("POST", jobs+"?overflow=no", "{}").want(400, `"field":"overflow"`)
	w.do("POST", jobs, `{"body":"`+strings.Repeat("x", 101)+`"}`).want(413, "max_job_bytes")
	w.do("POST", jobs, `{"body":"`+strings.Repeat(`\u0001`, 100)+`"}`).want(202)
	// Far more than the sockets hold, from a client that reads only afterwards.
	huge := strings.Repeat("x", 12<<20)
	w.raw(fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", jobs, len(huge), huge)).want(413, "max_job_bytes")
	if depth := w.Status(t, "crm").Depth; depth != 1 {
		t.Errorf("depth %d, want 1", depth)
	}
	w.do("GET", "/metrics", "").want(200, `shaper_jobs_refused_total{reason="invalid",route="crm"} 5`, `shaper_jobs_refused_total{reason="too_large",route="crm"} 2`)
}

func TestBackpressureThenOverflow(t *testing.T) {
	w := undrained(t, func(c *route.Config) { c.MaxQueueDepth = 20 })
	w.do("POST", jobs, strings.Repeat("{}\n", 16), ndjson).want(200).with("Shaper-Backpressure: ", "Shaper-Room: 1", "X-RateLimit-Remaining: 4")
	w.do("GET", crm+"/backpressure", "").want(200, `"depth":16`).with("Shaper-Room: 1")
	pressed := w.do("POST", jobs, "{}").want(202).with("Shaper-Backpressure: on")
	probe := w.do("GET", crm+"/backpressure", "").want(503).with("Shaper-Backpressure: on", "Shaper-Room: 0")
	w.do("POST", jobs, "{}\n{}\n{}\n{\"id\":\"last\"}", ndjson).want(200, `{"id":"last","status":429,"state":"refused","line":4,"retry_after":`)
	full := w.do("POST", jobs, `{"id":"late"}`).want(429, `"id":"late"`, `"reason":"overflow"`, `"dead_letter":true`).with("X-RateLimit-Remaining: 0")
	for _, a := range []answer{pressed, probe, full} {
		if a.header.Get("Retry-After") == "" {
			t.Errorf("no Retry-After with %s", a.body)
		}
	}
}

func TestOverflowAsDeadLetter(t *testing.T) {
	w := undrained(t, func(c *route.Config) { c.MaxQueueDepth, c.OverflowAction = 1, route.DeadLetter })
	w.do("POST", jobs, "{}").want(202)
	w.do("POST", jobs, `{"id":"kept"}`).want(202, `"state":"dead_lettered"`)
	w.do("POST", jobs+"?overflow=refuse", `{"id":"mine"}`).want(429).without(`"dead_letter"`)
	w.do("GET", crm+"/dead-letters", "").want(200, "kept").without("mine")
}

func TestIngressLimitCountsEachProducer(t *testing.T) {
	w := start(t, nil, func(c *route.Config, o *apitest.Options) {
		o.API.Auth = tokens
		c.IngressLimit = &route.IngressLimit{Rate: limit.Rate{Count: 1, Period: time.Hour}, Burst: 1, Per: route.PerProducer}
	})
	w.do("POST", jobs, "{}", "Shaper-Token: secret-producer").want(202)
	w.do("POST", jobs, "{}", "Shaper-Token: secret-producer").want(429, "ingress_limit").with("X-RateLimit-Remaining: 0")
	w.do("GET", "/proxy/crm/x", "", "Shaper-Token: secret-producer").want(429).with("Shaper-Error: ingress_limit")
	w.do("POST", jobs, "{}", "Shaper-Token: secret-admin").want(202)
}

func TestAsyncStoresTheRequestAsItIs(t *testing.T) {
	w := start(t, nil, withTokens)
	const token, body = "Shaper-Token: secret-producer", "\x00\xff\r\n{ \"a\" : 1.0 }"
	w.do("PUT", "/async/crm/a%2Fb//c/./d?q=%20&q=+;x", body, token, "Content-Type: x/y", "X-Many: 1", "X-Many: 2", "Idempotency-Key: k1",
		"Shaper-Key: tenant", "Shaper-Other: 1", "Connection: X-Hop", "X-Hop: 1", "Keep-Alive: 5", "Traceparent: 00-1-2-01").want(202, `"id":"k1"`)
	got := w.partner.Arrivals(t, 1)[0]
	if got.Method != http.MethodPut || got.URI != "/v2/a%2Fb//c/./d?q=%20&q=+;x" || got.Body != body {
		t.Errorf("the partner got %+v", got)
	}
	wantHeaders(t, got.Header, "Content-Type: x/y", "X-Many: 1|2", "Idempotency-Key: k1", "Traceparent: 00-1-2-01",
		"Shaper-Token: ", "Shaper-Key: ", "Shaper-Other: ", "X-Hop: ", "Keep-Alive: ")

	w.do("POST", "/async/crm/x", "", token, "Authorization: Bearer theirs").want(400, "store_credentials").without("theirs")
	w.do("POST", "/async/crm/x", "", token, "Shaper-Delay: 30").want(400, `"field":"Shaper-Delay"`, "unit")
	w.do("POST", "/async/crm/%2e%2e/x", "", token).want(400, `"field":"path"`)
	w.do("POST", "/async/crm/x", strings.Repeat("x", 900_001), token).want(413)
	w.do("POST", "/async/absent/x", "", token).want(404, "unknown_route")
	w.do("POST", "/async/crm", "", token, "Shaper-Delay: 1h", "Idempotency-Key: later").want(202)
	apitest.Await(t, "the delayed job", func() bool { return w.Status(t, "crm").Later == 1 })
}

func TestTheRequestsTraceReachesThePartner(t *testing.T) {
	w := start(t, nil, func(c *route.Config, _ *apitest.Options) { c.Ordered = true })
	w.do("POST", jobs, `{"id":"a"}`, "Traceparent: 00-1-2-01", "Tracestate: x=1", "Tracestate: y=2").want(202)
	w.do("POST", jobs, `{"id":"a"}`, "Traceparent: 00-1-3-01").want(200, "duplicate")
	w.do("POST", jobs, "{}\n"+`{"headers":{"TraceParent":"own"}}`, "Content-Type: application/x-ndjson",
		"Traceparent: 00-4-5-01", "Tracestate: "+strings.Repeat("x", 513)).want(200)
	got := w.partner.Arrivals(t, 3)
	wantHeaders(t, got[0].Header, "Traceparent: 00-1-2-01", "Tracestate: x=1,y=2")
	wantHeaders(t, got[1].Header, "Traceparent: 00-4-5-01", "Tracestate: ")
	wantHeaders(t, got[2].Header, "Traceparent: own")
}

func TestAnEarlyRefusalReachesAClientThatAskedToClose(t *testing.T) {
	w := start(t, nil, nil)
	body := strings.Repeat("x", 200_000)
	for range 50 {
		w.do("POST", "/async/nowhere/x", body).want(404)
	}
}
