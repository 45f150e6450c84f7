package limit

import "time"

const (
	// maxLate is the most lateness that is ever made up.
	maxLate = 5 * time.Millisecond
	// idle is the lateness past which there was no work to do, rather than a slow timer.
	idle = 20 * time.Millisecond
)

// Leaky is a leaky bucket: a schedule of evenly spaced slots.
//
// Slots are an interval apart, and a request leaves at most half of the headroom after its slot.
// So count+1 requests always span more than the period.
type Leaky struct {
	period   time.Duration
	headroom float64
	interval float64
	// The next slot is owed intervals after anchor. Keeping the two apart lets a new rate decide
	// the wait.
	anchor Time
	owed   float64
	tally  tally
	// window is set where costs differ: spacing alone would let a costly request overfill a
	// window that cheap ones have nearly filled.
	window *slidingLog
}

// NewLeaky returns a leaky bucket for the rule, whatever algorithm the rule names.
func NewLeaky(rule Rule) *Leaky {
	l := &Leaky{headroom: rule.Headroom, anchor: Always, tally: tally{start: Always}}
	if rule.Weighted {
		l.window = &slidingLog{}
	}
	l.SetRate(rule.Rate)
	return l
}

// SetRate changes the rate. The next slot is the new interval after the last one.
func (l *Leaky) SetRate(rate Rate) {
	rule := Rule{Rate: rate, Headroom: l.headroom, Weighted: true}
	l.period, l.interval = rate.Period, rule.interval()
	if l.window != nil {
		count, length := rule.window()
		l.window.count, l.window.length = count, length-l.slack()
	}
}

func (l *Leaky) slack() time.Duration {
	return min(time.Duration(float64(l.period)*l.headroom/2), maxLate)
}

func (l *Leaky) due() Time { return after(l.anchor, l.owed*l.interval) }

// slot returns the place in the schedule of a request that is ready at now.
func (l *Leaky) slot(now Time) Time {
	due := l.due()
	if now-due > idle {
		return now
	}
	return max(due, now-l.slack())
}

// Next implements Limiter.
func (l *Leaky) Next(now Time, ahead, cost float64) Time {
	next := max(now, after(l.slot(now), ahead*l.interval))
	if l.window != nil {
		return max(next, l.window.Next(now, ahead, cost))
	}
	return next
}

// Room implements Limiter. Where costs differ, the one request may cost what the window has left.
func (l *Leaky) Room(now Time) float64 {
	switch {
	case now < l.due():
		return 0
	case l.window != nil:
		return l.window.Room(now)
	}
	return 1
}

// Take implements Limiter.
func (l *Leaky) Take(now Time, cost float64) {
	if slot := l.slot(now); slot > now {
		l.anchor, l.owed = now, float64(slot-now)/l.interval+cost
	} else {
		l.anchor, l.owed = slot, cost
	}
	if l.window != nil {
		l.window.note(now, cost) // the schedule carries any debt
	} else {
		l.tally.add(now, cost, l.period)
	}
}

// Rested implements Limiter.
func (l *Leaky) Rested() Time {
	if l.window != nil {
		return max(l.due(), l.window.Rested())
	}
	return l.due()
}

// AppendState implements Limiter.
func (l *Leaky) AppendState(to []byte, now Time) []byte {
	to = head{kind: leakyState, period: l.period, mark: l.anchor, used: l.owed}.append(to, now)
	if l.window != nil {
		return l.window.appendUses(to, now)
	}
	return l.tally.appendUses(to, now, l.anchor+l.slack())
}

// Restore implements Limiter.
func (l *Leaky) Restore(state []byte, saved Time) error {
	old, uses, err := parseState(state, saved)
	if err != nil {
		return err
	}
	l.anchor, l.owed, l.tally = Always, 0, tallyOf(uses, saved, l.period)
	if l.window != nil {
		l.window.load(uses, saved)
	}
	if old.kind == leakyState {
		l.anchor, l.owed = old.mark, old.used
		return nil
	}
	// Another algorithm may have sent a burst. Give it the slots that it would have needed, up
	// to one period's worth.
	most := max(1, float64(l.period)*(1+l.headroom)/l.interval)
	for _, u := range uses {
		at := min(u.at, saved)
		l.anchor, l.owed = at, min(most, max(0, float64(l.due()-at))/l.interval+u.amount)
	}
	return nil
}
