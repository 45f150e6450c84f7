// Package history rules on whether one route kept its promises through a run with faults.
//
// It knows only what can be seen from outside: what producers were told, what the partner received,
// what the store holds at the end, and when the faults were. So it judges a simulation and real
// processes alike. Every instant is the time since a zero of the caller's choosing.
package history

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// Forever is the end of a span that has none.
const Forever = time.Duration(math.MaxInt64 / 2)

// Span is a stretch of time, with both of its ends.
type Span struct{ From, To time.Duration }

func (s Span) holds(at time.Duration) bool { return s.From <= at && at <= s.To }
func (s Span) meets(other Span) bool       { return s.From <= other.To && other.From <= s.To }

// History is one run of one route.
type History struct {
	Promises
	// Jobs are those that were accepted. The jobs of a key are in the order of their acceptance.
	Jobs     []Job
	Requests []Request
	Faults   []Fault
	// Pauses last from the answer to a pause until the next request to resume.
	Pauses []Span
	// Calm is when the last fault, pause and submission had ended.
	Calm time.Duration
}

// Promises is what the route's config, and the setting of the run, entitle the partner to.
type Promises struct {
	Caps                []Cap
	Ordered, AtMostOnce bool
	// Timeout is the route's, and Grace is how long a stopping node waits for replies.
	Timeout, Grace time.Duration
	// Transit is the longest that a request takes to reach the partner.
	Transit time.Duration
	// Patience is the longest silence that backoffs, delays and limits can explain once all is calm.
	Patience time.Duration
}

// Job is what a producer was told about a job, and what the store says of it at the end.
type Job struct {
	ID, Key string
	// Unordered exempts a job that may leave out of turn: it has a delay, or came by way of a letter.
	Unordered bool
	// Due, unless nil, is when its delay and its ttl let it leave.
	Due *Span
	// Requeued is when it was asked for again: by a replay, or by a producer that had got no answer.
	// Each allows one more delivery, from then on.
	Requeued []time.Duration
	// Cancel, unless nil, lasts from the request to cancel until the answer "cancelled".
	// Where that answer never came, it ends at Forever.
	Cancel *Span

	// State is empty for a job that the store does not know. Reason is that of its letter.
	State  queue.JobState
	Reason queue.Reason
}

// Request is one arrival at the partner.
type Request struct {
	// Span lasts from the arrival until the reply.
	Span
	// Job is empty for a proxied call.
	Job, Key, Path string
	Cost           float64
	// Status is zero where the partner dropped the connection.
	Status int
	// Node is the sender, where that is known.
	Node string
}

// Rule names a promise.
type Rule string

// The rules.
const (
	CapHolds        Rule = "cap"
	AcceptedIsKept  Rule = "kept"
	CancelledUnsent Rule = "cancel"
	NoRepeats       Rule = "repeat"
	OrderHolds      Rule = "order"
	WaitsAsAsked    Rule = "wait"
	BacklogDrains   Rule = "drain"
)

// Violation is one broken promise.
type Violation struct {
	Rule   Rule
	Detail string
}

func (v Violation) String() string { return string(v.Rule) + ": " + v.Detail }

// checker is a history with its requests in order of time, and the violations found so far.
type checker struct {
	History
	byJob map[string][]Request
	// strays are the requests that frozen nodes may have been about to write.
	strays map[Request]bool
	found  []Violation
}

// Check returns every violation in a history, which it does not change.
func Check(h History) []Violation {
	h.Requests = slices.Clone(h.Requests)
	slices.SortStableFunc(h.Requests, func(a, b Request) int { return cmp.Compare(a.From, b.From) })
	c := &checker{History: h, byJob: map[string][]Request{}}
	for _, r := range c.Requests {
		c.byJob[r.Job] = append(c.byJob[r.Job], r)
	}
	c.findStrays()
	for _, limit := range c.Caps {
		c.checkCap(limit)
	}
	for i := range c.Jobs {
		c.checkKept(&c.Jobs[i])
		c.checkCancel(&c.Jobs[i])
		c.checkRepeats(&c.Jobs[i])
		c.checkDue(&c.Jobs[i])
	}
	if c.Ordered {
		c.checkOrder()
	}
	c.checkPauses()
	c.checkDrain()
	return c.found
}

func (c *checker) report(rule Rule, format string, args ...any) {
	c.found = append(c.found, Violation{rule, fmt.Sprintf(format, args...)})
}
