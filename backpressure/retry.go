package backpressure

import (
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Stalled is the least wait advertised while nobody can say when room will appear: the route is
// paused, its breaker is open, or all of its jobs are delayed.
const Stalled = 5 * time.Second

// Drain returns how long it takes for so many jobs to leave.
func (f *Forecast) Drain(jobs float64) time.Duration {
	if jobs <= 0 {
		return 0
	}
	keys := max(1, float64(f.report.Keys)+f.unseen.keys)
	ahead, own := max(0, jobs-1), max(0, jobs/keys-1)
	wait := max(f.paced(ahead), f.flight(own, route.KeyReport{}))
	for i := range f.model.caps {
		c, before := &f.model.caps[i], ahead
		if c.PerKey {
			before = own
		}
		if mean := f.mean(i, 0); mean > 0 && c.Rule.Rate.Count > 0 {
			wait = max(wait, f.gauges[i].wait(f.hold, before*mean, min(mean, c.Rule.Capacity())))
		}
	}
	return wait
}

// Empty returns how long it takes for every job to leave.
func (f *Forecast) Empty() time.Duration { return f.Drain(f.depth) }

// Room is when a refused job can be taken, and how far apart others like it should come.
type Room struct {
	// First is the wait of a job that is refused alone, and Step is what each further one adds.
	First, Step time.Duration
	// Last is when the jobs in the way will all have gone, so that coming later would waste the cap.
	Last time.Duration
}

// Overflow returns the room for a job that met a full queue.
func (f *Forecast) Overflow() Room { return f.room(f.depth - float64(f.model.bounds.Max) + 1) }

// Relief returns the room for a job that must wait until backpressure goes off.
func (f *Forecast) Relief() Room { return f.room(f.depth - float64(max(f.model.bounds.Off, 1)) + 1) }

// KeyOverflow returns the room for a job whose key is full, at keyDepth.
func (f *Forecast) KeyOverflow(job *queue.Job, keyDepth int) Room {
	wait := func(place int) time.Duration {
		ahead, own := f.ahead(job, place)
		return f.wait(job, ahead, own)
	}
	excess := max(1, keyDepth-f.model.bounds.PerKey+1)
	return f.spread(wait(excess), wait(keyDepth), float64(excess), float64(keyDepth))
}

func (f *Forecast) room(excess float64) Room {
	excess = max(excess, 1)
	return f.spread(f.Drain(excess), f.Empty(), excess, f.depth)
}

func (f *Forecast) spread(first, last time.Duration, excess, depth float64) Room {
	if fixed := time.Duration(f.model.config.RetryAfter); fixed > 0 {
		return Room{First: fixed, Last: fixed}
	}
	span := max(0, last-first)
	if f.report.HeldBy == route.HoldPaused || f.report.BreakerOpen || f.depth-f.seen.later-f.unseen.later < excess {
		first = max(first, Stalled)
	}
	return Room{First: first, Step: duration(span.Seconds() / max(1, depth-excess)), Last: first + span}
}

// Line spreads the returns of refused jobs, by giving each the next place that the queue will free.
// The zero value is an empty line. It is not safe for concurrent use.
type Line struct {
	end time.Time
}

// Join returns the Retry-After, in whole seconds, of one more refused job. When every place up to
// room.Last is promised it starts again from the first, so producers that ignore the header cannot
// lengthen the wait of those that obey it.
func (l *Line) Join(now time.Time, room Room) int {
	behind := l.end.Sub(now)
	if behind < 0 || room.First+behind > room.Last {
		behind = 0
	}
	l.end = now.Add(behind + room.Step)
	return max(1, Seconds(room.First+behind))
}
