package owner

import (
	"context"
	"fmt"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
)

const (
	// stagedPerPass bounds the work done between two looks at the clock.
	stagedPerPass = 16
	// Routine tasks do not wake a pacer whose slot is this near.
	nearSlot = 2 * time.Millisecond
)

// pace sends until the shift ends. After a sleep it sends first and does its chores afterwards,
// so that nothing stands between the timer and the write.
func (s *shift) pace() {
	for s.ended == nil {
		next := s.chores()
		sent, slot := s.sendDue()
		if sent || len(s.unreachable) > 0 {
			continue
		}
		next = min(next, s.loader.due(), s.scheduler.SaveAt(), s.reporter.due)
		now, wakeOn := s.now(), routine
		if slot-now < nearSlot {
			// Chores that fall due just before the slot wait for it.
			if wakeOn = prompt; next > now {
				next = slot
			}
		}
		s.inbox.sleep(min(next, slot)-now, wakeOn)
		if slot <= next {
			s.sendDue()
		}
	}
}

// chores does all but sending, and returns when there will be more to do.
func (s *shift) chores() time.Duration {
	now := s.now()
	s.failUnreachable(now)
	s.inbox.drain(now)
	if s.ended != nil {
		return now
	}
	next, stageAt := s.scheduler.Advance(now), now
	for range stagedPerPass {
		var t *schedule.Ticket
		if t, stageAt = s.scheduler.Stage(now); t == nil {
			break
		}
		s.stage(now, t)
	}
	s.load(now)
	if s.scheduler.SaveAt() <= now {
		s.save(s.scheduler.Snapshot(now))
	}
	s.depth.Store(int64(s.scheduler.Depth()))
	s.keepReport(now)
	// Staging and loading may have set timers.
	return min(next, stageAt, s.scheduler.Advance(now))
}

// sendDue writes the request whose slot has come. With none, it returns when one may.
func (s *shift) sendDue() (bool, time.Duration) {
	if s.ended != nil || s.inbox.urgent.Load() {
		return false, 0
	}
	t, slot := s.scheduler.Due(s.now())
	if t == nil {
		return false, slot
	}
	if !s.lease.Held() {
		s.ended = queue.ErrLeaseLost
		return false, 0
	}
	return s.send(t.Cargo.(*attempt)), 0
}

// save writes the limits' state ahead of the sends that it covers. It is not cancelled with the
// shift, so that it cannot land after the shift's last save.
func (s *shift) save(notes []queue.Note) {
	began := s.now()
	s.helpers.Go(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), storeTimeout)
		defer cancel()
		err := s.lease.Save(ctx, notes)
		s.inbox.post(routine, func(now time.Duration) {
			if err != nil {
				s.ended = fmt.Errorf("saving the limits: %w", err)
			} else {
				s.savedAt = began
				s.scheduler.Saved(now)
			}
		})
	})
}
