package owner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// handoverTimeout bounds each step of giving up a lease.
	handoverTimeout = 2 * time.Second
	// settleMargin is the time that a successor leaves for the last outcomes to be stored.
	settleMargin = 2 * time.Second
)

// handOver leaves the store as a successor needs it: the limits exact, finished jobs settled, and
// jobs in flight marked, so that it can start at once and repeat none of them. It returns when
// the replies to those must have come.
func (s *shift) handOver(ctx context.Context) (deadline time.Duration) {
	for a := range s.inFlight {
		if a.call == nil {
			s.busy.Store(a.ticket.Position, true)
		}
	}
	s.helpers.Wait()
	if s.config.Delivery == route.AtMostOnce && s.lease.Held() {
		// Only stored intents can be withdrawn. If this fails, so does the flush below.
		_ = s.settler.flush(context.WithoutCancel(ctx), handoverTimeout)
	}
	s.inbox.drain(s.now())
	s.dismissCalls()
	s.client.Retire()

	orderly := errors.Is(s.ended, errStopping) || errors.Is(s.ended, errYielding) || errors.Is(s.ended, errReconfigured)
	now, wait := s.now(), s.config.Timeout
	if ctx.Err() != nil {
		wait = s.options.Grace
	}
	notes := s.scheduler.Close(now, false)
	if s.lease.Held() {
		for a := range s.inFlight {
			if a.call == nil {
				s.settler.add(s.progress(now, a, wait+settleMargin, true), nil, nil)
			}
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handoverTimeout)
		defer cancel()
		err := s.settler.flush(ctx, handoverTimeout)
		if orderly {
			err = errors.Join(err, s.lease.Save(ctx, notes))
		}
		if orderly && err != nil {
			s.ended, orderly = fmt.Errorf("handing over: %w", err), false
		}
	}
	if !orderly {
		s.remembered.notes, s.remembered.at, s.remembered.savedAt = s.scheduler.Close(now, true), now, s.savedAt
	}
	return now + wait
}

// linger settles what an ended shift has in flight. It gives up on jobs at the deadline, and on
// everything once the process has been stopping for its grace.
func (s *shift) linger(ctx context.Context, deadline time.Duration) {
	stopBy := schedule.Never
	defer context.AfterFunc(ctx, func() {
		s.inbox.post(prompt, func(now time.Duration) { stopBy = now + s.options.Grace })
	})()
	for len(s.inFlight) > 0 {
		now := s.now()
		if now >= min(deadline, stopBy) {
			s.abort(now, now >= stopBy)
			if deadline = schedule.Never; now >= stopBy {
				stopBy = schedule.Never
			}
			continue
		}
		s.inbox.sleep(min(deadline, stopBy)-now, routine)
		s.inbox.drain(s.now())
		s.dismissCalls()
	}
	s.inbox.close(s.now())
	s.client.Close()
}

func (s *shift) abort(now time.Duration, callsToo bool) {
	for a := range s.inFlight {
		switch {
		case a.call == nil:
			// The partner is not at fault, so the job spends no attempt.
			a.ticket.Excuse()
			a.request.Abort()
		case callsToo:
			a.request.Abort()
			if a.call.streaming {
				s.endCall(now, a)
			}
		}
	}
}
