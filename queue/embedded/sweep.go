package embedded

import "time"

const (
	// sweepDelay is how long what has expired may lie before it is deleted. It is not read meanwhile.
	sweepDelay = time.Minute
	// sweepLimit bounds the outcomes of one origin and route that one commit deletes.
	sweepLimit = 4096
)

// alarm rings at the earliest time that it was given. Unset, it costs nothing.
type alarm struct {
	at    time.Time
	timer *time.Timer
}

func (a *alarm) ringBy(at time.Time) {
	if !at.IsZero() && (a.timer == nil || at.Before(a.at)) {
		a.stop()
		a.at, a.timer = at, time.NewTimer(time.Until(at))
	}
}

func (a *alarm) rings() <-chan time.Time {
	if a.timer == nil {
		return nil
	}
	return a.timer.C
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// sweepDue is when the route next has something to delete, or zero.
func (r *route) sweepDue() time.Time {
	if r.tally == nil || r.options.Route == "" {
		return time.Time{} // a route that was opened only to be looked at is left as it is
	}
	due := r.tally.notesDue
	for _, o := range r.tally.outcomes {
		if o.count > 0 {
			due = earlier(due, o.oldest.Add(r.options.DedupeWindow))
		}
	}
	if due.IsZero() {
		return due
	}
	return due.Add(sweepDelay)
}

// sweepRoutes reclaims the space of expired outcomes and notes. Each route that it edits sets the
// alarm again when the commit succeeds.
func (b *backend) sweepRoutes(t *txn) error {
	for _, r := range b.allRoutes() {
		// Once there is something to commit, other routes wait their turn, so no commit is long.
		if due := r.sweepDue(); due.IsZero() || due.After(t.now) || t.dirty {
			b.sweep.ringBy(due)
			continue
		}
		e := t.edit(r)
		if err := e.forgetOutcomes(sweepLimit, 0); err != nil {
			return err
		}
		if !e.notesDue.IsZero() && !e.notesDue.Add(sweepDelay).After(t.now) {
			if err := e.forgetNotes(); err != nil {
				return err
			}
		}
	}
	return nil
}
