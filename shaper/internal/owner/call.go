package owner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
	"github.com/egressshaper/egress-shaper/shaper/internal/send"
	"github.com/egressshaper/egress-shaper/shaper/observe"
)

// callSlack is how long past its wait a call may still leave, for the sake of a slow connection.
const callSlack = time.Second

// Errors of a call that was not sent, or only got a throttled reply.
var (
	// ErrNotOwner means that this process does not drain the route, or has just ceased to.
	ErrNotOwner = errors.New("this process does not own the route")
	// ErrTooManyWaiting means that max_waiting calls are waiting already.
	ErrTooManyWaiting = errors.New("too many calls are waiting")
)

// WaitError means that a call cannot be served within its wait.
type WaitError struct {
	// Wait is about how long it would take.
	Wait time.Duration
}

func (e *WaitError) Error() string {
	return fmt.Sprintf("the call would wait about %s", e.Wait.Round(time.Millisecond))
}

// PartnerError means that no reply came.
type PartnerError struct {
	Err error
	// Sent means that the partner may have received the request.
	Sent bool
}

func (e *PartnerError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *PartnerError) Unwrap() error { return e.Err }

// call is a proxied call. It is answered exactly once.
type call struct {
	message  send.Message
	deadline time.Duration
	answered chan answer
	// These belong to the pacer.
	abandoned, streaming bool
}

type answer struct {
	result *send.Result
	err    error
}

// Call sends a request in its turn, and returns the partner's reply, whose Stream the caller closes.
func (o *Owner) Call(ctx context.Context, message send.Message, maxWait time.Duration) (*send.Result, error) {
	s := o.shift.Load()
	if s == nil {
		return nil, ErrNotOwner
	}
	now := o.now()
	job := s.scheduler.Describe(queue.Position{}, message.Job, now)
	job.Since, job.Expires = now, now+max(maxWait, callSlack)
	a := &attempt{shift: s, call: &call{message: message, deadline: now + maxWait, answered: make(chan answer, 1)}}
	if !s.inbox.post(routine, func(now time.Duration) { s.admitCall(now, a, job, maxWait) }) {
		return nil, ErrNotOwner
	}
	select {
	case got := <-a.call.answered:
		return got.result, got.err
	case <-ctx.Done():
	}
	s.inbox.post(urgent, func(now time.Duration) { s.abandon(now, a) })
	if got := <-a.call.answered; got.result != nil {
		_ = got.result.Stream.Close() // nobody is left to tell
	}
	return nil, ctx.Err()
}

func (s *shift) admitCall(now time.Duration, a *attempt, job schedule.Job, maxWait time.Duration) {
	if s.ended != nil {
		s.answer(a, nil, ErrNotOwner)
		return
	}
	switch at := s.scheduler.Forecast(now, job); {
	case at >= schedule.Never:
		s.answer(a, nil, &WaitError{Wait: max(maxWait, time.Second)})
	case at-now > maxWait:
		s.answer(a, nil, &WaitError{Wait: at - now})
	case len(s.waiting) >= s.config.MaxWaiting:
		s.answer(a, nil, ErrTooManyWaiting)
	default:
		a.ticket = s.scheduler.AddCall(now, job)
		a.ticket.Cargo, s.waiting[a] = a, struct{}{}
	}
}

// answer ends a call that is not in flight.
func (s *shift) answer(a *attempt, result *send.Result, err error) {
	delete(s.waiting, a)
	a.call.answered <- answer{result, err}
}

// abandon deals with a call whose caller has gone. One that still waits uses no slot.
func (s *shift) abandon(now time.Duration, a *attempt) {
	a.call.abandoned = true
	if _, waiting := s.waiting[a]; waiting {
		s.scheduler.Finish(now, a.ticket)
		s.answer(a, nil, context.Canceled)
	} else if _, flying := s.inFlight[a]; flying {
		a.request.Abort()
	}
}

// dismissCalls sends the waiting calls away, to find the route's next owner.
func (s *shift) dismissCalls() {
	for a := range s.waiting {
		s.scheduler.Finish(s.now(), a.ticket)
		s.answer(a, nil, ErrNotOwner)
	}
}

// callDone takes a call's reply, on the connection's goroutine.
func (s *shift) callDone(a *attempt, at time.Duration, level urgency, heard schedule.Reply, result *send.Result) {
	c := a.call
	pause := heard.Pause
	if pause == 0 {
		pause = s.config.Retry.MinBackoff
	}
	again := heard.Outcome == observe.Throttled && c.message.Rest == nil && at+pause < c.deadline
	s.inbox.post(level, func(now time.Duration) {
		s.observe(a, at, heard)
		s.scheduler.CallReplied(now, a.ticket, heard, again)
		switch {
		case again:
			delete(s.inFlight, a)
			if a.request, s.waiting[a] = nil, struct{}{}; c.abandoned {
				s.abandon(now, a)
			}
		case result.Err != nil || result.Arrived:
			s.endCall(now, a)
		default:
			c.streaming = true
		}
	})
	switch {
	case again:
		_ = result.Stream.Close() // only the next reply matters
	case result.Err != nil:
		c.answered <- answer{err: &PartnerError{Err: result.Err, Sent: true}}
	default:
		if !result.Arrived {
			result.Stream = &stream{ReadCloser: result.Stream, attempt: a}
		}
		c.answered <- answer{result: result}
	}
}

func (s *shift) endCall(now time.Duration, a *attempt) {
	delete(s.inFlight, a)
	s.scheduler.Finish(now, a.ticket)
}

// stream keeps a call in flight until its reply has been read.
type stream struct {
	io.ReadCloser
	attempt *attempt
	once    sync.Once
}

func (r *stream) Close() error {
	r.once.Do(func() {
		s := r.attempt.shift
		s.inbox.post(routine, func(now time.Duration) { s.endCall(now, r.attempt) })
	})
	return r.ReadCloser.Close()
}
