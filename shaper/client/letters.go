package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// DeadLetter is a job that was not delivered, and why.
type DeadLetter struct {
	ID       string       `json:"id"`
	Reason   queue.Reason `json:"reason"`
	Class    queue.Class  `json:"class"`
	At       time.Time    `json:"at"`
	Attempts int          `json:"attempts"`
	Error    string       `json:"error,omitempty"`
	// Unreadable marks a record that is not a job. Its bytes are the body of Job.
	Unreadable bool `json:"unreadable,omitempty"`
	// Job is the job's JSON with its credentials masked. It may be one that admission would refuse.
	Job   json.RawMessage `json:"job"`
	Reply *Reply          `json:"reply,omitempty"`
}

// LetterFilter picks dead letters. The zero value picks all, and an empty list of ids is an error.
type LetterFilter struct {
	Reason queue.Reason `json:"reason,omitempty"`
	IDs    []string     `json:"ids,omitzero"`
}

// LetterQuery asks for a page of dead letters. Every field is optional.
type LetterQuery struct {
	Reason queue.Reason
	// Cursor is the Next of the page before.
	Cursor string
	Limit  int
}

// LetterPage is a run of dead letters, oldest first.
type LetterPage struct {
	DeadLetters []DeadLetter `json:"dead_letters"`
	// Next is empty at the end. A page may be short, or empty, before that.
	Next string `json:"next"`
}

// Replayed is the answer to a replay.
type Replayed struct {
	// Letters is how many will re-enter the queue as room allows.
	Letters    int      `json:"replayed"`
	Unreadable int      `json:"unreadable,omitempty"`
	Skipped    int      `json:"skipped,omitempty"`
	NotFound   []string `json:"not_found,omitempty"`
	// Detail says why some letters stay.
	Detail string `json:"detail,omitempty"`
}

// DeadLetters returns a page of a route's dead letters.
func (c *Client) DeadLetters(ctx context.Context, route string, q LetterQuery) (LetterPage, error) {
	query := url.Values{}
	if q.Reason != "" {
		query.Set("reason", string(q.Reason))
	}
	if q.Cursor != "" {
		query.Set("cursor", q.Cursor)
	}
	if q.Limit != 0 {
		query.Set("limit", strconv.Itoa(q.Limit))
	}
	return call[LetterPage](ctx, c, http.MethodGet, routePath(route, "dead-letters")+"?"+query.Encode(), nil)
}

// DeadLetter returns the dead letter of one job.
func (c *Client) DeadLetter(ctx context.Context, route, id string) (DeadLetter, error) {
	return call[DeadLetter](ctx, c, http.MethodGet, routePath(route, "dead-letters", id), nil)
}

// Replay has dead letters queued again, as room allows. The zero filter leaves out copies of
// refused jobs and jobs whose outcome is unknown.
func (c *Client) Replay(ctx context.Context, route string, filter LetterFilter) (Replayed, error) {
	return call[Replayed](ctx, c, http.MethodPost, routePath(route, "dead-letters", "replay"), filter)
}

// Purge deletes dead letters for good, and returns how many.
func (c *Client) Purge(ctx context.Context, route string, filter LetterFilter) (int, error) {
	// A POST, since a proxy may drop the body of a DELETE, and with it the filter.
	answer, err := call[struct{ Purged int }](ctx, c, http.MethodPost, routePath(route, "dead-letters", "purge"), filter)
	return answer.Purged, err
}
