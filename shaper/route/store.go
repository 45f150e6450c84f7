package route

import (
	"math"

	"github.com/egressshaper/egress-shaper/queue"
)

// Bounds returns the depths at which the route pushes back.
func (c *Config) Bounds() queue.Bounds {
	bounds := queue.Bounds{Max: c.MaxQueueDepth, PerKey: max(1, c.MaxQueueDepth/2)}
	if c.MaxQueueDepthPerKey != nil {
		bounds.PerKey = *c.MaxQueueDepthPerKey
	}
	if pressure := c.Backpressure; pressure.Enabled {
		bounds.On = max(1, c.depthAt(pressure.ThresholdPercent))
		bounds.Off = c.depthAt(pressure.ResumePercent)
		bounds.Shed = pressure.Signal == Signal503
	}
	return bounds
}

// depthAt returns the first depth at or above a percentage of the greatest.
func (c *Config) depthAt(percent float64) int {
	const roundingError = 1e-6
	return int(math.Ceil(percent*float64(c.MaxQueueDepth)/100 - roundingError))
}

// LetterBounds returns the room for letters of jobs that were not queued. There is none when the
// dead-letter queue is disabled.
func (c *Config) LetterBounds() queue.LetterBounds {
	if !c.DeadLetterQueue.Enabled {
		return queue.LetterBounds{}
	}
	return queue.LetterBounds{MaxEntries: c.DeadLetterQueue.MaxEntries, MaxBytes: int64(c.DeadLetterQueue.MaxBytes)}
}

// StoreOptions returns what the route's store is opened with.
func (c *Config) StoreOptions() queue.Options {
	return queue.Options{
		Route:        c.Name,
		RoutingKey:   c.DeadLetterQueue.RoutingKey,
		DedupeWindow: c.DedupeWindow,
		DedupeMaxIDs: c.DedupeMaxIDs,
		ReplyBytes:   int64(c.KeptReplyBytes),
		SourceTopic:  c.SourceTopic,
		SourceRaw:    c.SourceFormat == SourceRaw,
	}
}
