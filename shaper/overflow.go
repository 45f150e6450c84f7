package shaper

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/egressshaper/egress-shaper/backpressure"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// overflow answers the jobs of one batch that the depth bounds turned away.
type overflow struct {
	route    *Route
	settings *settings
	forecast backpressure.Forecast
	now      time.Time
	// letters is false for a producer that wants none made.
	letters bool
}

// turnedAway says, for each verdict of the bounds, how it is told.
var turnedAway = map[queue.Verdict]struct {
	status       int
	reason       queue.Reason
	field, cause string
}{
	queue.Full:    {http.StatusTooManyRequests, queue.Overflow, "", "the queue is at max_queue_depth"},
	queue.KeyFull: {http.StatusTooManyRequests, queue.Overflow, "key", "key: its jobs are at max_queue_depth_per_key"},
	queue.Shed:    {http.StatusServiceUnavailable, queue.Backpressure, "", "backpressure is on, and the rest of the queue is kept for priority high"},
}

func (o *overflow) answer(ctx context.Context, a *admission, results []queue.Result, receipts []Receipt) {
	var letters []queue.Letter
	var from []int
	for i := range results {
		if _, ok := turnedAway[results[i].Verdict]; ok {
			letters, from = append(letters, o.letter(&a.batch[i].Job, results[i].Verdict)), append(from, i)
		}
	}
	kept, whyNot := o.store(ctx, letters)
	full, relief := o.forecast.Overflow(), o.forecast.Relief()
	refused, lettered, deferred := map[queue.Reason]int{}, map[queue.Reason]int{}, 0
	for n, i := range from {
		job, result, receipt := &a.batch[i].Job, &results[i], &receipts[a.places[i]]
		told := turnedAway[result.Verdict]
		*receipt = Receipt{ID: job.ID, Status: told.status, State: Refused, Reason: string(told.reason), Field: told.field, Detail: told.cause}
		if kept == nil || kept[n] == "" {
			receipt.Detail += "; the job was not stored" + whyNot
		} else {
			receipt.ID, receipt.Lettered = kept[n], true
			lettered[told.reason]++
			if letters[n].Class == queue.Deferred {
				receipt.Status, receipt.State, receipt.Field = http.StatusAccepted, DeadLettered, ""
				deferred++
				continue
			}
		}
		refused[told.reason]++
		switch {
		case result.Verdict == queue.KeyFull:
			receipt.RetryAfter = o.route.waits.retryAfter(o.now, job.Key, o.forecast.KeyOverflow(job, result.KeyDepth))
		case o.settings.bounds.Shed && job.Priority < queue.High:
			// A place in the queue is of no use to this job until backpressure is off.
			receipt.RetryAfter = o.route.waits.retryAfter(o.now, "", relief)
		default:
			receipt.RetryAfter = o.route.waits.retryAfter(o.now, "", full)
		}
	}
	o.route.accepted(deferred)
	for reason, n := range refused {
		o.route.refused(string(reason), n)
	}
	for reason, n := range lettered {
		o.route.observer.DeadLettered(reason, n)
	}
}

func (o *overflow) letter(job *queue.Job, verdict queue.Verdict) queue.Letter {
	told := turnedAway[verdict]
	letter := queue.Letter{Route: o.route.name, Reason: told.reason, Class: queue.Refused, Job: *job, Error: told.cause}
	if verdict != queue.Shed && o.settings.config.OverflowAction == route.DeadLetter {
		letter.Class = queue.Deferred
	}
	if job.ID == "" {
		letter.Job.ID, letter.Anonymous = queue.NewID(), letter.Class == queue.Refused
	}
	return letter
}

// store returns the id that each letter is kept under, or nil if none is, and the words for one that is not.
func (o *overflow) store(ctx context.Context, letters []queue.Letter) (kept []string, whyNot string) {
	config := o.settings.config
	switch {
	case !o.letters:
		return nil, ""
	case !config.DeadLetterQueue.Enabled:
		return nil, ", as dead_letter_queue is not enabled"
	}
	kept, err := o.settings.store.AddLetters(ctx, letters, config.LetterBounds())
	o.route.views.wrote()
	switch {
	case errors.Is(err, ErrStoreFull):
		return nil, ", as the store is out of disk or memory"
	case err != nil:
		return nil, ", as the store did not answer"
	}
	return kept, ", as the dead letters are at max_entries or max_bytes"
}
