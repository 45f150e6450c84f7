// Package dlq looks after a route's dead letters: it lists, purges, expires and replays them.
package dlq

import (
	"fmt"
	"slices"

	"github.com/egressshaper/egress-shaper/queue"
)

// MaxIDs is how many ids one Filter may name.
const MaxIDs = 1000

// Reasons lists every reason that a letter can have.
var Reasons = []queue.Reason{
	queue.Overflow, queue.Backpressure, queue.Rejected, queue.Exhausted, queue.Expired, queue.Invalid, queue.Unknown,
}

// Filter picks letters. The zero Filter picks them all, and one with both fields those that match both.
type Filter struct {
	Reason queue.Reason `json:"reason,omitempty"`
	// IDs, unless nil, are the only jobs to pick. An empty list is an error, lest it be taken for all.
	IDs []string `json:"ids,omitzero"`
}

// Validate returns a *queue.FieldError for a filter that cannot be meant.
func (f Filter) Validate() error {
	switch {
	case f.Reason != "" && !slices.Contains(Reasons, f.Reason):
		return &queue.FieldError{Field: "reason", Problem: fmt.Sprintf("%.40q is not one of %v", f.Reason, Reasons)}
	case f.IDs != nil && len(f.IDs) == 0:
		return &queue.FieldError{Field: "ids", Problem: "the list is empty; leave it out to mean every letter"}
	case len(f.IDs) > MaxIDs:
		return &queue.FieldError{Field: "ids", Problem: fmt.Sprintf("%d ids are more than the %d allowed at once", len(f.IDs), MaxIDs)}
	}
	return nil
}

// matcher returns the filter as a test that costs the same however many ids it names.
func (f Filter) matcher() func(*queue.Letter) bool {
	ids := make(map[string]bool, len(f.IDs))
	for _, id := range f.IDs {
		ids[id] = true
	}
	return func(l *queue.Letter) bool {
		return (f.Reason == "" || l.Reason == f.Reason) && (f.IDs == nil || ids[l.Job.ID])
	}
}

// wants reports whether a replay under this filter takes a letter that matches it. The producer of a
// refused job may have sent it again, and a job whose outcome is unknown may have arrived, so those
// are taken only when they are asked for by reason or id.
func (f Filter) wants(l *queue.Letter) bool {
	return f.Reason != "" || f.IDs != nil || l.Class != queue.Refused && l.Reason != queue.Unknown
}
