package schedule

import (
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
)

const (
	// A reservation lasts this long beyond the staging lead. The route's is short, because sending
	// must stop when the store is away. A key's is longer, because there may be 100,000 to renew.
	routeReservation = 300 * time.Millisecond
	keyReservation   = 5 * time.Second
	// renewMargin is the time that a renewal is given to reach the store.
	renewMargin = 200 * time.Millisecond
	// notesPerSave bounds the work done between two sends.
	notesPerSave = 512
)

// account is the limits and the pause of the route, or of one key. It is saved as one note.
//
// Nothing is sent that a saved note does not cover. The note holds the limiters' state and a
// reservation: so much more may be taken, until such a time. A successor takes the whole
// reservation as used at its last moment, so it can only be too careful. When a reservation
// lapses, the exact state is saved in its place.
type account struct {
	flow    *flow // nil for the route's
	buckets []bucket

	until, askedUntil Time // the end of the reservation that is stored, and of the latest asked for
	dirty, saving     bool
	// unheardUntil is when the requests that will get no reply here have surely arrived.
	unheardUntil Time

	pausedUntil Time
	pausedAt    Time // when the latest throttling began
	throttles   int  // throttlings with no delivery between them
}

// ledger is the accounts that wait to be saved.
type ledger struct {
	dirty  []*account // of keys
	saving []*account
	saveAt Time
}

func (s *Scheduler) newAccount(f *flow) account {
	a := account{
		flow: f, until: limit.Always, askedUntil: limit.Always, unheardUntil: Never,
		pausedUntil: limit.Always, pausedAt: limit.Always,
	}
	for i, t := range s.terms {
		if s.caps[i].PerKey != (f != nil) {
			continue
		}
		if f != nil {
			rule, limited := s.caps[i].RuleFor(f.key)
			if !limited {
				continue
			}
			if rule.Rate != t.rule.Rate {
				t = s.newTerms(i, rule)
			}
		}
		a.buckets = append(a.buckets, s.newBucket(t))
	}
	return a
}

// rested returns the instant from which the account has nothing to remember.
func (a *account) rested() Time {
	at := max(a.pausedUntil, a.askedUntil)
	for i := range a.buckets {
		b := &a.buckets[i]
		if at = max(at, b.sends.Rested()); b.replies != nil {
			at = max(at, b.replies.Rested())
		}
	}
	if a.unheardUntil < Never {
		at = max(at, a.unheardUntil)
	}
	return at
}

// awaitArrival keeps a request that was cut off in held, until it has surely arrived.
func (a *account) awaitArrival(job *stub, arrived Time) {
	for i := range a.buckets {
		if b := &a.buckets[i]; b.bit&job.class != 0 {
			b.unheard += b.amount(job)
		}
	}
	if a.unheardUntil == Never || arrived > a.unheardUntil {
		a.unheardUntil = arrived
	}
}

// touch has an account saved by the given time.
func (s *Scheduler) touch(a *account, by Time) {
	if s.Unstored {
		return
	}
	if s.clean() || by < s.saveAt {
		s.saveAt = by
	}
	if !a.dirty && a.flow != nil {
		s.dirty = append(s.dirty, a)
	}
	a.dirty = true
}

func (s *Scheduler) clean() bool {
	return len(s.dirty) == 0 && !s.shared.dirty
}

// reserve renews the account's reservation in good time for all that is staged.
func (s *Scheduler) reserve(now Time, a *account) {
	if a.dirty || s.Unstored {
		return
	}
	for i := range a.buckets {
		b := &a.buckets[i]
		if a.askedUntil < now+s.lead+renewMargin || b.taken+b.outstanding()+b.spare/2 > b.asked+rounding {
			s.touch(a, now+s.lead/8)
			return
		}
	}
}

// covers reports whether the stored reservation covers a ticket, and otherwise hurries one that does.
func (s *Scheduler) covers(now Time, a *account, t *Ticket) bool {
	if s.Unstored {
		return true
	}
	for i := range a.buckets {
		b := &a.buckets[i]
		need := b.taken + b.amount(&t.stub) - rounding
		if b.bit&t.class == 0 || now < a.until && need <= b.granted {
			continue
		}
		if a.dirty || now >= a.askedUntil || need > b.asked {
			s.touch(a, now)
		}
		return false
	}
	return true
}

// lapse ends what has run out in an account, and returns when to look again.
func (s *Scheduler) lapse(now Time, a *account) Time {
	if a.unheardUntil <= now {
		a.unheardUntil = Never
		for i := range a.buckets {
			b := &a.buckets[i]
			b.answered(now, b.unheard)
			b.unheard = 0
		}
	}
	switch {
	case a.askedUntil > now:
		return min(a.askedUntil, a.unheardUntil)
	case a.askedUntil > limit.Always:
		s.touch(a, now+s.lead/8)
	}
	return a.unheardUntil
}

// SaveAt returns when Snapshot should next be called, or Never while a snapshot is being saved.
func (s *Scheduler) SaveAt() Time {
	switch {
	case s.clean() || len(s.saving) > 0:
		return Never
	case len(s.dirty) >= notesPerSave:
		return limit.Always
	}
	return s.saveAt
}

// Snapshot returns the notes to save. The caller saves them and then calls Saved.
func (s *Scheduler) Snapshot(now Time) []queue.Note {
	count := min(len(s.dirty), notesPerSave)
	s.saving = append(s.saving, s.dirty[:count]...)
	clear(s.dirty[:count])
	s.dirty = s.dirty[count:]
	if s.shared.dirty { // it never queues behind the keys, since every job needs it
		s.saving = append(s.saving, &s.shared)
	}
	notes := make([]queue.Note, len(s.saving))
	for i, a := range s.saving {
		a.dirty, a.saving = false, true
		s.ask(now, a)
		notes[i] = s.encode(now, a)
	}
	return notes
}

// ask settles the reservation to ask for. Until that is saved the store may hold either the old
// note or the new, so only what both allow may be taken.
func (s *Scheduler) ask(now Time, a *account) {
	busy, span := len(s.staged) > 0, routeReservation
	if a.flow != nil {
		busy, span = a.flow.staged > 0, keyReservation
	}
	// An account that has just sent its last staged job will most likely be sending again.
	busy = len(a.buckets) > 0 && !s.paused && a.pausedUntil <= now && (busy || a.askedUntil > now)
	if a.askedUntil = limit.Always; busy {
		a.askedUntil = now + s.lead + span
	}
	a.until = min(a.until, a.askedUntil)
	for i := range a.buckets {
		b := &a.buckets[i]
		if b.asked = b.taken; busy {
			b.asked += b.outstanding() + b.spare
		}
		b.granted = min(b.granted, b.asked)
	}
}

// Saved says that the latest snapshot is in the store.
func (s *Scheduler) Saved(now Time) {
	for _, a := range s.saving {
		a.saving, a.until = false, a.askedUntil
		for i := range a.buckets {
			a.buckets[i].granted = a.buckets[i].asked
		}
		if f := a.flow; f != nil {
			s.arm(f, s.lapse(now, a))
			s.retire(now, f)
		}
	}
	clear(s.saving)
	s.saving = s.saving[:0]
}

// Close stops sending for good, and returns the notes that give up every reservation.
// With whole, it returns every account's note, changed or not.
func (s *Scheduler) Close(now Time, whole bool) []queue.Note {
	s.SetPaused(now, true)
	s.ask(now, &s.shared)
	notes := []queue.Note{s.encode(now, &s.shared)}
	for _, f := range s.roll {
		if a := &f.account; whole || a.dirty || a.saving || a.askedUntil > limit.Always {
			s.ask(now, a)
			notes = append(notes, s.encode(now, a))
		}
	}
	return notes
}
