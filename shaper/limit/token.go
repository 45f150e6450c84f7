package limit

import "time"

// tokenBucket lets a burst through at once, and refills at the rate.
type tokenBucket struct {
	period, margin  time.Duration
	interval, burst float64
	// missing tokens begin to come back at since. More than burst is debt.
	since   Time
	missing float64
	tally   tally
}

func newTokens(rule Rule) *tokenBucket {
	return &tokenBucket{
		period: rule.Rate.Period, margin: rule.margin(), interval: rule.interval(), burst: rule.Capacity(),
		since: Always, tally: tally{start: Always},
	}
}

func (b *tokenBucket) missingAt(now Time) float64 {
	if now <= b.since {
		return b.missing
	}
	return max(0, b.missing-float64(now-b.since)/b.interval)
}

func (b *tokenBucket) Next(now Time, ahead, cost float64) Time {
	short := ahead + min(cost, b.burst) - b.burst
	if b.missingAt(now)+short <= tiny {
		return now
	}
	if ahead > 0 {
		return after(max(now, b.since), (b.missingAt(now)+short)*b.interval)
	}
	return max(now, after(b.since, (b.missing+short)*b.interval))
}

func (b *tokenBucket) Room(now Time) float64 { return max(0, b.burst-b.missingAt(now)+tiny) }

func (b *tokenBucket) Take(now Time, cost float64) {
	missing := b.missingAt(now)
	// The partner's bucket stays full until this request arrives, which may be a margin late, so
	// ours refills that much later. A bucket with no tokens to spare would lose rate by it.
	pause := min(float64(b.margin), (b.burst-cost)*b.interval) - missing*b.interval
	b.since, b.missing = max(b.since, after(now, max(0, pause))), missing+cost
	b.tally.add(now, cost, b.period)
}

func (b *tokenBucket) Rested() Time { return after(b.since, b.missing*b.interval) }

func (b *tokenBucket) AppendState(to []byte, now Time) []byte {
	used := min(b.missing, b.burst)
	to = head{kind: tokenState, period: b.period, mark: b.since, used: used, debt: (b.missing - used) / b.burst}.append(to, now)
	return b.tally.appendUses(to, now, b.since)
}

func (b *tokenBucket) Restore(state []byte, saved Time) error {
	old, uses, err := parseState(state, saved)
	if err != nil {
		return err
	}
	b.since, b.missing, b.tally = Always, 0, tallyOf(uses, saved, b.period)
	if old.kind == tokenState {
		used := min(old.used, b.burst)
		b.since, b.missing = min(old.mark, saved+b.margin), used+old.debt*used
		return nil
	}
	for _, u := range uses {
		at := min(u.at, saved)
		b.since, b.missing = at, min(b.burst, b.missingAt(at)+u.amount)
	}
	return nil
}
