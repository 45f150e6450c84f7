package limit

import "time"

// slidingCounter counts aligned windows, and takes the previous one to fade evenly through the
// current one.
type slidingCounter struct {
	count          float64
	length, origin time.Duration
	start          Time
	quota
}

func newCounter(rule Rule) *slidingCounter {
	count, length := rule.window()
	return &slidingCounter{count: count, length: length, origin: rule.origin(), start: Always}
}

// at returns the window that holds now.
func (c *slidingCounter) at(now Time) (start Time, q quota) {
	switch {
	case c.start == Always:
		return now - sinceEdge(now+c.origin%c.length, c.length), quota{}
	case now < c.start+c.length:
		return c.start, c.quota
	}
	windows := (now - c.start) / c.length
	return c.start + windows*c.length, c.rolled(float64(windows), c.count)
}

// rounding makes the estimate count to the nearest whole request. Without it the last request of
// each window could only leave in the next, and 5/s would send 4.
func (c *slidingCounter) rounding() float64 { return min(1, c.count) / 2 }

func (c *slidingCounter) Next(now Time, ahead, cost float64) Time {
	start, q := c.at(now)
	cost = min(cost, c.count)
	q.charge(ahead, c.count)
	if windows := q.windowsUntil(cost, c.count, c.count); windows > 0 {
		start, q = after(start, windows*float64(c.length)), q.rolled(windows, c.count)
	}
	if spare := max(0, c.count-q.used-cost) + c.rounding(); q.previous > spare {
		start = after(start, (1-spare/q.previous)*float64(c.length))
	}
	return max(now, start)
}

func (c *slidingCounter) Room(now Time) float64 {
	start, q := c.at(now)
	fading := q.previous * min(1, 1-float64(now-start)/float64(c.length))
	return max(0, c.count-q.used-q.debt-max(0, fading-c.rounding())+tiny)
}

func (c *slidingCounter) Take(now Time, cost float64) {
	c.start, c.quota = c.at(now)
	c.charge(cost, c.count)
}

func (c *slidingCounter) Rested() Time {
	if c.start == Always {
		return Always
	}
	return after(c.start, (2+periodsOver(c.debt, c.count, 0))*float64(c.length))
}

func (c *slidingCounter) AppendState(to []byte, now Time) []byte {
	return c.appendState(to, head{kind: counterState, period: c.length, mark: c.start}, now, c.start, c.start+c.length)
}

func (c *slidingCounter) Restore(state []byte, saved Time) error {
	old, uses, err := parseState(state, saved)
	if err != nil {
		return err
	}
	c.start, c.quota = Always, quota{}
	switch {
	case len(uses) == 0:
	case old.kind == counterState && old.period == c.length:
		c.start, c.quota = min(old.mark, saved), restoredQuota(old, uses, c.count)
	default:
		c.start, _ = c.at(saved)
		c.quota = quotaOf(uses, c.start-c.length, c.start)
	}
	return nil
}
