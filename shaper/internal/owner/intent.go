package owner

import "time"

// intent is whether the store knows that an at_most_once job is about to be sent.
//
// Settling needs no lease, so a write may land after a successor's. One that took the successor's
// intent away would let a third owner send the job again. So an intent is withdrawn only if it was
// stored while the lease was held, and only by a single write: until that lands, no successor can
// send the job, and afterwards nothing more comes. If the write is lost, the worst is a needless
// unknown letter.
type intent uint8

const (
	noIntent intent = iota
	intentAsked
	intentStored
)

// declare stores the intent of a staged job.
func (s *shift) declare(now time.Duration, a *attempt) {
	a.intent = intentAsked
	staging := a.staging
	s.settler.hurry(s.progress(now, a, 0, true), func() {
		if !s.lease.Held() {
			return
		}
		s.inbox.post(routine, func(now time.Duration) {
			switch {
			case a.staging == staging:
				a.intent = intentStored
			case a.staging == staging+1 && a.intent == noIntent: // it was unstaged meanwhile
				s.withdraw(now, 0, a, nil)
			}
		})
	})
}

// withdraw records that a job whose intent is stored is not on its way after all.
func (s *shift) withdraw(now, wait time.Duration, a *attempt, settled func()) {
	s.settler.addOnce(s.progress(now, a, wait, false), settled)
}
