package shaper

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/observe"
)

// outcome is the body of a job on a callback route.
type outcome struct {
	ID       string         `json:"id"`
	Route    string         `json:"route"`
	Key      string         `json:"key,omitempty"`
	State    queue.JobState `json:"state"`
	Reason   queue.Reason   `json:"reason,omitempty"`
	Error    string         `json:"error,omitempty"`
	Attempts int            `json:"attempts"`
	Reply    *outcomeReply  `json:"reply,omitempty"`
}

type outcomeReply struct {
	Status  int                 `json:"status"`
	Headers map[string][]string `json:"headers,omitempty"`
	// Body is the reply's text, and Binary stands in for it where the reply is not UTF-8.
	Body      string `json:"body,omitempty"`
	Binary    []byte `json:"body_base64,omitempty"`
	Truncated bool   `json:"truncated,omitempty"`
}

// finish runs before finished jobs are settled, and again if it fails.
func (r *Route) finish(ctx context.Context, jobs []observe.Finished) error {
	if target := r.callback.Load(); target != nil {
		if err := target.takeOutcomes(ctx, jobs); err != nil {
			return fmt.Errorf("queue outcomes on callback_route %s: %w", target.name, err)
		}
	}
	if hook := r.engine.options.Finish; hook != nil {
		return hook(ctx, jobs)
	}
	return nil
}

// takeOutcomes queues a job for each outcome. There is no producer to send one again, and the
// source route must not wait, so one that finds no room becomes a letter whatever the bounds.
func (r *Route) takeOutcomes(ctx context.Context, jobs []observe.Finished) error {
	s := r.settings.Load()
	var batch []queue.Submission
	var letters []queue.Letter
	for i := range jobs {
		job := callbackJob(&jobs[i], int(s.config.MaxJobBytes))
		if err := s.checker.CheckStored(&job); err != nil {
			letters = append(letters, queue.Letter{Route: r.name, Reason: queue.Invalid, Class: queue.Failed, Job: job, Error: err.Error()})
		} else {
			batch = append(batch, queue.Submission{Job: job})
		}
	}
	defer r.views.wrote()
	if len(batch) > 0 {
		bounds := s.bounds
		bounds.Shed, bounds.PerKey = false, 0
		appended, err := s.store.Append(ctx, batch, bounds)
		if err != nil {
			return err
		}
		r.noticeAppend(s, &appended)
		admitted := 0
		for i, result := range appended.Results {
			// A known id is this outcome from before a crash, even if the reply was another that time.
			switch result.Verdict {
			case queue.Admitted:
				admitted++
			case queue.Full:
				letters = append(letters, queue.Letter{
					Route: r.name, Reason: queue.Overflow, Class: queue.Deferred, Job: batch[i].Job, Error: turnedAway[queue.Full].cause,
				})
			}
		}
		r.accepted(admitted)
	}
	if len(letters) == 0 {
		return nil
	}
	if _, err := s.store.AddLetters(ctx, letters, queue.LetterBounds{MaxEntries: math.MaxInt32, MaxBytes: 1 << 52}); err != nil {
		return err
	}
	for i := range letters {
		r.observer.DeadLettered(letters[i].Reason, 1)
	}
	return nil
}

// callbackJob makes the job that tells of an outcome, without the reply's headers and body if they
// make it larger than maxBytes. Its id is the same whenever that turn in the queue ends that way.
func callbackJob(f *observe.Finished, maxBytes int) queue.Job {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s\n%s", f.Route, f.Job.ID, f.Position, f.State))
	job := queue.Job{ID: "cb-" + hex.EncodeToString(sum[:16]), Key: f.Job.Key, BodyKind: queue.BodyJSON}
	for _, h := range f.Job.Headers {
		if strings.EqualFold(h.Name, "traceparent") || strings.EqualFold(h.Name, "tracestate") {
			job.Headers = append(job.Headers, h)
		}
	}
	body := outcome{ID: f.Job.ID, Route: f.Route, Key: f.Job.Key, State: f.State, Reason: f.Reason, Error: f.Error, Attempts: f.Attempts}
	if reply := f.Reply; reply != nil {
		body.Reply = &outcomeReply{Status: reply.Status, Headers: map[string][]string{}, Truncated: reply.Truncated}
		for _, h := range reply.Headers {
			body.Reply.Headers[h.Name] = append(body.Reply.Headers[h.Name], h.Value)
		}
		if utf8.Valid(reply.Body) {
			body.Reply.Body = string(reply.Body)
		} else {
			body.Reply.Binary = reply.Body
		}
	}
	job.Body, _ = json.Marshal(body) // text and numbers always encode
	if len(job.Body) > maxBytes && body.Reply != nil {
		body.Reply = &outcomeReply{Status: body.Reply.Status, Truncated: true}
		job.Body, _ = json.Marshal(body)
	}
	return job
}
