package owner

import (
	"bytes"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// keptReplyBytes is how much of a reply stays in memory while its job waits for another attempt.
const keptReplyBytes = 1024

// conclude carries out what the scheduler makes of a job's attempt.
func (s *shift) conclude(now time.Duration, a *attempt, heard schedule.Reply, kept *queue.Reply) {
	t, job := a.ticket, a.job
	fate := s.scheduler.Replied(now, t, heard)
	a.job, a.request, a.intent = nil, nil, noIntent
	settled := s.whenSettled(t.Position)
	if fate.State == queue.Queued && s.cancelling[t.Position] {
		s.scheduler.Finish(now, t)
		fate.State = queue.Cancelled
	}
	switch fate.State {
	case queue.Delivered, queue.Cancelled:
		s.finish(t.Position, &observe.Finished{Job: *job, State: fate.State, Attempts: t.Attempts, Reply: kept}, settled)
	case queue.DeadLettered:
		letter := queue.Letter{Reason: fate.Reason, Job: *job, Attempts: t.Attempts, Error: heard.Detail, Reply: kept}
		s.deadLetter(t.Position, letter, settled)
	default:
		a.failure, a.lastReply = heard.Detail, shorten(kept)
		switch sent := heard.Outcome != observe.Unreachable; {
		case s.config.Delivery != route.AtMostOnce && (sent || t.Held(now) > 0):
			s.settler.add(s.progress(now, a, fate.Wait, false), nil, settled)
		case sent:
			s.withdraw(now, fate.Wait, a, settled)
		}
	}
}

// whenSettled returns what to do once the outcome of a job that outlasted the shift is stored.
func (s *shift) whenSettled(position queue.Position) func() {
	if s.ended == nil {
		return nil
	}
	return func() { s.busy.Delete(position) }
}

func shorten(reply *queue.Reply) *queue.Reply {
	if reply == nil || len(reply.Body) <= keptReplyBytes {
		return reply
	}
	short := *reply
	short.Body, short.Truncated = bytes.Clone(reply.Body[:keptReplyBytes]), true
	return &short
}

// progress returns the settlement that records how far an unfinished job has come.
func (s *shift) progress(now time.Duration, a *attempt, wait time.Duration, sending bool) queue.Settlement {
	return queue.Settlement{Position: a.ticket.Position, State: queue.Queued, Progress: queue.Progress{
		Attempts: a.ticket.Attempts, Wait: wait, Held: a.ticket.Held(now), Sending: sending,
	}}
}

// finish settles a job that was delivered or cancelled. Like deadLetter, it may be called from any goroutine.
func (s *shift) finish(position queue.Position, finished *observe.Finished, settled func()) {
	finished.Route, finished.Position = s.config.Name, position
	s.settler.add(queue.Settlement{Position: position, State: finished.State}, finished, settled)
}

// deadLetter settles a job as a letter, of class Failed unless it says otherwise.
func (s *shift) deadLetter(position queue.Position, letter queue.Letter, settled func()) {
	if letter.Route = s.config.Name; letter.Class == "" {
		letter.Class = queue.Failed
	}
	settlement := queue.Settlement{Position: position, State: queue.DeadLettered, Letter: &letter}
	s.settler.add(settlement, &observe.Finished{
		Route: s.config.Name, Position: position, Job: letter.Job, State: queue.DeadLettered,
		Reason: letter.Reason, Error: letter.Error, Attempts: letter.Attempts, Reply: letter.Reply,
	}, settled)
}
