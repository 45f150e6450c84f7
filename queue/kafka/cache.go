package kafka

import (
	"bytes"
	"container/list"
	"sync"

	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

const (
	cacheBytes    = 8 << 20
	cacheOverhead = 256
)

// frameCache has the frames of jobs that were last used, of all routes. An owner reads a job twice,
// to schedule it and to send it, and reads neighbours one after another.
type frameCache struct {
	mu     sync.Mutex
	frames map[frameKey]*list.Element
	recent list.List // of *cachedFrame, the last used first
	bytes  int
}

// frameKey has a replica's generation, which tells routes apart as well as a journal from its successor.
type frameKey struct {
	generation uint64
	offset     int64
}

type cachedFrame struct {
	key    frameKey
	record broker.Record
}

func newFrameCache() *frameCache { return &frameCache{frames: map[frameKey]*list.Element{}} }

func (c *frameCache) get(generation uint64, offset int64) (broker.Record, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.frames[frameKey{generation, offset}]
	if element == nil {
		return broker.Record{}, false
	}
	c.recent.MoveToFront(element)
	return element.Value.(*cachedFrame).record, true
}

// keep stores a copy of a frame, if it holds jobs.
func (c *frameCache) keep(generation uint64, record broker.Record) {
	if !journal.HoldsJobs(record.Value) {
		return
	}
	key := frameKey{generation, record.Offset}
	record.Key, record.Value = nil, bytes.Clone(record.Value)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.frames[key] != nil {
		return
	}
	c.frames[key] = c.recent.PushFront(&cachedFrame{key, record})
	for c.bytes += len(record.Value) + cacheOverhead; c.bytes > cacheBytes; {
		oldest := c.recent.Remove(c.recent.Back()).(*cachedFrame)
		delete(c.frames, oldest.key)
		c.bytes -= len(oldest.record.Value) + cacheOverhead
	}
}
