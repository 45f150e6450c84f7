package route

import (
	"time"

	"github.com/egressshaper/egress-shaper/shaper/limit"
)

// DefaultName is the name of the route of a config that lists none.
const DefaultName = "default"

// The formats of a source topic's records.
const (
	SourceJob = "job"
	SourceRaw = "raw"
)

// Default returns a route that lacks only a target and a rate.
func Default() Config {
	return Config{
		Name:            DefaultName,
		Algorithm:       limit.LeakyBucket,
		HeadroomPercent: 0.5,
		CountFrom:       FromSend,
		SharePercent:    100,
		Adaptive:        Adaptive{Enabled: true},

		MaxQueueDepth:   10_000,
		MaxJobBytes:     900_000,
		OverflowAction:  RejectWith429,
		Backpressure:    Backpressure{Enabled: true, ThresholdPercent: 85, ResumePercent: 70, Signal: SignalHeader},
		DeadLetterQueue: DeadLetterQueue{Enabled: true, MaxEntries: 1_000_000, MaxBytes: 256 * MB},
		DedupeWindow:    time.Hour,
		DedupeMaxIDs:    1_000_000,
		KeptReplyBytes:  8 * MB,
		MaxWaiting:      10_000,
		SourceFormat:    SourceJob,

		Timeout:        2 * time.Minute,
		Delivery:       AtLeastOnce,
		Retry:          Retry{MaxAttempts: 10, MinBackoff: time.Second, MaxBackoff: 5 * time.Minute, MaxHold: 72 * time.Hour},
		CircuitBreaker: CircuitBreaker{Enabled: true, Failures: 10, Cooldown: 5 * time.Second},
	}
}
