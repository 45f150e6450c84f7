package shaper

import (
	"context"
	"errors"
	"time"

	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/queue"
)

// JobInfo is where a job stands.
type JobInfo struct {
	ID    string         `json:"id"`
	State queue.JobState `json:"state"`
	// Status is the partner's last status code, if it has answered.
	Status   int `json:"status,omitempty"`
	Attempts int `json:"attempts,omitempty"`
	// Reason and Error say why a job is a dead letter.
	Reason queue.Reason `json:"reason,omitempty"`
	Error  string       `json:"error,omitempty"`
	// Reply is the partner's last reply, where it is kept.
	Reply *queue.Reply `json:"reply,omitempty"`
	// Cancelling marks a queued job that could not be cancelled yet, as a rule because it is in flight.
	// The request stands: the job is cancelled unless that attempt finishes it.
	Cancelling bool `json:"cancelling,omitempty"`
}

// Job returns where a job stands, or ErrNotFound. A finished job is remembered for the route's
// dedupe_window, and a dead letter for as long as it is kept.
func (r *Route) Job(ctx context.Context, id string) (JobInfo, error) { return r.Await(ctx, id, 0) }

// Await is Job, but first waits up to wait for a queued job to finish.
func (r *Route) Await(ctx context.Context, id string, wait time.Duration) (JobInfo, error) {
	store := r.settings.Load().store
	var found queue.Found
	err := poll(ctx, wait, func() (done bool, err error) {
		found, err = store.Lookup(ctx, id)
		return found.State != queue.Queued, err
	})
	if err != nil {
		return JobInfo{}, storeError(err)
	}
	return describe(ctx, store, id, found)
}

// describe adds what the job's entry or letter says, if that is still there.
func describe(ctx context.Context, store queue.Store, id string, found queue.Found) (JobInfo, error) {
	info := JobInfo{ID: id, State: found.State, Status: found.Status}
	switch found.State {
	case queue.Queued:
		batch, err := store.Fetch(ctx, []queue.Position{found.Position})
		if len(batch.Entries) > 0 && batch.Entries[0].Progress != nil {
			info.Attempts = batch.Entries[0].Progress.Attempts
		}
		return info, storeError(err)
	case queue.Delivered:
		if reply := new(queue.Reply); reply.UnmarshalBinary(found.Reply) == nil {
			info.Reply = reply
		}
	case queue.DeadLettered:
		letter, err := dlq.At(ctx, store, found.Position)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return info, storeError(err)
		}
		info.Reason, info.Error, info.Attempts, info.Reply = letter.Reason, letter.Error, letter.Attempts, letter.Reply
		if letter.Reply != nil {
			info.Status = letter.Reply.Status
		}
	}
	return info, nil
}

// poll calls look until it is done or fails, or until wait has passed, which is no error.
// It looks often at first, when an answer is likeliest.
func poll(ctx context.Context, wait time.Duration, look func() (done bool, err error)) error {
	const first, longest = 5 * time.Millisecond, 250 * time.Millisecond
	deadline := time.Now().Add(wait)
	for pause := first; ; pause = min(pause*3/2, longest) {
		done, err := look()
		left := time.Until(deadline)
		if done || err != nil || left <= 0 {
			return err
		}
		if err := sleep(ctx, min(pause, left)); err != nil {
			return err
		}
	}
}
