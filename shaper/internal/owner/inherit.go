package owner

import (
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// watchEvery is how often the store is asked about jobs that an earlier owner is still sending.
const watchEvery = 100 * time.Millisecond

// inherit takes in a job that an earlier shift has tried, or may still be sending.
func (s *shift) inherit(now time.Duration, next arrival, clock storeClock) {
	a := s.attemptFor(s.scheduler.Inherit(next.job))
	s.inherited[next.entry.Position], a.leftUntil = a, schedule.Never
	if s.busyAtStart[next.entry.Position] || !s.resolve(now, a, next.entry, clock) {
		s.watchDue.raise()
	}
}

// resolve queues or finishes an inherited job, unless its earlier owner may still be sending it.
// A nil entry means that the job has been settled.
func (s *shift) resolve(now time.Duration, a *attempt, entry *queue.Entry, clock storeClock) bool {
	var progress queue.Progress
	written := now
	if entry != nil && entry.Progress != nil {
		progress, written = *entry.Progress, clock.local(entry.Progress.At)
	}
	// After a step back of the store's clock, the mark looks new at every look.
	a.leftUntil = min(a.leftUntil, written+progress.Wait)
	switch t := a.ticket; {
	case entry == nil:
		s.scheduler.Finish(now, t)
	case progress.Sending && now < a.leftUntil:
		return false
	case progress.Sending && s.config.Delivery == route.AtMostOnce:
		s.scheduler.Finish(now, t)
		s.disposals.put(disposal{
			position: t.Position, size: t.Size(), reason: queue.Unknown, attempts: progress.Attempts + 1,
			failure: "its owner stopped while the request may have been on its way",
		})
	case s.cancelledAtStart[t.Position] || s.cancelling[t.Position]:
		s.scheduler.Finish(now, t)
		s.cancelled(entry)
	default:
		s.scheduler.Resume(now, t, progress, written)
	}
	delete(s.inherited, a.ticket.Position)
	return true
}

// watchInherited follows the jobs that an earlier shift still has in flight, until it settles
// them or its time is up.
func (s *shift) watchInherited() error {
	for s.watchDue.wait(s.ctx) && sleep(s.ctx, watchEvery) {
		var positions []queue.Position
		if !s.ask(routine, func(time.Duration) { positions = s.watched() }) {
			return nil
		}
		slices.SortFunc(positions, queue.Position.Compare)
		for part := range slices.Chunk(positions, fetchJobs) {
			found, clock, err := s.fetch(part)
			if err != nil {
				return err
			}
			s.ask(routine, func(now time.Duration) {
				for _, position := range part {
					s.resolve(now, s.inherited[position], found[position], clock)
				}
			})
		}
	}
	return nil
}

// watched returns the inherited jobs that only the store can tell about.
func (s *shift) watched() (positions []queue.Position) {
	for position := range s.inherited {
		s.watchDue.raise()
		if _, busy := s.busy.Load(position); !busy {
			positions = append(positions, position)
		}
	}
	return positions
}
