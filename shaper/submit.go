package shaper

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/backpressure"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/ingress"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Submit offers jobs to the route, in order, and returns a Receipt for each. A job is judged alone:
// a bad one does not affect its neighbours. The jobs are not changed. producer names the caller,
// for an ingress limit that is per producer.
//
// The error is ErrUnavailable or ErrStoreFull, and the receipts then say so too. A job that was
// refused as unavailable may still have been stored, so give it an id and send it again.
func (r *Route) Submit(ctx context.Context, producer string, jobs []queue.Job) ([]Receipt, Level, error) {
	return r.submit(ctx, producer, jobs, manner{validate: true, letters: true})
}

// SubmitParsed is Submit for jobs that have passed queue.ParseJob or Job.Validate.
func (r *Route) SubmitParsed(ctx context.Context, producer string, jobs []queue.Job) ([]Receipt, Level, error) {
	return r.submit(ctx, producer, jobs, manner{letters: true})
}

// Offer is SubmitParsed for a producer that keeps what is refused and tries again. It makes no
// dead letters, so overflow is refused whatever the route's overflow_action is.
func (r *Route) Offer(ctx context.Context, producer string, jobs []queue.Job) ([]Receipt, Level, error) {
	return r.submit(ctx, producer, jobs, manner{})
}

type manner struct {
	validate, letters bool
}

// admission is the working state of one submit. They are pooled, for their slices.
type admission struct {
	batch []queue.Submission
	// places holds the index of each submission's receipt.
	places []int
}

var admissions = sync.Pool{New: func() any { return new(admission) }}

func (a *admission) release() {
	clear(a.batch[:cap(a.batch)][:len(a.places)])
	a.batch, a.places = a.batch[:0], a.places[:0]
	admissions.Put(a)
}

func (r *Route) submit(ctx context.Context, producer string, jobs []queue.Job, how manner) (receipts []Receipt, level Level, err error) {
	s, a, now := r.settings.Load(), admissions.Get().(*admission), time.Now()
	defer a.release()
	receipts = make([]Receipt, len(jobs))
	r.check(s, a, jobs, receipts, how)
	var grant ingress.Grant
	if s.gate != nil {
		grant = s.gate.Take(now, producer, len(a.batch))
		for n, place := range a.places[grant.Admitted:] {
			receipts[place] = overIngress(receipts[place].ID, grant.Wait(n))
		}
		r.refused(ReasonIngress, len(a.batch)-grant.Admitted)
		a.batch = a.batch[:grant.Admitted]
		r.chores.raise()
	}
	r.keepInformed(now)
	if len(a.batch) == 0 {
		level = r.lastLevel(s, now)
	} else {
		level, err = r.enqueue(ctx, s, a, receipts, how)
	}
	if s.gate != nil {
		level = level.under(&grant)
	}
	return receipts, level, err
}

// check answers the jobs that the route cannot take, and puts the others in the batch.
func (r *Route) check(s *settings, a *admission, jobs []queue.Job, receipts []Receipt, how manner) {
	for i := range jobs {
		a.batch = append(a.batch, queue.Submission{Job: jobs[i]})
		last := &a.batch[len(a.batch)-1]
		var err error
		if how.validate {
			err = last.Job.Validate()
		}
		if err == nil {
			err = s.checker.CheckStored(&last.Job)
		}
		if err == nil {
			a.places = append(a.places, i)
		} else {
			receipts[i] = r.Reject(err)
			*last, a.batch = queue.Submission{}, a.batch[:len(a.batch)-1]
		}
		if receipts[i].Field != "id" {
			receipts[i].ID = jobs[i].ID
		}
	}
}

// Reject counts a job that is unfit, such as one that could not be parsed, and returns its Receipt.
func (r *Route) Reject(err error) Receipt {
	receipt := Receipt{Status: http.StatusBadRequest, State: Refused, Reason: ReasonInvalid, Detail: err.Error()}
	if errors.Is(err, route.ErrTooLarge) {
		receipt.Status, receipt.Reason = http.StatusRequestEntityTooLarge, ReasonTooLarge
	}
	if field, ok := errors.AsType[*queue.FieldError](err); ok {
		receipt.Field = field.Field
	}
	r.refused(receipt.Reason, 1)
	return receipt
}

func overIngress(id string, wait time.Duration) Receipt {
	return Receipt{
		ID: id, Status: http.StatusTooManyRequests, State: Refused, Reason: ReasonIngress,
		RetryAfter: max(1, backpressure.Seconds(wait)), Detail: "over the route's ingress_limit; the job was not stored",
	}
}

// enqueue appends the batch, and fills in its receipts.
func (r *Route) enqueue(ctx context.Context, s *settings, a *admission, receipts []Receipt, how manner) (Level, error) {
	appended, err := s.store.Append(ctx, a.batch, s.bounds)
	r.views.wrote()
	if r.noticeStore(ctx, err); err != nil {
		r.refuseAll(a, receipts, err)
		return Level{}, storeError(err)
	}
	first, now := &appended.Results[0], time.Now()
	depth := first.Depth
	if first.Verdict == queue.Admitted {
		depth--
	}
	forecast := r.forecast(s, depth, now)
	forecast.Expect(appended.Depth)
	var admitted, conflicts, over int
	for i := range appended.Results {
		result, receipt := &appended.Results[i], &receipts[a.places[i]]
		switch result.Verdict {
		case queue.Admitted:
			position, wait := forecast.Add(&a.batch[i].Job, result.KeyDepth)
			*receipt = Receipt{ID: result.ID, Status: http.StatusAccepted, State: Queued, Position: position, ETAMillis: wait.Milliseconds()}
			admitted++
		case queue.Duplicate:
			receipt.Status, receipt.State = http.StatusOK, Duplicate
		case queue.Conflict:
			receipt.Status, receipt.State, receipt.Reason = http.StatusUnprocessableEntity, Refused, ReasonConflict
			receipt.Field, receipt.Detail = "id", "id: is already that of a job with other content"
			conflicts++
		default:
			over++
		}
	}
	r.waits.remember(forecast.Recent())
	r.accepted(admitted)
	r.refused(ReasonConflict, conflicts)
	r.noticeAppend(s, &appended)
	if over > 0 {
		o := overflow{route: r, settings: s, forecast: forecast, now: now, letters: how.letters}
		o.answer(ctx, a, appended.Results, receipts)
	}
	return queueLevel(s, &forecast, appended.Depth, appended.Backpressure), nil
}

// refuseAll answers a batch that the store did not take. The cause is for the log, as it may name hosts.
func (r *Route) refuseAll(a *admission, receipts []Receipt, err error) {
	refusal := Receipt{
		Status: http.StatusServiceUnavailable, State: Refused, Reason: ReasonUnavailable, RetryAfter: 1,
		Detail: "the store is unavailable; send the job again with the same id",
	}
	if errors.Is(err, ErrStoreFull) {
		refusal.Reason, refusal.RetryAfter = ReasonStoreFull, backpressure.Seconds(backpressure.Stalled)
		refusal.Detail = "the store is out of disk or memory, so the job was not stored; queued jobs are still being sent"
	}
	for i := range a.batch {
		refusal.ID = a.batch[i].Job.ID
		receipts[a.places[i]] = refusal
	}
	r.refused(refusal.Reason, len(a.batch))
}

// noticeStore logs when the store stops taking jobs, and when it takes them again.
func (r *Route) noticeStore(ctx context.Context, err error) {
	switch {
	case r.failing.Load() == (err != nil) || ctx.Err() != nil:
	case err != nil && r.failing.CompareAndSwap(false, true):
		r.log.Error("the store is not taking jobs", "error", err)
	case err == nil && r.failing.CompareAndSwap(true, false):
		r.log.Info("the store is taking jobs again")
	}
}
