package dlq

import (
	"context"
	"fmt"
	"math"

	"github.com/egressshaper/egress-shaper/queue"
)

// MaxPage is the most letters in a Page, and DefaultPage is how many there are unless asked.
const (
	MaxPage     = 1000
	DefaultPage = 100
)

const (
	// maxPageBytes ends a page of large letters early.
	maxPageBytes = 16 << 20
	// maxSkipped ends a page early where few letters match, so that one call stays quick.
	maxSkipped = 100_000
	// scanSize is how many letters are read at a time.
	scanSize = 1000
)

// Page is a run of letters, oldest first.
type Page struct {
	Letters []queue.Letter `json:"dead_letters"`
	// Next is the cursor of the following page, or empty at the end. A page that is not the last
	// may hold fewer letters than were asked for, even none.
	Next string `json:"next"`
}

// List returns up to limit letters that match, after a cursor. The empty cursor is the start.
func List(ctx context.Context, store queue.Store, filter Filter, cursor string, limit int) (Page, error) {
	if err := filter.Validate(); err != nil {
		return Page{}, err
	}
	if limit < 0 || limit > MaxPage {
		return Page{}, &queue.FieldError{Field: "limit", Problem: fmt.Sprintf("is %d; it must be from 1 to %d", limit, MaxPage)}
	}
	if limit == 0 {
		limit = DefaultPage
	}
	var after queue.Position
	if cursor != "" {
		var err error
		if after, err = queue.ParsePosition(cursor); err != nil {
			return Page{}, &queue.FieldError{Field: "cursor", Problem: "is not the `next` of an earlier page"}
		}
	}
	page, matches := Page{Letters: []queue.Letter{}}, filter.matcher()
	for size, bytes, skipped := min(limit+1, scanSize), 0, 0; ; size = min(2*size, scanSize) {
		read, err := store.Letters(ctx, after, size)
		if err != nil || len(read.Letters) == 0 {
			return page, err
		}
		for i := range read.Letters {
			l := &read.Letters[i]
			match := matches(l)
			if skipped >= maxSkipped || match && (len(page.Letters) == limit || bytes >= maxPageBytes) {
				page.Next = after.String()
				return page, nil
			}
			if after = l.Position; !match {
				skipped++
				continue
			}
			page.Letters, bytes = append(page.Letters, *l), bytes+len(l.Job.Body)
			if l.Reply != nil {
				bytes += len(l.Reply.Body)
			}
		}
	}
}

// At returns the letter at a position, or queue.ErrNotFound.
func At(ctx context.Context, store queue.Store, position queue.Position) (queue.Letter, error) {
	read, err := store.Letters(ctx, before(position), 1)
	if err != nil {
		return queue.Letter{}, err
	}
	if len(read.Letters) == 0 || read.Letters[0].Position != position {
		return queue.Letter{}, queue.ErrNotFound
	}
	return read.Letters[0], nil
}

func before(p queue.Position) queue.Position {
	if p.Minor > 0 {
		return queue.Position{Major: p.Major, Minor: p.Minor - 1}
	}
	return queue.Position{Major: p.Major - 1, Minor: math.MaxUint64}
}

// Show returns the newest letter of a job, or queue.ErrNotFound.
func Show(ctx context.Context, store queue.Store, bounds queue.Bounds, id string) (queue.Letter, error) {
	found, err := store.Lookup(ctx, id)
	if err != nil {
		return queue.Letter{}, err
	}
	if found.State == queue.DeadLettered {
		return At(ctx, store, found.Position)
	}
	// The id has been used again since, so the store's index no longer leads to its letter.
	var newest queue.Letter
	_, err = scan(ctx, store, bounds, Filter{IDs: []string{id}}, func(letters []queue.Letter) error {
		newest = letters[len(letters)-1]
		return nil
	})
	if err == nil && newest.Position.IsZero() {
		err = queue.ErrNotFound
	}
	return newest, err
}

// Purge deletes the letters that match, and returns how many it deleted, also after an error.
func Purge(ctx context.Context, store queue.Store, bounds queue.Bounds, filter Filter) (purged int, err error) {
	_, err = scan(ctx, store, bounds, filter, func(letters []queue.Letter) error {
		positions := make([]queue.Position, len(letters))
		for i := range letters {
			positions[i] = letters[i].Position
		}
		n, err := store.RemoveLetters(ctx, positions)
		purged += n
		return err
	})
	return purged, err
}

// scan visits the letters that match, in runs that are not empty. It reads no more letters than
// there were at its start, so that it ends while new ones pour in, and returns that first State.
func scan(ctx context.Context, store queue.Store, bounds queue.Bounds, filter Filter, visit func([]queue.Letter) error) (queue.State, error) {
	if err := filter.Validate(); err != nil {
		return queue.State{}, err
	}
	state, err := store.State(ctx, bounds)
	if err != nil {
		return state, err
	}
	var after queue.Position
	matches := filter.matcher()
	for left := Count(&state); left > 0; {
		read, err := store.Letters(ctx, after, min(left, scanSize))
		if err != nil || len(read.Letters) == 0 {
			return state, err
		}
		after, left = read.Letters[len(read.Letters)-1].Position, left-len(read.Letters)
		var run []queue.Letter
		for i := range read.Letters {
			if matches(&read.Letters[i]) {
				run = append(run, read.Letters[i])
			}
		}
		if len(run) > 0 {
			if err := visit(run); err != nil {
				return state, err
			}
		}
	}
	return state, nil
}

// Count returns the number of letters of every class.
func Count(state *queue.State) (letters int) {
	for _, n := range state.Letters {
		letters += n
	}
	return letters
}
