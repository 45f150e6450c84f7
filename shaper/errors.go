package shaper

import (
	"errors"
	"fmt"

	"github.com/egressshaper/egress-shaper/queue"
)

// Errors that callers tell apart, with errors.Is. Bad input is a *queue.FieldError.
var (
	// ErrNotFound means that no job or dead letter with that id is remembered.
	ErrNotFound = queue.ErrNotFound
	// ErrUnavailable means that the store is away. The error also wraps the cause.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrStoreFull means that the store is out of disk or memory. Draining goes on.
	ErrStoreFull = queue.ErrNoSpace
	// ErrNoOwner means that no node drains the route now, so a call cannot be served.
	ErrNoOwner = errors.New("no node drains this route now")
)

// NotOwnerError means that another node owns the route, and that the call belongs there.
type NotOwnerError struct {
	// Owner.URL is empty if that node advertises no address.
	Owner queue.Owner
}

func (e *NotOwnerError) Error() string {
	return fmt.Sprintf("node %s owns this route", e.Owner.Node)
}

// storeError sorts what a store returned into the errors above.
func storeError(err error) error {
	var field *queue.FieldError
	if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrStoreFull) || errors.Is(err, ErrUnavailable) || errors.As(err, &field) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
