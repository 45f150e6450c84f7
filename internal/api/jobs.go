package api

import (
	"errors"
	"net/http"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

func (s *Server) showJob(w http.ResponseWriter, r *request) error {
	id := r.PathValue("id")
	wait, err := parseWait("wait", r.query.Get("wait"), 0, client.MaxWait)
	if err != nil {
		return err
	}
	if wait > 0 {
		ctx, cancel := s.untilDrain(r.Context())
		defer cancel()
		info, err := r.route.Await(ctx, id, wait)
		if err == nil || ctx.Err() == nil {
			return s.answer(w, jobStatus(info), missing(err, "job", id))
		}
	}
	info, err := r.route.Job(r.Context(), id)
	return s.answer(w, jobStatus(info), missing(err, "job", id))
}

func (s *Server) cancelJob(w http.ResponseWriter, r *request) error {
	id := r.PathValue("id")
	info, err := r.route.Cancel(r.Context(), id)
	switch {
	case err != nil:
		return missing(err, "job", id)
	case info.State == queue.Cancelled:
		s.writeJSON(w, http.StatusOK, jsonType, jobStatus(info))
	case info.State == queue.Queued:
		s.writeJSON(w, http.StatusAccepted, jsonType, jobStatus(info))
	default:
		late := problem(client.ErrFinished, "it is too late to cancel the job, which is %s", info.State)
		late.ID, late.State = id, client.State(info.State)
		return late
	}
	return nil
}

func jobStatus(info shaper.JobInfo) client.JobStatus {
	return client.JobStatus{
		ID: info.ID, State: client.State(info.State), Status: info.Status, Attempts: info.Attempts,
		Reason: info.Reason, Error: info.Error, Reply: shownReply(info.Reply), Cancelling: info.Cancelling,
	}
}

func missing(err error, what, id string) error {
	if errors.Is(err, shaper.ErrNotFound) {
		return problem(client.ErrNotFound, "the route remembers no %s with the id %.255q", what, id)
	}
	return err
}

func parseWait(name, text string, usual, most time.Duration) (time.Duration, error) {
	if text == "" {
		return usual, nil
	}
	wait, err := queue.ParseDuration(text)
	if err != nil {
		return 0, invalid(name, "%v", err)
	}
	if wait < 0 || wait > most {
		return 0, invalid(name, "is %v, and must be from 0s to %v", wait, most)
	}
	return wait, nil
}
