package client

import (
	"context"
	"net/http"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// RouteStatus is a route's condition over the whole deployment. /openapi.yaml describes each field.
type RouteStatus struct {
	Name            string `json:"name"`
	Depth           int    `json:"depth"`
	MaxQueueDepth   int    `json:"max_queue_depth"`
	Backpressure    bool   `json:"backpressure"`
	BackpressureOn  int    `json:"backpressure_on"`
	BackpressureOff int    `json:"backpressure_off"`
	Paused          bool   `json:"paused"`

	DeadLetters     int                 `json:"dead_letters"`
	LettersByClass  map[queue.Class]int `json:"dead_letters_by_class"`
	DeadLetterBytes int64               `json:"dead_letter_bytes"`
	Replays         int                 `json:"replays"`
	// NextExpiryMillis is nil if the oldest letter is kept for good.
	OldestLetterMillis int64  `json:"oldest_letter_ms"`
	NextExpiryMillis   *int64 `json:"next_expiry_ms,omitempty"`

	// Owner is nil when no node drains the route.
	Owner          *queue.Owner  `json:"owner"`
	Owned          bool          `json:"owned"`
	WaitMillis     int64         `json:"wait_ms"`
	HeldBy         string        `json:"held_by"`
	Rate           string        `json:"rate"`
	ConfiguredRate string        `json:"configured_rate,omitempty"`
	RatePerSecond  float64       `json:"rate_per_second"`
	Pace           float64       `json:"pace_per_second"`
	Algorithm      string        `json:"algorithm"`
	Limits         []LimitStatus `json:"limits,omitempty"`

	InFlight        int    `json:"in_flight"`
	Later           int    `json:"later"`
	Calls           int    `json:"waiting_calls"`
	OldestMillis    int64  `json:"oldest_ms"`
	ThrottledMillis int64  `json:"throttled_ms"`
	BreakerOpen     bool   `json:"breaker_open"`
	LastError       string `json:"last_error,omitempty"`

	Keys    int         `json:"keys"`
	Busiest []KeyStatus `json:"busiest_keys"`
	Totals  Totals      `json:"totals"`
	Meters  []Meter     `json:"meters"`
	At      time.Time   `json:"at"`
}

// KeyStatus is the condition of one key.
type KeyStatus struct {
	Key        string `json:"key"`
	Depth      int    `json:"depth"`
	HeldBy     string `json:"held_by,omitempty"`
	WaitMillis int64  `json:"wait_ms,omitempty"`
}

// Totals count a route's traffic on every node.
type Totals struct {
	Accepted int64 `json:"accepted"`
	Refused  int64 `json:"refused"`
	Sent     int64 `json:"sent"`
}

// LimitStatus describes one of a route's further limits.
type LimitStatus struct {
	Rate  string `json:"rate"`
	Per   string `json:"per,omitempty"`
	Unit  string `json:"unit,omitempty"`
	Match string `json:"match,omitempty"`
}

// Meter is one node's part of the Totals, dated by that node's own clock.
type Meter struct {
	ID        string `json:"id"`
	AgeMillis int64  `json:"age_ms"`
	Totals
	ClockMillis    float64 `json:"clock_ms"`
	LastSentMillis float64 `json:"last_sent_ms"`
	RunStartMillis float64 `json:"run_start_ms"`
	SentBeforeRun  int64   `json:"sent_before_run"`
}

// Orphan is a route that is no longer in the config, but still has jobs or dead letters in the store.
type Orphan struct {
	Name        string `json:"name"`
	Depth       int    `json:"depth"`
	DeadLetters int    `json:"dead_letters"`
}

// RouteList holds the routes that a token reaches.
type RouteList struct {
	Routes  []RouteStatus `json:"routes"`
	Orphans []Orphan      `json:"orphans"`
}

// Routes returns the status of every route.
func (c *Client) Routes(ctx context.Context) (RouteList, error) {
	return call[RouteList](ctx, c, http.MethodGet, "/v1/routes", nil)
}

// Route returns one route's status.
func (c *Client) Route(ctx context.Context, route string) (RouteStatus, error) {
	return call[RouteStatus](ctx, c, http.MethodGet, routePath(route), nil)
}

// Pause stops a route from sending, on every node and through restarts. It still accepts jobs.
func (c *Client) Pause(ctx context.Context, route string) error {
	_, _, err := c.exchange(ctx, http.MethodPost, routePath(route, "pause"), "", nil)
	return err
}

// Resume undoes Pause.
func (c *Client) Resume(ctx context.Context, route string) error {
	_, _, err := c.exchange(ctx, http.MethodPost, routePath(route, "resume"), "", nil)
	return err
}
