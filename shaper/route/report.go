package route

import "time"

// Hold is what keeps a route's next job from leaving. Where that is a limit, it is the Cap's name.
type Hold string

// The holds that are not limits.
const (
	HoldNone      Hold = ""
	HoldPaused    Hold = "paused"
	HoldThrottled Hold = "throttled"
	HoldBreaker   Hold = "breaker"
	HoldInFlight  Hold = "max_in_flight"
	HoldKeyFlight Hold = "max_in_flight_per_key"
	HoldOrdered   Hold = "ordered"
	HoldAdaptive  Hold = "adaptive"
	HoldCruise    Hold = "cruise_rate"
	HoldDelay     Hold = "delay"
	HoldBackoff   Hold = "backoff"
	HoldNoOwner   Hold = "no_owner"
)

// Report is the owner's account of a route. The owner posts it when it changes, a few times a
// second at most, so that any node can answer for the route.
type Report struct {
	Node string `json:"node"`
	// Rate is the route's rate in the owner's config, as it is written.
	Rate string `json:"rate"`
	// Pace is the most requests a second that the route's own rate, its share, adaptive and
	// cruise_rate allow now.
	Pace   float64 `json:"pace"`
	HeldBy Hold    `json:"held_by,omitempty"`
	// ThrottledFor is what remains of a pause that the partner asked for.
	ThrottledFor time.Duration `json:"throttled_for,omitempty"`
	BreakerOpen  bool          `json:"breaker_open,omitempty"`
	// NextProbe is the time to the next probe, while the breaker is open.
	NextProbe time.Duration `json:"next_probe,omitempty"`
	// LastError is the latest failure to reach the partner, until a job is next delivered.
	LastError string `json:"last_error,omitempty"`

	// High, Normal and Low count the jobs that are due and wait for a slot.
	High   int `json:"high,omitempty"`
	Normal int `json:"normal,omitempty"`
	Low    int `json:"low,omitempty"`
	// Later counts the jobs in a delay or a backoff.
	Later    int `json:"later,omitempty"`
	InFlight int `json:"in_flight,omitempty"`
	// Calls counts the proxied calls that wait.
	Calls int `json:"calls,omitempty"`
	// Keys counts the keys that have unfinished jobs. Jobs with no key count as one.
	Keys int `json:"keys,omitempty"`
	// Oldest is the age of the oldest job that waits, or zero.
	Oldest time.Duration `json:"oldest,omitempty"`
	// ReplyTime is a moving mean of how long the partner takes.
	ReplyTime time.Duration `json:"reply_time,omitempty"`
	// Sent counts the requests of this owner's term.
	Sent int64 `json:"sent,omitempty"`

	// Caps has an element for each of Config.Caps.
	Caps []CapReport `json:"caps,omitempty"`
	// Busiest are the keys with the most unfinished jobs, ten at most.
	Busiest []KeyReport `json:"busiest,omitempty"`
}

// CapReport is the condition of one limit.
type CapReport struct {
	// Waiting is the requests, or the cost, of the due jobs that the limit counts.
	Waiting float64 `json:"waiting,omitempty"`
	// Room is how much could be taken at once, and Wait is the time until one more can be.
	// Both are zero for a per-key limit.
	Room float64       `json:"room,omitempty"`
	Wait time.Duration `json:"wait,omitempty"`
}

// KeyReport is the condition of one key.
type KeyReport struct {
	Key    string `json:"key"`
	Depth  int    `json:"depth"`
	HeldBy Hold   `json:"held_by,omitempty"`
	// Wait is the time until that hold ends, where it is known.
	Wait time.Duration `json:"wait,omitempty"`
}

// Age brings the report's durations up to date, some time after it was made.
func (r *Report) Age(by time.Duration) {
	r.ThrottledFor, r.NextProbe = max(0, r.ThrottledFor-by), max(0, r.NextProbe-by)
	if r.Oldest > 0 {
		r.Oldest += by
	}
	for i := range r.Caps {
		r.Caps[i].Wait = max(0, r.Caps[i].Wait-by)
	}
	for i := range r.Busiest {
		r.Busiest[i].Wait = max(0, r.Busiest[i].Wait-by)
	}
}
