package simulate

import (
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// The bounds of traffic.
const (
	MaxArrivals = 20_000_000
	MaxLength   = 366 * 24 * time.Hour
)

// Traffic is the jobs that arrive, in order of time. A Profile or a Reader makes it.
type Traffic struct {
	// start is the wall-clock time of instant zero, with which windows align.
	start    time.Time
	length   time.Duration
	arrivals []arrival
	// keys begins with the empty key.
	keys []string
	// requests holds every method and path, end to end.
	requests string
	// spread means that some times were known only to the second.
	spread bool
	notes  []string
}

// arrival holds no pointer, so that millions cost the garbage collector nothing.
type arrival struct {
	at       time.Duration
	cost     float64
	request  uint32 // where its method begins in Traffic.requests; its path follows
	key      uint32
	order    uint32 // in which it was read
	path     uint16 // bytes
	method   uint8  // bytes
	priority queue.Priority
	whole    bool // its time was written with no fraction of a second
}

// fill sets the fields of job that an arrival has.
func (t *Traffic) fill(job *queue.Job, a *arrival) {
	request := t.requests[a.request:]
	job.Method, job.Path = request[:a.method], request[a.method:][:a.path]
	job.Key, job.Cost, job.Priority = t.keys[a.key], a.cost, a.priority
}

// fullest returns the most of n instants, given in order, that any window of a width holds.
func fullest(n int, at func(int) time.Duration, width time.Duration) int {
	first := 0
	for last := range n {
		// The window never shrinks, so it ends as wide as the fullest.
		if at(last)-at(first) >= width {
			first++
		}
	}
	return n - first
}

// busiestSecond returns the most arrivals in any second.
func (t *Traffic) busiestSecond() int {
	return fullest(len(t.arrivals), func(i int) time.Duration { return t.arrivals[i].at }, time.Second)
}
