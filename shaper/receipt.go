package shaper

import "github.com/egressshaper/egress-shaper/queue"

// State is what became of a submitted job.
type State string

// The states of a Receipt.
const (
	Queued       State = "queued"
	Duplicate    State = "duplicate"
	DeadLettered State = "dead_lettered" // accepted under overflow_action: dead_letter
	Refused      State = "refused"
)

// The reasons for a refusal, in Receipt.Reason and in Observer.Refused.
const (
	ReasonOverflow     = string(queue.Overflow)     // 429: the route, or the job's key, is at full depth
	ReasonBackpressure = string(queue.Backpressure) // 503: under signal http_503
	ReasonIngress      = "ingress_limit"            // 429
	ReasonInvalid      = "invalid"                  // 400
	ReasonTooLarge     = "too_large"                // 413
	ReasonConflict     = "conflict"                 // 422: a known id with other content
	ReasonUnavailable  = "unavailable"              // 503: the store is away
	ReasonStoreFull    = "store_full"               // 503: the store is out of disk or memory
)

// Receipt is the answer to one job.
type Receipt struct {
	// ID is empty for a job that had none and of which nothing was stored.
	ID string `json:"id,omitempty"`
	// Status is the HTTP status that the job would have got alone.
	Status int   `json:"status"`
	State  State `json:"state"`
	// Position is a queued job's place in line when it was accepted: 1 leaves next.
	Position int `json:"position,omitempty"`
	// ETAMillis is how long a queued job is expected to wait. While a route is paused or has no
	// owner, it is the wait from when sending starts again.
	ETAMillis int64 `json:"eta_ms"`
	// RetryAfter is the whole seconds after which a job refused with 429 or 503 may be sent again.
	RetryAfter int `json:"retry_after,omitempty"`
	// Reason is why the job was refused or dead-lettered.
	Reason string `json:"reason,omitempty"`
	// Lettered means that a copy of the job is among the dead letters, under ID.
	Lettered bool `json:"dead_letter,omitempty"`
	// Field is the job's field at fault, if one is, and Detail is the problem in words, which names it.
	Field  string `json:"field,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Accepted reports whether the job is now the shaper's to deliver, so that the producer can forget it.
func (r *Receipt) Accepted() bool { return r.State != Refused }

// Level is how full a route is, as the headers of an answer to a producer tell it.
type Level struct {
	Depth        int  `json:"depth"`
	Backpressure bool `json:"backpressure"`
	// RetryAfter is the whole seconds that producers should hold off, while Backpressure is on.
	RetryAfter int `json:"retry_after,omitempty"`
	// Limit, Remaining and Reset (whole seconds) are the X-RateLimit figures: those of the ingress
	// limit where there is one, else the queue's depth, room and time to empty.
	// Limit is zero where nothing is known.
	Limit     int `json:"limit"`
	Remaining int `json:"remaining"`
	Reset     int `json:"reset"`
}
