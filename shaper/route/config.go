// Package route describes a route: its partner, its limits and its queue's policy.
// The field tags are the keys of the config file.
package route

import (
	"time"

	"github.com/egressshaper/egress-shaper/shaper/limit"
)

// Config is one route. Start from Default: the zero value of a field is not its default.
type Config struct {
	Name string `mapstructure:"name"`
	// Target is the partner's base URL. It may hold {key}, as one DNS label or path segment.
	Target string `mapstructure:"target"`
	// TargetAsWritten, where Target takes a secret from the environment, is the text with ${NAME}.
	TargetAsWritten string `mapstructure:"-"`

	Rate            limit.Rate      `mapstructure:"rate"`
	Algorithm       limit.Algorithm `mapstructure:"algorithm"`
	Burst           float64         `mapstructure:"burst"`
	TimeZone        string          `mapstructure:"time_zone"`
	HeadroomPercent float64         `mapstructure:"headroom_percent"`
	CountFrom       CountFrom       `mapstructure:"count_from"`
	SharePercent    float64         `mapstructure:"share_percent"`
	Limits          []Limit         `mapstructure:"limits"`
	DefaultCost     *DefaultCost    `mapstructure:"default_cost"`
	Adaptive        Adaptive        `mapstructure:"adaptive"`
	IngressLimit    *IngressLimit   `mapstructure:"ingress_limit"`

	MaxQueueDepth int `mapstructure:"max_queue_depth"`
	// MaxQueueDepthPerKey is half of MaxQueueDepth when nil.
	MaxQueueDepthPerKey *int           `mapstructure:"max_queue_depth_per_key"`
	MaxJobBytes         Bytes          `mapstructure:"max_job_bytes"`
	OverflowAction      OverflowAction `mapstructure:"overflow_action"`
	// RetryAfter is a fixed Retry-After. Zero works it out from the queue's position and pace.
	RetryAfter      RetryAfter      `mapstructure:"retry_after_header"`
	Backpressure    Backpressure    `mapstructure:"backpressure"`
	DeadLetterQueue DeadLetterQueue `mapstructure:"dead_letter_queue"`
	DedupeWindow    time.Duration   `mapstructure:"dedupe_window"`
	DedupeMaxIDs    int             `mapstructure:"dedupe_max_ids"`
	KeptReplyBytes  Bytes           `mapstructure:"kept_reply_bytes"`
	TTL             time.Duration   `mapstructure:"ttl"`
	MaxWaiting      int             `mapstructure:"max_waiting"`
	// StoreCredentials lets a stored job carry Authorization, Cookie or an API key.
	StoreCredentials bool   `mapstructure:"store_credentials"`
	CallbackRoute    string `mapstructure:"callback_route"`
	SourceTopic      string `mapstructure:"source_topic"`
	// SourceFormat is job or raw.
	SourceFormat string `mapstructure:"source_format"`

	// Timeout is how long the partner may stay silent.
	Timeout           time.Duration  `mapstructure:"timeout"`
	Delivery          Delivery       `mapstructure:"delivery"`
	Ordered           bool           `mapstructure:"ordered"`
	MaxInFlight       int            `mapstructure:"max_in_flight"`
	MaxInFlightPerKey int            `mapstructure:"max_in_flight_per_key"`
	Retry             Retry          `mapstructure:"retry"`
	CircuitBreaker    CircuitBreaker `mapstructure:"circuit_breaker"`
	ThrottleWhen      []ThrottleRule `mapstructure:"throttle_when"`

	// Headers are added at send time, over the job's own.
	Headers  map[string]Secret `mapstructure:"headers"`
	KeysFile string            `mapstructure:"keys_file"`
	// Keys is what KeysFile holds.
	Keys    map[string]Key `mapstructure:"-"`
	OAuth2  *OAuth2        `mapstructure:"oauth2"`
	Signing *Signing       `mapstructure:"signing"`
	TLS     TLS            `mapstructure:"tls"`
	HTTP2   bool           `mapstructure:"http2"`
}

// CountFrom is the moment at which a request counts against a limit.
type CountFrom string

// The moments to count from.
const (
	FromSend  CountFrom = "send"
	FromReply CountFrom = "reply"
)

// Delivery is what happens to a job whose outcome is unclear.
type Delivery string

// The kinds of delivery.
const (
	AtLeastOnce Delivery = "at_least_once"
	AtMostOnce  Delivery = "at_most_once"
)

// OverflowAction is what the producer of a job that meets a full queue is told.
type OverflowAction string

// The overflow actions.
const (
	RejectWith429 OverflowAction = "reject_with_429"
	DeadLetter    OverflowAction = "dead_letter"
)

// Signal is how backpressure is shown.
type Signal string

// The signals.
const (
	SignalHeader Signal = "header"
	Signal503    Signal = "http_503"
)

// Scope is what a limit is kept for.
type Scope string

// The scopes. A limit is per route or per key; an ingress limit is per route or per producer.
const (
	PerRoute    Scope = "route"
	PerKey      Scope = "key"
	PerProducer Scope = "producer"
)

// Unit is what a limit counts.
type Unit string

// The units.
const (
	Requests Unit = "requests"
	Cost     Unit = "cost"
)

// Bytes is a size, written as a number or as 256MB.
type Bytes int64

// RetryAfter is a duration, or zero for dynamic_based_on_queue_position.
type RetryAfter time.Duration

// Secret is text that prints masked. Convert it to a string to use it.
type Secret string

// Limit is a further limit. Empty fields mean a leaky bucket of requests for the whole route.
type Limit struct {
	Rate      limit.Rate      `mapstructure:"rate"`
	Algorithm limit.Algorithm `mapstructure:"algorithm"`
	Burst     float64         `mapstructure:"burst"`
	TimeZone  string          `mapstructure:"time_zone"`
	Per       Scope           `mapstructure:"per"`
	Unit      Unit            `mapstructure:"unit"`
	Match     *Match          `mapstructure:"match"`
}

// Match picks the jobs that a limit applies to. In Path, * stands for any text.
type Match struct {
	Method string `mapstructure:"method"`
	Path   string `mapstructure:"path"`
}

// DefaultCost prices a job that names no cost.
type DefaultCost struct {
	Fixed       float64 `mapstructure:"fixed"`
	PerBodyByte float64 `mapstructure:"per_body_byte"`
}

// Adaptive lets the pace run below the rate.
type Adaptive struct {
	// Enabled slows the route under repeated throttling, and lets it creep back.
	Enabled bool `mapstructure:"enabled"`
	// CruiseRate, unless zero, is the pace of an empty queue. The pace rises to the route's
	// rate at the backpressure threshold.
	CruiseRate limit.Rate `mapstructure:"cruise_rate"`
}

// IngressLimit bounds how fast jobs are taken in, over all nodes. It is a token bucket by default.
type IngressLimit struct {
	Rate      limit.Rate      `mapstructure:"rate"`
	Algorithm limit.Algorithm `mapstructure:"algorithm"`
	Burst     float64         `mapstructure:"burst"`
	TimeZone  string          `mapstructure:"time_zone"`
	Per       Scope           `mapstructure:"per"`
}

// Backpressure is when and how producers are told to slow down.
type Backpressure struct {
	Enabled          bool    `mapstructure:"enabled"`
	ThresholdPercent float64 `mapstructure:"threshold_percent"`
	ResumePercent    float64 `mapstructure:"resume_percent"`
	Signal           Signal  `mapstructure:"signal"`
}

// DeadLetterQueue is how dead letters are kept.
type DeadLetterQueue struct {
	Enabled    bool   `mapstructure:"enabled"`
	RoutingKey string `mapstructure:"routing_key"`
	// RetentionHours, when nil, keeps copies of refused jobs for a day and other letters for good.
	RetentionHours *float64 `mapstructure:"retention_hours"`
	MaxEntries     int      `mapstructure:"max_entries"`
	MaxBytes       Bytes    `mapstructure:"max_bytes"`
	AutoReplay     bool     `mapstructure:"auto_replay"`
}

// Retry bounds the attempts at one job.
type Retry struct {
	MaxAttempts int           `mapstructure:"max_attempts"`
	MinBackoff  time.Duration `mapstructure:"min_backoff"`
	MaxBackoff  time.Duration `mapstructure:"max_backoff"`
	// MaxHold is how long one job may be throttled or used as a probe.
	MaxHold time.Duration `mapstructure:"max_hold"`
}

// CircuitBreaker holds the backlog through an outage.
type CircuitBreaker struct {
	Enabled  bool          `mapstructure:"enabled"`
	Failures int           `mapstructure:"failures"`
	Cooldown time.Duration `mapstructure:"cooldown"`
}

// ThrottleRule takes a reply as "slow down" when all of its conditions hold.
type ThrottleRule struct {
	Status int `mapstructure:"status"`
	// Header is a header that must be present, as Name, or must contain a text, as "Name: text".
	Header       string `mapstructure:"header"`
	BodyContains string `mapstructure:"body_contains"`
	// PauseFromBody is the dotted path of a number of seconds in a JSON body.
	PauseFromBody string `mapstructure:"pause_from_body"`
	// Pause is the wait where the reply names none.
	Pause time.Duration `mapstructure:"pause"`
}

// Key is one key's own settings.
type Key struct {
	Headers map[string]Secret `mapstructure:"headers"`
	// Rate, unless zero, replaces the rate of the route's first plain per-key limit.
	Rate limit.Rate `mapstructure:"rate"`
}

// OAuth2 gets a bearer token with the client-credentials grant.
type OAuth2 struct {
	TokenURL     string            `mapstructure:"token_url"`
	ClientID     string            `mapstructure:"client_id"`
	ClientSecret Secret            `mapstructure:"client_secret"`
	Scopes       []string          `mapstructure:"scopes"`
	Params       map[string]string `mapstructure:"params"`
}

// Signing signs each request as Standard Webhooks describes.
type Signing struct {
	Secret Secret `mapstructure:"secret"`
}

// TLS names a private certificate authority and a client certificate, as PEM files.
type TLS struct {
	CAFile     string `mapstructure:"ca_file"`
	CertFile   string `mapstructure:"cert_file"`
	KeyFile    string `mapstructure:"key_file"`
	ServerName string `mapstructure:"server_name"`
	// Digest, if set, changes with the files' content, so that a reload sees a renewed certificate.
	Digest uint64 `mapstructure:"-"`
}
