// Package observe is what an engine tells the program around it.
package observe

import (
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// Observer hears what happens on one route in this process. Its methods are called concurrently,
// some between two sends, so they must return at once.
type Observer interface {
	Accepted(jobs int)
	Refused(reason string, jobs int)
	DeadLettered(reason queue.Reason, jobs int)
	Attempted(attempt Attempt)
	Changed(event Event)
}

// Outcome is what a reply, or the lack of one, means.
type Outcome string

// The outcomes of an attempt.
const (
	Delivered   Outcome = "delivered"
	Throttled   Outcome = "throttled"
	Failed      Outcome = "failed"      // worth another attempt
	Rejected    Outcome = "rejected"    // not worth another
	Unreachable Outcome = "unreachable" // no connection, so nothing was sent
)

// Attempt is one try at the partner. An Unreachable one has no durations.
type Attempt struct {
	Outcome Outcome
	// Waited is the time from the job's acceptance, or the end of its delay, to this send.
	Waited time.Duration
	// Late is how long after its slot the request was written.
	Late time.Duration
	// Took is the time from the send to the reply.
	Took time.Duration
}

// Kind is the part of a route's state that an Event is about.
type Kind string

// The kinds of event.
const (
	Backpressure Kind = "backpressure"
	Breaker      Kind = "breaker"
	Throttle     Kind = "throttle"
	Owner        Kind = "owner"
	Pause        Kind = "pause"
)

// Event is a change of state: something came on or went off.
type Event struct {
	Route  string    `json:"route"`
	Kind   Kind      `json:"kind"`
	On     bool      `json:"on"`
	Detail string    `json:"detail,omitempty"`
	At     time.Time `json:"at"`
}

// Finished is a job that its owner has done with.
type Finished struct {
	Route string
	// Position tells a replayed job from its earlier self.
	Position queue.Position
	Job      queue.Job
	State    queue.JobState
	// Reason and Error are set for a dead letter.
	Reason   queue.Reason
	Error    string
	Attempts int
	// Reply is the partner's last reply, if there was one.
	Reply *queue.Reply
}

// Nobody is an Observer that does nothing. Embed it to hear only some things.
type Nobody struct{}

// Accepted does nothing.
func (Nobody) Accepted(int) {}

// Refused does nothing.
func (Nobody) Refused(string, int) {}

// DeadLettered does nothing.
func (Nobody) DeadLettered(queue.Reason, int) {}

// Attempted does nothing.
func (Nobody) Attempted(Attempt) {}

// Changed does nothing.
func (Nobody) Changed(Event) {}
