package reply

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/internal/send"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	delivered, throttled = observe.Delivered, observe.Throttled
	failed, rejected     = observe.Failed, observe.Rejected
	second, milli        = time.Second, time.Millisecond
)

var now = time.Unix(1_800_000_000, 0) // 2027-01-15 08:00:00 UTC

type example struct {
	status  int
	headers string
	outcome observe.Outcome
	pause   time.Duration
}

func (e example) check(t *testing.T, rules []route.ThrottleRule, body string) {
	t.Helper()
	header := http.Header{}
	for line := range strings.SplitSeq(e.headers, "|") {
		name, value, _ := strings.Cut(line, ": ")
		header.Add(name, value)
	}
	want := Verdict{Outcome: e.outcome, Pause: e.pause, Global: strings.Contains(e.headers, "Global: true")}
	if got := Classify(rules, &send.Result{Status: e.status, Header: header, Body: []byte(body)}, now); got != want {
		t.Errorf("%d %s %s: got %+v, want %+v", e.status, e.headers, body, got, want)
	}
}

func TestStatuses(t *testing.T) {
	for outcome, statuses := range map[observe.Outcome][]int{
		delivered: {200, 204, 299}, throttled: {429}, failed: {401, 403, 408, 425, 500, 503}, rejected: {101, 301, 307, 400, 404, 422},
	} {
		for _, status := range statuses {
			example{status: status, outcome: outcome}.check(t, nil, "")
		}
	}
	if got := Classify(nil, &send.Result{Err: io.EOF}, now); got.Outcome != failed {
		t.Errorf("no reply gave %+v", got)
	}
}

func TestHeadersNeedNoConfig(t *testing.T) {
	for _, e := range []example{
		{429, "Retry-After: 2.5", throttled, 2500 * milli},
		{429, "Retry-After: 5, 5", throttled, 5 * second},
		{503, "Retry-After: Fri, 15 Jan 2027 08:00:30 GMT", throttled, 30 * second},
		{429, "Date: Sun, 06 Nov 1994 08:49:37 GMT|Retry-After: Sun, 06 Nov 1994 08:49:44 GMT", throttled, 7 * second},
		{429, "Retry-After-Ms: 250|Retry-After: 1", throttled, 250 * milli},
		{500, "Retry-After: 3", failed, 3 * second},
		{202, "Retry-After: 60", delivered, 0},
		{403, "x-ratelimit-remaining: 0|x-ratelimit-reset: 1800000060", throttled, time.Minute},
		{403, "x-ratelimit-remaining: 9|x-ratelimit-reset: 1800000060", failed, 0},
		{200, "X-Rate-Limit-Remaining: 0|X-Rate-Limit-Reset: 1800000001500", delivered, 1500 * milli},
		{200, "x-ratelimit-remaining: 1|x-ratelimit-reset: 9", delivered, 0},
		{429, "X-RateLimit-Reset-After: 64.57|X-RateLimit-Reset: 1800000099.123|X-RateLimit-Global: true", throttled, 64570 * milli},
		{429, "ratelimit-reset: 41", throttled, 41 * second},
		{429, "x-ratelimit-reset-tokens: 6m0s", throttled, 6 * time.Minute},
		{429, "x-ratelimit-reset-tokens: 6m0s|x-ratelimit-reset-requests: 1s", throttled, second},
		{200, "x-ratelimit-remaining-requests: 0|x-ratelimit-reset-requests: 20ms|x-ratelimit-remaining-tokens: 5|x-ratelimit-reset-tokens: 6m0s", delivered, 20 * milli},
		{200, "anthropic-ratelimit-requests-remaining: 0|anthropic-ratelimit-requests-reset: 2027-01-15T08:00:09Z", delivered, 9 * second},
		{200, `RateLimit-Policy: "burst";q=100;w=60|RateLimit: "day";r=5;t=9000, "default";r=0;t=30`, delivered, 30 * second},
		{429, `RateLimit: "default";r=0;t=30|Retry-After: 2`, throttled, 2 * second},
		{200, "RateLimit: limit=100, remaining=0, reset=8", delivered, 8 * second},
		{429, "Retry-After: -5", throttled, 0},
		{429, "Retry-After: NaN", throttled, 0},
		{429, "Retry-After: soon|ratelimit-reset: 4", throttled, 4 * second},
		{429, "Retry-After: 999999999", throttled, 0},
		{429, "Retry-After: 1e300", throttled, 0},
		{429, "Retry-After: 604800", throttled, MaxPause},
		{429, "x-ratelimit-reset: 1700000000", throttled, 0},
	} {
		e.check(t, nil, "")
	}
}

func TestRules(t *testing.T) {
	rules := []route.ThrottleRule{
		{Status: 403, BodyContains: "REQUEST_LIMIT_EXCEEDED", Pause: 10 * time.Minute},
		{BodyContains: "THROTTLED", PauseFromBody: "errors.extensions.wait"},
		{Status: 429, PauseFromBody: "parameters.retry_after", Pause: second},
		{Header: "x-left: 0"},
	}
	example{403, "x-ratelimit-reset: 5", throttled, 10 * time.Minute}.check(t, rules, "REQUEST_LIMIT_EXCEEDED")
	example{403, "Retry-After: 5", throttled, 5 * second}.check(t, rules, "REQUEST_LIMIT_EXCEEDED")
	example{400, "", rejected, 0}.check(t, rules, "REQUEST_LIMIT_EXCEEDED")
	example{200, "", throttled, 1500 * milli}.check(t, rules, `{"errors":[{"extensions":{"code":"THROTTLED","wait":"1.5"}}]}`)
	example{429, "", throttled, 7 * second}.check(t, rules, `{"parameters":{"retry_after":7}}`)
	example{429, "", throttled, second}.check(t, rules, "<html>")
	example{200, "X-Left: 0", throttled, 0}.check(t, rules, "")
	example{200, "X-Left: 100", delivered, 0}.check(t, rules, "")
}
