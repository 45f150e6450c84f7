package shaper

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// runGap is the silence after which a request starts a new run.
const runGap = time.Second

// Meter is one node's part of a route's Totals. It is dated by that node's own clock, so two readings
// give a true rate however late and however unevenly they reached the reader.
type Meter struct {
	// ID is new each time that a node starts the route, so a meter never runs backward.
	ID string `json:"id"`
	// AgeMillis is how old the reading is: zero for this node's own meter.
	AgeMillis int64 `json:"age_ms"`
	Reading
}

// Reading is what a Meter shows. Its times are counted from the meter's start.
type Reading struct {
	Totals
	ClockMillis float64 `json:"clock_ms"`
	// LastSentMillis dates Sent. Between two such instants lies a whole number of gaps, so even a
	// route that sends once a minute has an exact rate.
	LastSentMillis float64 `json:"last_sent_ms"`
	// RunStartMillis dates the latest request that followed a silence, and SentBeforeRun counts those
	// before it. They keep a burst from being averaged over the idle time before it.
	RunStartMillis float64 `json:"run_start_ms"`
	SentBeforeRun  int64   `json:"sent_before_run"`
}

// departures counts the requests that this node writes to the partner.
type departures struct {
	mu              sync.Mutex
	sent, beforeRun int64
	last, runStart  time.Duration
}

func (d *departures) add(now time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sent == 0 || now-d.last > runGap {
		d.runStart, d.beforeRun = now, d.sent
	}
	d.sent, d.last = d.sent+1, max(d.last, now)
}

func (t *tally) clock() time.Duration { return time.Since(t.began) }

func (t *tally) own() Reading {
	millis := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	d := &t.departures
	d.mu.Lock()
	defer d.mu.Unlock()
	return Reading{
		Totals: Totals{t.accepted.Load(), t.refused.Load(), d.sent}, ClockMillis: millis(t.clock()),
		LastSentMillis: millis(d.last), RunStartMillis: millis(d.runStart), SentBeforeRun: d.beforeRun,
	}
}

// meters returns this node's meter, and those of the nodes that have posted lately, by ID.
func (t *tally) meters(instance string, now time.Time) []Meter {
	meters := []Meter{{ID: instance, Reading: t.own()}}
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, other := range t.others {
		if age := now.Sub(other.taken); age < totalsTTL {
			meters = append(meters, Meter{ID: id, AgeMillis: max(1, age.Milliseconds()), Reading: other.Reading})
		}
	}
	slices.SortFunc(meters, func(a, b Meter) int { return strings.Compare(a.ID, b.ID) })
	return meters
}
