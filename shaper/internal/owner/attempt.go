package owner

import (
	"fmt"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/reply"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
	"github.com/egressshaper/egress-shaper/shaper/internal/send"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// attempt is the owner's side of a ticket: a job, or a call, on its way to the partner.
type attempt struct {
	shift  *shift
	ticket *schedule.Ticket
	// job and request are there from loading until the reply.
	job     *queue.Job
	request *send.Request
	call    *call

	// staging numbers the times that the ticket was staged, so that late news of an earlier one is ignored.
	staging int
	intent  intent
	late    time.Duration
	// failure and lastReply are of the latest attempt, for the letter of a job that then expires.
	failure   string
	lastReply *queue.Reply
	dialErr   error
	// leftUntil is the end of the wait for an earlier owner that is sending the job, once that is known.
	leftUntil time.Duration
}

func (s *shift) attemptFor(t *schedule.Ticket) *attempt {
	if t.Cargo == nil {
		t.Cargo = &attempt{shift: s, ticket: t}
	}
	return t.Cargo.(*attempt)
}

// stage starts getting a ticket ready for its slot.
func (s *shift) stage(now time.Duration, t *schedule.Ticket) {
	a := s.attemptFor(t)
	if a.call != nil {
		s.prepare(now, a, a.call.message)
	} else if job := s.loader.uncache(t.Position); job != nil {
		s.prepare(now, a, send.Message{Job: job})
	} else {
		s.loader.want(now+s.scheduler.Lead()/4, a)
	}
}

// prepare builds the request of a staged ticket whose job is at hand.
func (s *shift) prepare(now time.Duration, a *attempt, message send.Message) {
	var err error
	if a.request, err = s.client.Stage(message); err != nil {
		s.scheduler.Finish(now, a.ticket)
		if a.call != nil {
			s.answer(a, nil, &PartnerError{Err: err})
		} else {
			s.deadLetter(a.ticket.Position, queue.Letter{Reason: queue.Invalid, Job: *message.Job, Error: err.Error()}, nil)
		}
		return
	}
	a.job = message.Job
	if a.call == nil && s.config.Delivery == route.AtMostOnce {
		s.declare(now, a)
	}
}

// Ready reports whether the request could be written this instant.
func (a *attempt) Ready(now time.Duration) bool {
	s := a.shift
	if a.request == nil {
		s.loader.hurry()
		return false
	}
	ready, err := a.request.Ready()
	if err != nil && a.dialErr == nil {
		a.dialErr, s.unreachable = err, append(s.unreachable, a)
	}
	return ready && a.intent != intentAsked && !s.settler.behind(now)
}

// Unstaged lets go of a request that will not be sent after all.
func (a *attempt) Unstaged() {
	s := a.shift
	if a.request != nil {
		a.request.Drop()
	}
	if a.intent == intentStored {
		s.withdraw(s.now(), 0, a, nil)
	}
	a.staging++
	a.job, a.request, a.intent, a.dialErr = nil, nil, noIntent, nil
}

// send writes a request. It reports false when its connection has just gone.
func (s *shift) send(a *attempt) bool {
	start := s.now()
	if !a.request.Send(a.done) {
		return false
	}
	a.late = s.scheduler.Sent(a.ticket, start, s.now())
	s.inFlight[a] = struct{}{}
	if a.call != nil {
		delete(s.waiting, a)
	}
	s.reporter.sent++
	if s.options.Departed != nil {
		s.options.Departed()
	}
	return true
}

// done runs on the connection's goroutine, so that the pacer is spared reading the reply.
func (a *attempt) done(result send.Result) {
	s := a.shift
	at, verdict := s.now(), reply.Classify(s.config.ThrottleWhen, &result, time.Now())
	heard := schedule.Reply{
		Outcome: verdict.Outcome, Pause: verdict.Pause, Global: verdict.Global, Spent: verdict.Spent,
		Unclear: result.Err != nil || result.Status >= 500, Unanswered: result.Err != nil,
	}
	switch {
	case result.Err != nil:
		heard.Detail = result.Err.Error()
	case heard.Outcome != observe.Delivered:
		heard.Detail = fmt.Sprintf("the partner answered %d", result.Status)
	}
	level := routine
	if heard.Pause > 0 || heard.Outcome == observe.Throttled {
		level = urgent
	}
	if a.call != nil {
		s.callDone(a, at, level, heard, &result)
		return
	}
	var kept *queue.Reply
	if result.Err == nil {
		kept = s.client.Redact(&result)
	}
	s.inbox.post(level, func(now time.Duration) {
		s.observe(a, at, heard)
		delete(s.inFlight, a)
		s.conclude(now, a, heard, kept)
	})
}

func (s *shift) observe(a *attempt, repliedAt time.Duration, heard schedule.Reply) {
	t := a.ticket
	s.reporter.heard(heard, repliedAt-t.SentAt)
	s.options.Observer.Attempted(observe.Attempt{
		Outcome: heard.Outcome, Waited: t.SentAt - t.Since, Late: a.late, Took: repliedAt - t.SentAt,
	})
}

// failUnreachable deals with the staged attempts for which no connection could be had.
func (s *shift) failUnreachable(now time.Duration) {
	for _, a := range s.unreachable {
		if a.dialErr == nil {
			continue // it has been unstaged since
		}
		heard := schedule.Reply{Outcome: observe.Unreachable, Detail: a.dialErr.Error()}
		s.reporter.heard(heard, 0)
		s.options.Observer.Attempted(observe.Attempt{Outcome: observe.Unreachable})
		if a.call == nil {
			s.conclude(now, a, heard, a.lastReply)
		} else {
			s.answer(a, nil, &PartnerError{Err: a.dialErr})
			s.scheduler.Finish(now, a.ticket)
		}
	}
	s.unreachable = nil
}
