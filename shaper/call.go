package shaper

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/egressshaper/egress-shaper/backpressure"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/owner"
	"github.com/egressshaper/egress-shaper/shaper/internal/send"
)

// DefaultMaxWait is how long a call waits for its slot, unless it says.
const DefaultMaxWait = 30 * time.Second

// Call is a request that waits for its slot in memory, and whose caller gets the partner's reply.
type Call struct {
	// Job.Body is the start of the body. Rest, if not nil, is the remainder, and Length is then
	// the length of the whole body, or -1.
	Job    *queue.Job
	Rest   io.Reader
	Length int64
	// Producer is as for Submit.
	Producer string
	MaxWait  time.Duration
}

type (
	// Reply is the partner's reply to a Call. Stream is its whole body, which the caller closes.
	Reply = send.Result
	// WaitError means that a call cannot be served within its MaxWait.
	WaitError = owner.WaitError
	// PartnerError means that the partner could not be reached, or did not reply.
	PartnerError = owner.PartnerError
)

// ErrTooManyWaiting means that the route has max_waiting calls.
var ErrTooManyWaiting = owner.ErrTooManyWaiting

// IngressError means that a call was over the route's ingress_limit. Level.RetryAfter is its wait.
type IngressError struct{ Level Level }

func (*IngressError) Error() string { return "over the route's ingress_limit" }

// Call sends a request under the route's limits and returns the reply. Nothing is stored.
//
// Only the route's owner can serve a call: elsewhere the error is a *NotOwnerError, and Rest has
// not been read. The other errors are a *queue.FieldError, *IngressError, *WaitError, *PartnerError,
// ErrTooManyWaiting, ErrNoOwner, ErrUnavailable and ctx's.
func (r *Route) Call(ctx context.Context, call Call) (*Reply, error) {
	s, job := r.settings.Load(), *call.Job
	err := job.Validate()
	if err == nil && call.Rest != nil {
		err = s.checker.CheckStreamed(&job, call.Length)
	} else if err == nil {
		err = s.checker.Check(&job)
	}
	if err != nil {
		r.Reject(err)
		return nil, err
	}
	deadline := time.Now().Add(cmp.Or(call.MaxWait, DefaultMaxWait))
	for first := true; ; first = false {
		if err := r.awaitOwnership(ctx, min(ownerWait, time.Until(deadline))); err != nil {
			return nil, err
		}
		if first && s.gate != nil {
			if err := r.admitCall(s, call.Producer); err != nil {
				return nil, err
			}
		}
		reply, err := r.owner.Call(ctx, send.Message{Job: &job, Call: true, Rest: call.Rest, Length: call.Length}, time.Until(deadline))
		if !errors.Is(err, owner.ErrNotOwner) {
			r.countCall(err)
			return reply, err
		}
		// The lease went while the call waited. The report follows in a moment.
		if time.Until(deadline) <= 0 || sleep(ctx, 10*time.Millisecond) != nil {
			return nil, cmp.Or(ctx.Err(), ErrNoOwner)
		}
	}
}

// awaitOwnership returns nil if this node owns the route. It waits out a short gap between owners.
func (r *Route) awaitOwnership(ctx context.Context, wait time.Duration) error {
	if r.owner != nil && r.owner.Owns() {
		return nil
	}
	verdict, maxAge := ErrNoOwner, viewAge
	err := poll(ctx, wait, func() (bool, error) {
		if r.report() != nil {
			verdict = nil
			return true, nil
		}
		v, err := r.view(ctx, maxAge)
		if maxAge = viewAge / 5; err != nil || v.Owner == nil || v.Owner.Node == r.engine.options.Node {
			return false, err
		}
		verdict = &NotOwnerError{Owner: *v.Owner}
		return true, nil
	})
	return cmp.Or(ctx.Err(), err, verdict)
}

func (r *Route) admitCall(s *settings, producer string) error {
	grant := s.gate.Take(time.Now(), producer, 1)
	r.chores.raise()
	if grant.Admitted > 0 {
		return nil
	}
	r.refused(ReasonIngress, 1)
	return &IngressError{Level{RetryAfter: max(1, backpressure.Seconds(grant.Wait(0)))}.under(&grant)}
}

// countCall makes calls arrivals in Totals, as they are departures there.
func (r *Route) countCall(err error) {
	if _, late := errors.AsType[*WaitError](err); late || errors.Is(err, ErrTooManyWaiting) {
		r.count(&r.totals.refused, 1)
	} else {
		r.count(&r.totals.accepted, 1)
	}
}
