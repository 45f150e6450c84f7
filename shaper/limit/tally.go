package limit

import "time"

// tally counts what was taken lately. The buckets do not need it themselves: they save it so that
// a reload to another algorithm does not start with a fresh quota.
type tally struct {
	// current was taken since start, and previous in about a period before that.
	start             Time
	current, previous float64
}

func (t *tally) add(now Time, cost float64, period time.Duration) {
	if age := now - t.start; age >= 2*period {
		*t = tally{start: now}
	} else if age >= period {
		*t = tally{start: t.start + period, previous: t.current}
	}
	t.current += cost
}

// appendUses dates each count as late as it can have been taken.
func (t *tally) appendUses(to []byte, now, last Time) []byte {
	to = use{t.start, t.previous}.append(to, now)
	return use{max(t.start, min(last, now)), t.current}.append(to, now)
}

func tallyOf(uses []use, saved Time, period time.Duration) tally {
	t := tally{start: Always}
	for _, u := range uses {
		t.add(min(u.at, saved), u.amount, period)
	}
	return t
}
