package limit

import (
	"math"
	"time"
)

// fixedWindow allows count in each window of the calendar.
type fixedWindow struct {
	calendar
	// margin is kept clear on each side of an edge, where the partner might count a request into
	// the other window.
	margin time.Duration
	// top is above count for a fractional count of requests: one may start while any part of the
	// count is left, and the excess is debt.
	count, top float64
	window
	// reopens, after a restored window that is off the calendar, is when the next one may be used.
	reopens Time
}

type window struct {
	start, end Time
	quota
}

func newFixed(rule Rule) *fixedWindow {
	f := &fixedWindow{
		calendar: calendar{period: rule.Rate.Period, origin: rule.origin(), zone: rule.Zone},
		margin:   min(rule.margin(), rule.Rate.Period/8),
		count:    rule.Rate.Count, top: rule.Rate.Count,
		window: window{start: Always, end: Always}, reopens: Always,
	}
	if rule.Capacity() > f.count {
		f.top += 1 - 1e-6
	}
	return f
}

// at returns the window that holds now.
func (f *fixedWindow) at(now Time) window {
	if now < f.end {
		return f.window
	}
	// A restored end may be off the calendar. The stub that follows it joins the next window, or it
	// would be a fresh quota.
	end := f.edgeAfter(max(now, f.end+f.period/2))
	windows := max(1, math.Ceil((float64(end)-float64(f.end))/float64(f.period)-0.5))
	start := max(f.end, f.reopens)
	if windows > 1 {
		start = f.edgeBefore(now)
	}
	return window{start, end, f.rolled(windows, f.count)}
}

// later returns the start of the window that comes some windows after the one with that end.
func (f *fixedWindow) later(end Time, windows float64) Time {
	if windows <= 1 {
		return end
	}
	return min(f.edgeAfter(after(end, (windows-1.5)*float64(f.period))), Never-1-f.margin)
}

func (f *fixedWindow) Next(now Time, ahead, cost float64) Time {
	w := f.at(now)
	windows := w.windowsUntil(ahead+min(cost, f.top), f.count, f.top)
	if windows == 0 && now < w.end-f.margin {
		return max(now, w.start+f.margin)
	}
	return max(f.later(w.end, windows), f.reopens) + f.margin
}

func (f *fixedWindow) Room(now Time) float64 {
	w := f.at(now)
	if now < w.start+f.margin || now >= w.end-f.margin {
		return 0
	}
	return max(0, f.top-w.used-w.debt+tiny)
}

func (f *fixedWindow) Take(now Time, cost float64) {
	f.window = f.at(now)
	f.charge(cost, f.count)
}

func (f *fixedWindow) Rested() Time {
	if f.used == 0 {
		return Always
	}
	return f.later(f.end, 1+periodsOver(f.debt, f.count, 0))
}

func (f *fixedWindow) AppendState(to []byte, now Time) []byte {
	return f.appendState(to, head{kind: fixedState, period: f.period, mark: max(f.end, f.reopens)}, now, f.start, f.end)
}

func (f *fixedWindow) Restore(state []byte, saved Time) error {
	old, uses, err := parseState(state, saved)
	if err != nil {
		return err
	}
	f.window, f.reopens = window{start: Always, end: Always}, Always
	switch {
	case len(uses) == 0:
	case old.kind == fixedState && old.period == f.period:
		end := min(old.mark, saved+2*f.period)
		// The end is off the calendar if a clock has stepped, or if the state is older than it seemed.
		// The partner may go by either, so the time between the two is left unused.
		edge := f.edgeAfter(end - f.period/2)
		f.window, f.reopens = window{min(end-f.period, saved), min(end, edge), restoredQuota(old, uses, f.count)}, max(end, edge)
	default:
		f.window = f.at(saved)
		f.quota = quotaOf(uses, f.start-f.period, f.start)
	}
	return nil
}
