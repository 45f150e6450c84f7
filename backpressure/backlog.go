package backpressure

import (
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Backlog is a set of waiting jobs, counted by what decides their turn. The zero value is empty.
type Backlog struct {
	// due counts the jobs that wait only for a slot, by priority from low to high.
	due   [3]float64
	later float64
	// keyless counts the jobs with no key, and keys those that were the first of theirs.
	keyless, keys float64
	// load is what the due jobs will take from each cap: the rate, the limits and the keys file's.
	load [route.MaxLimits + 2]float64
}

func rank(p queue.Priority) int { return int(p - queue.Low) }

func (b *Backlog) dueJobs() float64 { return b.due[0] + b.due[1] + b.due[2] }

func (b *Backlog) jobs() float64 { return b.dueJobs() + b.later }

// shrink drops jobs until n are left, in the order that they would have gone.
func (b *Backlog) shrink(n float64) {
	all, due := b.jobs(), b.dueJobs()
	if all <= n {
		return
	}
	gone := all - n
	for _, count := range [...]*float64{&b.due[2], &b.due[1], &b.due[0], &b.later} {
		taken := min(*count, gone)
		*count, gone = *count-taken, gone-taken
	}
	b.keyless, b.keys = b.keyless*n/all, b.keys*n/all
	left := b.dueJobs() / max(due, 1)
	for i := range b.load {
		b.load[i] *= left
	}
}

func reported(report *route.Report) Backlog {
	b := Backlog{
		due:   [3]float64{float64(report.Low), float64(report.Normal), float64(report.High)},
		later: float64(report.Later),
		keys:  float64(report.Keys),
	}
	for i := range min(len(report.Caps), len(b.load)) {
		b.load[i] = report.Caps[i].Waiting
	}
	return b
}
