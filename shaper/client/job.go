package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// MaxWait is the longest that one request may wait for a job's outcome.
const MaxWait = 5 * time.Minute

// Job is one HTTP request for a partner.
type Job = queue.Job

// JSONJob returns a job that posts a value as JSON.
func JSONJob(path string, body any) (Job, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return Job{}, fmt.Errorf("encoding the job's body: %w", err)
	}
	return Job{Path: path, Body: encoded, BodyKind: queue.BodyJSON}, nil
}

// State is where a job stands.
type State string

// The states. Only a Receipt is Duplicate or Refused, and only a JobStatus is Delivered or Cancelled.
const (
	Queued       State = "queued"
	Duplicate    State = "duplicate"
	Refused      State = "refused"
	Delivered    State = "delivered"
	DeadLettered State = "dead_lettered"
	Cancelled    State = "cancelled"
)

// Receipt is the answer to one job.
type Receipt struct {
	ID string `json:"id"`
	// Status is the HTTP status that the job would have got alone, or zero if no answer came.
	Status int   `json:"status"`
	State  State `json:"state"`
	// Position is a queued job's place in line, from 1, and ETAMillis its expected wait.
	Position  int   `json:"position"`
	ETAMillis int64 `json:"eta_ms"`
	// Reason, Field, Detail and RetryAfter (seconds) explain a refusal.
	Reason     Reason `json:"reason"`
	Field      string `json:"field"`
	Detail     string `json:"detail"`
	RetryAfter int    `json:"retry_after"`
}

// Accepted reports whether the job is now the shaper's to deliver.
func (r *Receipt) Accepted() bool { return r.Status/100 == 2 }

// Err returns an *Error if the job was refused, and otherwise nil.
func (r *Receipt) Err() error {
	if r.State != Refused {
		return nil
	}
	return &Error{
		Title: http.StatusText(r.Status), Status: r.Status, Detail: r.Detail, Reason: r.Reason,
		Field: r.Field, ID: r.ID, State: r.State, RetryAfter: r.RetryAfter,
	}
}

// JobStatus is what has become of an accepted job.
type JobStatus struct {
	ID    string `json:"id"`
	State State  `json:"state"`
	// Status is the partner's last status code, if it has answered.
	Status   int `json:"status,omitempty"`
	Attempts int `json:"attempts,omitempty"`
	// Reason and Error say why the job is a dead letter.
	Reason queue.Reason `json:"reason,omitempty"`
	Error  string       `json:"error,omitempty"`
	// Reply is the partner's last reply, while the shaper keeps it.
	Reply *Reply `json:"reply,omitempty"`
	// Cancelling marks a job in flight that will be cancelled unless this attempt finishes it.
	Cancelling bool `json:"cancelling,omitempty"`
}

// Reply is a partner's reply, with the start of its body: in Text where that is UTF-8, else in Binary.
type Reply struct {
	Status    int         `json:"status"`
	Headers   http.Header `json:"headers,omitempty"`
	Text      string      `json:"body,omitempty"`
	Binary    []byte      `json:"body_base64,omitempty"`
	Truncated bool        `json:"truncated,omitempty"`
}

// Body returns the body's bytes, whichever field holds them.
func (r *Reply) Body() []byte { return append([]byte(r.Text), r.Binary...) }

// Job returns where a job stands now.
func (c *Client) Job(ctx context.Context, route, id string) (JobStatus, error) {
	return call[JobStatus](ctx, c, http.MethodGet, routePath(route, "jobs", id), nil)
}

// Wait blocks until a job is delivered, dead-lettered or cancelled, or ctx ends.
// It rides out a restart of the shaper.
func (c *Client) Wait(ctx context.Context, route, id string) (JobStatus, error) {
	for {
		var status JobStatus
		err := c.persist(ctx, func() (err error) {
			status, err = call[JobStatus](ctx, c, http.MethodGet, routePath(route, "jobs", id)+"?wait=25s", nil)
			return err
		})
		if err != nil || status.State != Queued {
			return status, err
		}
		time.Sleep(100 * time.Millisecond) // a node that is stopping answers at once
	}
}

// Cancel takes a queued job back. The error is ErrFinished if the job has already finished.
func (c *Client) Cancel(ctx context.Context, route, id string) (JobStatus, error) {
	return call[JobStatus](ctx, c, http.MethodDelete, routePath(route, "jobs", id), nil)
}
