package batch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

const (
	// The producer holds this much of the file at a time, in memory.
	sendRows  = 2 * client.ChunkJobs
	sendBytes = 2 * client.ChunkBytes
	// sendGrace is how long a stop waits for answers, without which accepted rows would be sent again.
	sendGrace = 2 * time.Second
)

// Server is where Send sends a batch.
type Server struct {
	Client     *client.Client
	URL, Route string
	// Headers are added to each job, over its own. The shaper stores them.
	Headers []queue.Header
}

func sendSession(ctx context.Context, o *Options, server *Server) (*session, error) {
	admit := func(job *queue.Job) error {
		if len(server.Headers) == 0 {
			return nil
		}
		own := slices.DeleteFunc(slices.Clone(job.Headers), func(h queue.Header) bool {
			return slices.ContainsFunc(server.Headers, func(added queue.Header) bool { return strings.EqualFold(added.Name, h.Name) })
		})
		job.Headers = slices.Concat(own, server.Headers)
		return job.Validate()
	}
	host, rest := splitURL(server.URL)
	return newSession(ctx, o, admit, "send", host, rest, server.Route)
}

// Send hands a batch to a running shaper. It returns nil once every row is accepted or refused for good.
func Send(ctx context.Context, o Options, server Server) (Summary, error) {
	s, err := sendSession(ctx, &o, &server)
	if err == nil {
		err = s.begin(ctx)
	}
	if err == nil && s.summary.Done() != s.summary.Total {
		err = s.send(ctx, &server)
	}
	return s.end(err)
}

func (s *session) send(ctx context.Context, server *Server) error {
	// A wrong address or route is told at once, where the producer would keep trying.
	if _, err := server.Client.Route(ctx, server.Route); errors.Is(err, client.ErrUnreachable) || errors.Is(err, client.ErrUnknownRoute) {
		return err
	}
	closing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	abort := func(err error) {
		cancel(err)
		abandon()
	}
	producer, w := server.Client.Producer(server.Route), newWindow(sendRows, sendBytes)
	stopWatching := s.watch(ctx, abort, explainSend(server))

	err := s.feed(ctx, w, func(t task, job *queue.Job) error {
		return producer.Add(ctx, *job, func(receipt client.Receipt, err error) {
			if receipt.Status != 0 {
				err = s.finish(w, s.answered(t, &receipt))
			}
			if err != nil {
				abort(err)
			}
		})
	})
	defer time.AfterFunc(sendGrace, abandon).Stop()
	_ = producer.Close(closing) // every job has a callback, and those with no answer stay unsent
	return errors.Join(err, stopWatching())
}

func (s *session) answered(t task, receipt *client.Receipt) outcome {
	// The shaper can know a made-up id only from a run that was stopped before it heard the answer.
	madeUp := strings.HasPrefix(t.id, s.name())
	switch {
	case receipt.State == client.Duplicate && !madeUp:
		return t.duplicate()
	case receipt.Accepted(), receipt.Reason == client.ErrConflict && madeUp:
		return outcome{t, sent, Result{State: "accepted"}}
	}
	return t.failure(string(receipt.Reason), receipt.Detail)
}
