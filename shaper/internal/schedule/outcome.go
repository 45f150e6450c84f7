package schedule

import (
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// A key whose partner cannot be reached tries again after redialPause, and at most maxRedialPause
// once that has gone on.
const (
	redialPause    = 50 * time.Millisecond
	maxRedialPause = 5 * time.Second
)

// Reply is what came of an attempt.
type Reply struct {
	Outcome observe.Outcome
	// Pause is the wait that the partner named, if any.
	Pause time.Duration
	// Global means that the pause is for the whole route, even where keys have limits of their own.
	Global bool
	// Spent means that a failure's pause is not for its own job alone.
	Spent bool
	// Unclear means that the partner may have acted on a request that failed.
	Unclear bool
	// Unanswered means that no reply came, so the request may still be on its way.
	Unanswered bool
	// Detail describes a failure.
	Detail string
}

// Fate is what becomes of a job after an attempt.
type Fate struct {
	// State is Queued, Delivered or DeadLettered.
	State  queue.JobState
	Reason queue.Reason
	// Wait is the backoff of a job that stays queued.
	Wait time.Duration
}

// Replied decides the fate of a job that was in flight or, where the outcome is Unreachable,
// staged. The scheduler forgets a job that does not stay queued.
func (s *Scheduler) Replied(now Time, t *Ticket, reply Reply) Fate {
	s.hear(now, t, reply)
	fate := s.judge(now, t, reply)
	if fate.State == queue.Queued {
		s.putBack(now, t, now+fate.Wait)
	} else {
		s.Finish(now, t)
	}
	return fate
}

// CallReplied takes in the reply to a call. With again, the call goes back to its place in the
// queue. Otherwise it stays in flight, while its reply streams, until it is given to Finish.
func (s *Scheduler) CallReplied(now Time, t *Ticket, reply Reply, again bool) {
	if s.hear(now, t, reply); again {
		s.putBack(now, t, now)
	}
}

// hear applies what a reply says about the limits.
func (s *Scheduler) hear(now Time, t *Ticket, reply Reply) {
	if reply.Outcome == observe.Unreachable {
		return
	}
	f := t.lane.flow
	if arrived := t.SentAt + transit; reply.Unanswered && arrived > now && s.Config.CountFrom == route.FromReply {
		s.shared.awaitArrival(&t.stub, arrived)
		f.account.awaitArrival(&t.stub, arrived)
		s.arm(f, arrived)
	} else {
		for b := range s.buckets(f, t.class) {
			b.answered(now, b.amount(&t.stub))
		}
	}
	a, pause := &s.shared, reply.Pause
	if s.perKey && !reply.Global {
		a = &f.account
	}
	// The replies to requests that left before a pause began belong to the same throttling.
	fresh := t.SentAt >= a.pausedAt
	switch reply.Outcome {
	case observe.Failed:
		if !reply.Spent {
			return
		}
	case observe.Throttled:
		if fresh {
			a.pausedAt = now
			if a.throttles++; a.flow == nil {
				s.governor.throttled(now)
			}
			if pause == 0 {
				pause = s.backoffAfter(a.throttles)
			}
		}
	default:
		if fresh {
			s.shared.throttles, f.account.throttles, s.governor.delivered = 0, 0, true
		}
	}
	if pause > 0 && now+pause > a.pausedUntil {
		a.pausedUntil = now + pause
		s.touch(a, now)
		s.recall(now, func(other *Ticket) bool { return a.flow == nil || other.lane.flow == f })
	}
}

func (s *Scheduler) judge(now Time, t *Ticket, reply Reply) Fate {
	f := t.lane.flow
	excused := t.probe || s.outage.open || f.breaker.open
	switch reply.Outcome {
	case observe.Delivered:
		t.Attempts++
		s.countAnswer(f)
		return Fate{State: queue.Delivered}
	case observe.Rejected:
		t.Attempts++
		s.countAnswer(f)
		return Fate{State: queue.DeadLettered, Reason: queue.Rejected}
	case observe.Throttled:
		return s.hold(now, t)
	case observe.Unreachable:
		s.move(t, loose)
		s.countFailure(now, f, reply.Detail)
		doublings := min(max(0, f.breaker.streak-s.Config.CircuitBreaker.Failures), 7)
		if !f.breaker.open {
			f.redialAt = now + min(redialPause<<doublings, maxRedialPause)
		}
		s.recall(now, func(other *Ticket) bool { return other.lane.flow == f && !other.lane.calls })
		if !excused {
			return Fate{State: queue.Queued}
		}
		return s.hold(now, t)
	}

	if t.Attempts == 0 && !t.probe {
		s.countFailure(now, f, reply.Detail)
	}
	switch {
	case reply.Unclear && s.Config.Delivery == route.AtMostOnce:
		t.Attempts++
		return Fate{State: queue.DeadLettered, Reason: queue.Unknown}
	case excused:
		return s.hold(now, t)
	}
	t.heldSince = Never
	if t.Attempts++; t.Attempts >= s.Config.Retry.MaxAttempts {
		return Fate{State: queue.DeadLettered, Reason: queue.Exhausted}
	}
	return Fate{State: queue.Queued, Wait: max(s.backoffAfter(t.Attempts), reply.Pause)}
}

// hold keeps a job's place without spending an attempt, but not for ever.
func (s *Scheduler) hold(now Time, t *Ticket) Fate {
	t.heldSince = min(t.heldSince, now)
	if t.Held(now) >= s.Config.Retry.MaxHold {
		return Fate{State: queue.DeadLettered, Reason: queue.Exhausted}
	}
	return Fate{State: queue.Queued}
}

// backoffAfter doubles the wait with each failure, and adds up to half as jitter.
func (s *Scheduler) backoffAfter(failures int) time.Duration {
	retry, jitter := s.Config.Retry, s.Random.Float64()
	wait := float64(retry.MinBackoff) * float64(int64(1)<<min(failures-1, 40)) * (1 + jitter/2)
	if most := float64(retry.MaxBackoff); wait > most {
		wait = max(most*(1-jitter/4), float64(retry.MinBackoff))
	}
	return time.Duration(wait)
}
