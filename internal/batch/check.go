package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/internal/rows"
	"github.com/egressshaper/egress-shaper/queue"
)

// shownFaults is how many bad rows, or failed ones, are listed.
const shownFaults = 10

// task is a row on its way. It leaves the job out, since thousands are held at once.
type task struct {
	row, line   int
	id          string
	fingerprint uint64
	// was is what an earlier run left.
	was state
	// charge is what it has taken of the window.
	charge int64
}

// read returns the next row, once the destination has passed it and the ledger has been compared with it.
func (s *session) read(last int) (task, queue.Job, error) {
	row, err := s.input.next()
	if errors.Is(err, io.EOF) && last < s.ledger.lastSent {
		err = changed(fmt.Sprintf("it ends before row %d, which was sent", s.ledger.lastSent))
	}
	if err != nil {
		return task{}, row.Job, err
	}
	t := task{row: row.Number, line: row.Line, id: row.Job.ID, fingerprint: fingerprint(&row.Job)}
	was, before, err := s.ledger.get(t.row)
	switch {
	case err != nil:
		return t, row.Job, err
	case was == failed && s.RetryFailed:
		was = unsent
	case (was == sent || was == repeated) && before != t.fingerprint:
		return t, row.Job, changed(fmt.Sprintf("line %d is not the row that was sent from there", t.line))
	}
	if t.was = was; !was.finished() {
		if err := s.admit(&row.Job); err != nil {
			return t, row.Job, &rows.Fault{Line: t.line, Err: err}
		}
	}
	return t, row.Job, nil
}

func changed(how string) error {
	return fmt.Errorf("it has changed since this batch began: %s.\n"+
		"To carry on, put the sent rows back as they were. To send every row of it as a new batch, add --again", how)
}

// check reads a whole file before any of it is sent. With a visitor, which is shown the rows that
// are still to be sent, it reads a stream too.
func (s *session) check(ctx context.Context, visit func(task, *queue.Job)) (err error) {
	if s.input.file == nil && visit == nil {
		return nil
	}
	slow := time.AfterFunc(2*time.Second, func() { s.Audience.Note("checking every row of " + s.input.name) })
	defer slow.Stop()
	var ids idIndex
	defer ids.close()
	var bad faults
	var earlier Tally
	total := 0
	for ; err == nil; total++ {
		t, job, readErr := s.read(total)
		fault, isFault := errors.AsType[*rows.Fault](readErr)
		switch err = ctx.Err(); {
		case isFault:
			bad.add(fault)
		case readErr != nil:
			err = readErr
		case t.id != "":
			err = errors.Join(err, ids.add(t))
		}
		if earlier.add(t.was); readErr == nil && visit != nil && !t.was.finished() {
			visit(t, new(job))
		}
	}
	if errors.Is(err, io.EOF) {
		err = ids.eachRepeat(func(row, line, firstLine int, same bool) {
			if same {
				s.repeats.add(row)
			} else {
				bad.add(&rows.Fault{Line: line, Err: fmt.Errorf("has the id of line %d, with other content", firstLine)})
			}
		})
	}
	if err = errors.Join(bad.err(), err); err == nil && s.input.file != nil {
		err = s.input.rewind()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.input.name, err)
	}
	// The ledger may also count failed rows that the file no longer has.
	s.summary = Summary{Total: total - 1, Tally: earlier, Earlier: earlier.Done()}
	return nil
}

// faults counts bad rows, and keeps the earliest.
type faults struct {
	count int
	first []*rows.Fault
}

func (f *faults) add(fault *rows.Fault) {
	at, _ := slices.BinarySearchFunc(f.first, fault, func(a, b *rows.Fault) int { return a.Line - b.Line })
	f.count, f.first = f.count+1, slices.Insert(f.first, at, fault)
	f.first = f.first[:min(len(f.first), shownFaults)]
}

func (f *faults) err() error {
	switch f.count {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%w (nothing was sent)", f.first[0])
	}
	lines := []string{fmt.Sprintf("%d rows are bad, so nothing was sent:", f.count)}
	for _, fault := range f.first {
		lines = append(lines, "  "+fault.Error())
	}
	if more := f.count - len(f.first); more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	return errors.New(strings.Join(lines, "\n"))
}
