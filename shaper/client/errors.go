package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// Reason is why the shaper refused something. Test an error for one with errors.Is.
type Reason string

// The reasons.
const (
	ErrInvalid          Reason = "invalid"
	ErrUnauthorized     Reason = "unauthorized"
	ErrForbidden        Reason = "forbidden"
	ErrNotFound         Reason = "not_found"
	ErrUnknownRoute     Reason = "unknown_route"
	ErrMethodNotAllowed Reason = "method_not_allowed"
	ErrSlowRequest      Reason = "slow_request"
	ErrFinished         Reason = "finished" // too late to cancel
	ErrTooLarge         Reason = "too_large"
	ErrEncoding         Reason = "unsupported_encoding"
	ErrConflict         Reason = "conflict" // a known id with other content
	ErrOverflow         Reason = "overflow"
	ErrIngressLimit     Reason = "ingress_limit"
	ErrBackpressure     Reason = "backpressure"
	ErrUnavailable      Reason = "unavailable" // the store is away
	ErrStoreFull        Reason = "store_full"
	ErrBusy             Reason = "busy" // the node holds too many large bodies
	ErrInternal         Reason = "internal"

	// These are for proxied calls. Only after ErrPartnerFailed and ErrOwnerLost can the partner
	// have had a request that it did not throttle.
	ErrWaitTooLong        Reason = "wait_too_long"
	ErrTooManyWaiting     Reason = "too_many_waiting"
	ErrNoOwner            Reason = "no_owner"
	ErrNotOwner           Reason = "not_owner"
	ErrPartnerUnreachable Reason = "partner_unreachable"
	ErrPartnerFailed      Reason = "partner_failed"
	ErrOwnerLost          Reason = "owner_lost"
)

func (r Reason) Error() string { return string(r) }

// Errors that do not come from the shaper.
var (
	// ErrUnreachable means that no answer came. A job may have been accepted all the same, and
	// is safe to submit again under its id.
	ErrUnreachable = errors.New("cannot reach the shaper")
	// ErrClosed means that a Producer was closed before the job had an answer.
	ErrClosed = errors.New("the producer is closed")
)

// Error is a refusal: an RFC 9457 problem document.
type Error struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Reason is empty where something other than a shaper answered.
	Reason Reason `json:"reason"`
	// Field is the field, header or parameter at fault, if one is.
	Field string `json:"field,omitempty"`
	// ID and State are those of the job in question.
	ID    string `json:"id,omitempty"`
	State State  `json:"state,omitempty"`
	// RetryAfter is in seconds.
	RetryAfter int `json:"retry_after,omitempty"`
	// Lettered means that a copy of the job is among the dead letters.
	Lettered bool `json:"dead_letter,omitempty"`
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s (%d %s)", e.Detail, e.Status, cmp.Or(string(e.Reason), e.Title))
}

// Is reports whether target is the error's Reason.
func (e *Error) Is(target error) bool { return target == e.Reason }

func readError(response *http.Response) *Error {
	var e Error
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&e) != nil || e.Reason == "" {
		e = Error{Reason: Reason(response.Header.Get(HeaderError)), Detail: "the answer is not a shaper's problem document"}
	}
	e.Status, e.Title = response.StatusCode, http.StatusText(response.StatusCode)
	return &e
}

// away reports whether an error means that the shaper or its store is away for now.
func away(err error) bool {
	var e *Error
	return errors.Is(err, ErrUnreachable) || errors.As(err, &e) &&
		(e.Status >= 500 || e.Status == http.StatusRequestTimeout || e.Status == http.StatusTooManyRequests)
}
