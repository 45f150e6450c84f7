package route

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// The greatest values that a route may have.
const (
	MaxDepth    = 100_000_000
	MaxJobSize  = Bytes(64 << 20)
	maxCount    = 1_000_000_000
	maxDuration = 366 * 24 * time.Hour
)

var (
	// A name goes into URLs, Redis keys and Kafka topics, where a dot would collide with an underscore.
	nameForm  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	topicForm = regexp.MustCompile(`^[A-Za-z0-9_-][A-Za-z0-9._-]{0,248}$`)
)

const topicRule = "must be at most 249 letters, digits, dots, hyphens and underscores, and not start with a dot"

// Validate returns Faults, with all that is wrong with the route, or nil.
func (c *Config) Validate() error { return c.Faults().Err() }

// Faults lists all that is wrong with the route.
func (c *Config) Faults() Faults {
	var fs Faults
	fs.Require(nameForm.MatchString(c.Name), "name", c.Name,
		"must be 1 to 64 letters, digits, hyphens and underscores, starting with a letter or digit")
	c.validateTarget(&fs)
	c.validateLimits(&fs)
	c.validateQueue(&fs)
	c.validateLetters(&fs)
	c.validateDelivery(&fs)
	c.validateThrottleRules(&fs)
	c.validateCredentials(&fs)
	return fs
}

func (c *Config) validateQueue(fs *Faults) {
	within(fs, "max_queue_depth", c.MaxQueueDepth, 1, MaxDepth)
	if perKey := c.MaxQueueDepthPerKey; perKey != nil {
		within(fs, "max_queue_depth_per_key", *perKey, 0, MaxDepth)
	}
	within(fs, "max_job_bytes", c.MaxJobBytes, 1, MaxJobSize)
	OneOf(fs, "overflow_action", c.OverflowAction, RejectWith429, DeadLetter)
	within(fs, "retry_after_header", time.Duration(c.RetryAfter), 0, maxDuration)
	within(fs, "dedupe_window", c.DedupeWindow, 0, maxDuration)
	within(fs, "dedupe_max_ids", c.DedupeMaxIDs, 1, maxCount)
	within(fs, "kept_reply_bytes", c.KeptReplyBytes, 0, 1_000_000_000)
	within(fs, "ttl", c.TTL, 0, maxDuration)
	within(fs, "max_waiting", c.MaxWaiting, 1, MaxDepth)

	threshold, resume := c.Backpressure.ThresholdPercent, c.Backpressure.ResumePercent
	fs.Require(threshold >= 1 && threshold <= 100, "backpressure.threshold_percent", threshold,
		"must be a percentage from 1 to 100, such as 85")
	fs.Require(resume >= 0 && resume <= max(threshold, 1), "backpressure.resume_percent", resume,
		fmt.Sprintf("must be from 0 to threshold_percent (%v)", threshold))
	OneOf(fs, "backpressure.signal", c.Backpressure.Signal, SignalHeader, Signal503)

	OneOf(fs, "source_format", c.SourceFormat, SourceJob, SourceRaw)
	fs.Require(c.SourceFormat != SourceRaw || c.SourceTopic != "", "source_format", c.SourceFormat, "needs a source_topic")
	fs.Require(c.SourceTopic == "" || topicForm.MatchString(c.SourceTopic), "source_topic", c.SourceTopic, topicRule)
}

func (c *Config) validateLetters(fs *Faults) {
	letters := c.DeadLetterQueue
	if key := letters.RoutingKey; key != "" {
		fs.Require(topicForm.MatchString(key), "dead_letter_queue.routing_key", key, topicRule)
		fs.Require(key != "jobs" && key != c.SourceTopic, "dead_letter_queue.routing_key", key,
			"names the place that jobs are read from; choose another")
	}
	if hours := letters.RetentionHours; hours != nil {
		fs.Require(*hours > 0 && *hours <= 1e6, "dead_letter_queue.retention_hours", *hours,
			"must be above 0 and at most 1000000; leave it out to keep the letters of accepted jobs for good")
	}
	within(fs, "dead_letter_queue.max_entries", letters.MaxEntries, 1, maxCount)
	fs.Require(letters.MaxBytes > 0, "dead_letter_queue.max_bytes", letters.MaxBytes, "must be above 0")
}

func (c *Config) validateDelivery(fs *Faults) {
	within(fs, "timeout", c.Timeout, time.Millisecond, maxDuration)
	OneOf(fs, "delivery", c.Delivery, AtLeastOnce, AtMostOnce)
	within(fs, "max_in_flight", c.MaxInFlight, 0, maxCount)
	within(fs, "max_in_flight_per_key", c.MaxInFlightPerKey, 0, maxCount)
	fs.Require(!c.Ordered || c.MaxInFlightPerKey <= 1, "max_in_flight_per_key", c.MaxInFlightPerKey,
		"must be 0 or 1 with `ordered: true`, which sends one job of a key at a time")

	within(fs, "retry.max_attempts", c.Retry.MaxAttempts, 1, maxCount)
	within(fs, "retry.min_backoff", c.Retry.MinBackoff, time.Millisecond, maxDuration)
	fs.Require(c.Retry.MaxBackoff >= c.Retry.MinBackoff && c.Retry.MaxBackoff <= maxDuration, "retry.max_backoff", c.Retry.MaxBackoff,
		fmt.Sprintf("must be from min_backoff (%v) to %v", c.Retry.MinBackoff, maxDuration))
	within(fs, "retry.max_hold", c.Retry.MaxHold, time.Millisecond, maxDuration)
	within(fs, "circuit_breaker.failures", c.CircuitBreaker.Failures, 1, maxCount)
	within(fs, "circuit_breaker.cooldown", c.CircuitBreaker.Cooldown, time.Millisecond, maxDuration)
}

// SetFaults lists what is wrong between routes, with the faults of routes[i] at index i.
func SetFaults(routes []Config) []Faults {
	faults := make([]Faults, len(routes))
	seen := make(map[string]bool, len(routes))
	callbacks := make(map[string]string, len(routes))
	for i := range routes {
		folded := strings.ToLower(routes[i].Name)
		faults[i].Require(!seen[folded] || folded == "", "name", routes[i].Name,
			"an earlier route has this name; names must differ in more than letter case")
		seen[folded] = true
		callbacks[routes[i].Name] = routes[i].CallbackRoute
	}
	for i := range routes {
		name, next := routes[i].Name, routes[i].CallbackRoute
		if next == "" {
			continue
		}
		_, known := callbacks[next]
		faults[i].Require(known, "callback_route", next, "must be the name of another route")
		for steps := 0; next != "" && next != name && steps < len(routes); steps++ {
			next = callbacks[next]
		}
		faults[i].Require(next == "" || next != name, "callback_route", routes[i].CallbackRoute,
			"leads back to this route, so outcomes would be posted for ever")
	}
	return faults
}

// ValidateAll checks each route, and the routes against each other.
func ValidateAll(routes []Config) error {
	var all Faults
	for i, between := range SetFaults(routes) {
		for _, fault := range append(routes[i].Faults(), between...) {
			fault.Field = fmt.Sprintf("routes[%s].%s", routes[i].Name, fault.Field)
			all = append(all, fault)
		}
	}
	return all.Err()
}
