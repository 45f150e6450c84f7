package dlq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	orderPrefix  = "replay/"
	orderVersion = 1
	// maxOrders and maxOrderBytes keep the board small, as every node reads all of it.
	maxOrders     = 100
	maxOrderBytes = 512 << 10
)

// Replayed is the answer to a replay.
type Replayed struct {
	// Letters is how many will re-enter the queue, as room allows.
	Letters int `json:"replayed"`
	// Unreadable counts the matching letters that stay because they hold no job that the route can send.
	Unreadable int `json:"unreadable,omitempty"`
	// Skipped counts the letters that stay because only a replay by reason or id takes them.
	Skipped int `json:"skipped,omitempty"`
	// NotFound lists the ids asked for that have no matching letter.
	NotFound []string `json:"not_found,omitempty"`
	// Detail says in words why some letters stay.
	Detail string `json:"detail,omitempty"`
}

// order is a replay that waits on the board for the route's owner. It never changes: replayed
// letters are removed as they are queued, so a successor only reads past those that were skipped.
type order struct {
	Version int `json:"v"`
	Filter
	// The letters to take lie after After, and up to Until. One that fails again lands beyond Until.
	After queue.Position `json:"after"`
	Until queue.Position `json:"until"`

	name string
	size int
}

// orders returns the replays on the board, oldest first. One of a newer version is left to a newer owner.
func orders(state *queue.State) []order {
	var found []order
	for _, note := range state.Board {
		if strings.HasPrefix(note.Name, orderPrefix) {
			o := order{name: note.Name, size: len(note.Value)}
			if json.Unmarshal(note.Value, &o) == nil && o.Version == orderVersion {
				found = append(found, o)
			}
		}
	}
	slices.SortFunc(found, func(a, b order) int { return strings.Compare(a.name, b.name) })
	return found
}

// Pending returns how many replays have letters left to queue.
func Pending(state *queue.State) int { return len(orders(state)) }

// Replay orders the letters that match back into the queue. The order is durable when it returns,
// and the route's owner carries it out, now or when there is one.
func Replay(ctx context.Context, store queue.Store, config *route.Config, filter Filter) (Replayed, error) {
	var answer Replayed
	var unfit error
	next, checker, found := order{Version: orderVersion, Filter: filter}, config.Checker(), map[string]bool{}
	state, err := scan(ctx, store, config.Bounds(), filter, func(letters []queue.Letter) error {
		for i := range letters {
			l := &letters[i]
			if filter.IDs != nil {
				found[l.Job.ID] = true
			}
			if !filter.wants(l) {
				answer.Skipped++
			} else if err := sendable(l, checker); err != nil {
				answer.Unreadable, unfit = answer.Unreadable+1, fmt.Errorf("%s: %w", l.Job.ID, err)
			} else {
				if answer.Letters++; answer.Letters == 1 {
					next.After = before(l.Position)
				}
				next.Until = l.Position
			}
		}
		return nil
	})
	if err == nil && answer.Letters > 0 {
		err = post(ctx, store, &next, orders(&state))
	}
	if err != nil {
		return Replayed{}, err
	}
	answer.NotFound = slices.DeleteFunc(slices.Clone(filter.IDs), func(id string) bool { return found[id] })
	answer.explain(unfit)
	return answer, nil
}

func (r *Replayed) explain(unfit error) {
	var why []string
	if r.Unreadable > 0 {
		why = append(why, fmt.Sprintf("%d cannot be replayed (%v)", r.Unreadable, unfit))
	}
	if r.Skipped > 0 {
		why = append(why, fmt.Sprintf("%d were refused or have an unknown outcome, and are replayed only by reason or id", r.Skipped))
	}
	if len(r.NotFound) > 0 {
		why = append(why, fmt.Sprintf("%d of the ids have no such letter", len(r.NotFound)))
	}
	r.Detail = strings.Join(why, "; ")
}

// post puts an order on the board, in the place of any earlier one with the same filter.
func post(ctx context.Context, store queue.Store, next *order, pending []order) error {
	value, err := json.Marshal(next)
	if err != nil {
		return fmt.Errorf("encode the replay: %w", err)
	}
	notes := []queue.Note{{Name: orderPrefix + queue.NewID(), Value: value}}
	count, size := 0, len(value)
	for _, o := range pending {
		if o.Reason == next.Reason && slices.Equal(o.IDs, next.IDs) {
			notes = append(notes, queue.Note{Name: o.name})
		} else {
			count, size = count+1, size+o.size
		}
	}
	if count >= maxOrders || count > 0 && size > maxOrderBytes {
		return &queue.FieldError{Field: "ids", Problem: fmt.Sprintf("%d earlier replays still wait for room in the queue; let them finish first", count)}
	}
	return store.Post(ctx, notes, true)
}

// sendable says why a letter cannot be queued. A replayed job counts as admitted, so nothing checks it later.
func sendable(l *queue.Letter, checker *route.Checker) error {
	if l.Unreadable {
		return errors.New("it holds a record that is not a job")
	}
	if err := l.Job.Validate(); err != nil {
		return err
	}
	return checker.CheckStored(&l.Job)
}
