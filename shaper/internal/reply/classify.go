// Package reply decides what a partner's reply means for its job and for the route's pace.
package reply

import (
	"cmp"
	"net/http"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/internal/send"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Verdict is the meaning of a reply.
type Verdict struct {
	Outcome observe.Outcome
	// Pause is the wait that the partner named, or else a matching rule's. It may come with any
	// outcome. Zero means that none was named.
	Pause time.Duration
	// Global means that the partner says the wait is for every key.
	Global bool
	// Spent means that a failure also says that nothing remains, so its wait is not for its own job alone.
	Spent bool
}

// Classify judges a result by the first rule that matches it, or else by its status. now is the
// wall clock, against which an instant is read when the reply has no Date.
func Classify(rules []route.ThrottleRule, r *send.Result, now time.Time) Verdict {
	if r.Err != nil {
		return Verdict{Outcome: observe.Failed}
	}
	s := readSignals(r.Header, now)
	for i := range rules {
		if rule := &rules[i]; matches(rule, r) {
			pause := cmp.Or(pauseFromBody(rule.PauseFromBody, r.Body), s.pause(false), rule.Pause, s.pause(true))
			return Verdict{Outcome: observe.Throttled, Pause: pause, Global: s.global}
		}
	}
	v := Verdict{Outcome: outcome(r.Status, s.given()), Global: s.global}
	if v.Outcome == observe.Delivered && !s.spent() {
		// On a 202, Retry-After says when to ask for the result, and not to stop sending.
		return v
	}
	v.Spent = v.Outcome == observe.Failed && s.spent()
	v.Pause = s.pause(r.Status == http.StatusTooManyRequests)
	return v
}

func outcome(status int, signalled bool) observe.Outcome {
	switch {
	case status/100 == 2:
		return observe.Delivered
	case status == http.StatusTooManyRequests,
		signalled && (status == http.StatusForbidden || status == http.StatusServiceUnavailable):
		return observe.Throttled
	case status >= 500, status == http.StatusUnauthorized, status == http.StatusForbidden,
		status == http.StatusRequestTimeout, status == http.StatusTooEarly:
		return observe.Failed
	}
	return observe.Rejected
}
