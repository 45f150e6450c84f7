package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/client"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	idempotencyKey = "Idempotency-Key"
	// blank is what may stand around JSON, with the byte-order mark that Windows tools write.
	blank = " \t\r\n\ufeff"
)

var linesTypes = []string{
	linesType, "application/ndjson", "application/jsonl", "application/x-jsonl", "application/jsonlines", "application/x-jsonlines",
}

// door admits validated jobs. It returns a receipt for each, also when it returns an error.
type door func(ctx context.Context, producer string, jobs []queue.Job) ([]shaper.Receipt, shaper.Level, error)

func (s *Server) submit(w http.ResponseWriter, r *request) error {
	admit := r.route.SubmitParsed
	if r.query.Has("overflow") {
		if r.query.Get("overflow") != "refuse" {
			return invalid("overflow", "can only be refuse")
		}
		admit = r.route.Offer
	}
	admit = traced(admit, r.Header)
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return problem(client.ErrEncoding, "Content-Encoding %.40q is not supported; send the jobs uncompressed", encoding)
	}
	mediaType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	if slices.Contains(linesTypes, strings.ToLower(strings.TrimSpace(mediaType))) {
		return s.submitBatch(w, r, admit)
	}

	held := claim{budget: &s.bodies}
	defer held.release()
	config := r.route.Config()
	text, err := s.readBody(w, r.Request, maxJobText(config), &held)
	if err != nil {
		return s.refuseBody(w, r, err)
	}
	job, err := queue.ParseJob(text)
	if err != nil {
		err = explainSeveral(text, err, "send several jobs one to a line, with Content-Type: "+linesType)
	} else if key := r.Header.Get(idempotencyKey); job.ID == "" && key != "" {
		job.ID = key
		err = blameHeader(job.Validate())
	}
	if err != nil {
		return s.rejectJob(w, r, err)
	}
	return s.admitJob(w, r, admit, job)
}

// maxJobText bounds a job's JSON. Escapes can make a body six times as long.
func maxJobText(config *route.Config) int64 {
	return 6*int64(config.MaxJobBytes) + 2*(queue.MaxHeaderBytes+queue.MaxPathBytes)
}

func tooLarge(config *route.Config) error {
	return tooLargeError{&queue.FieldError{
		Field: "body", Problem: fmt.Sprintf("is too large; the route's max_job_bytes is %d", config.MaxJobBytes),
	}}
}

type tooLargeError struct{ *queue.FieldError }

func (e tooLargeError) Unwrap() []error { return []error{e.FieldError, route.ErrTooLarge} }

// explainSeveral replaces the error of a text that holds several jobs with one that says what to do.
func explainSeveral(text []byte, err error, advice string) error {
	switch field, _ := errors.AsType[*queue.FieldError](err); {
	case bytes.HasPrefix(bytes.TrimLeft(text, blank), []byte("[")):
		return invalid("", "this is a JSON array, not a job; %s (jq -c '.[]' writes the lines)", advice)
	case field != nil && field.Field == "" && strings.HasPrefix(field.Problem, "more follows"):
		return invalid("", "more follows the first job; %s (curl needs --data-binary, since -d drops line breaks)", advice)
	}
	return err
}

func (s *Server) refuseBody(w http.ResponseWriter, r *request, err error) error {
	switch {
	case errors.Is(err, errOverLimit):
		return s.rejectJob(w, r, tooLarge(r.route.Config()))
	case errors.Is(err, errOverBudget):
		return busy()
	}
	return err
}

func (s *Server) rejectJob(w http.ResponseWriter, r *request, err error) error {
	receipt := r.route.Reject(err)
	return s.answerJob(w, &receipt, shaper.Level{})
}

func (s *Server) admitJob(w http.ResponseWriter, r *request, admit door, job queue.Job) error {
	receipts, level, _ := admit(r.Context(), r.caller.name, []queue.Job{job}) // the receipt tells of any error
	return s.answerJob(w, &receipts[0], level)
}
