package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"golang.org/x/sync/semaphore"

	"github.com/egressshaper/egress-shaper/queue"
)

// window bounds the rows that have been read and are not finished, by number and by size.
type window struct {
	*semaphore.Weighted
	rows, bytes int64
}

func newWindow(rows, bytes int64) window { return window{semaphore.NewWeighted(bytes), rows, bytes} }

func (w window) charge(job *queue.Job) int64 {
	size := len(job.Body) + len(job.Path)
	for _, h := range job.Headers {
		size += len(h.Name) + len(h.Value)
	}
	return min(max(int64(size), w.bytes/w.rows), w.bytes)
}

// finish records outcomes, and makes room for as many rows.
func (s *session) finish(w window, outcomes ...outcome) error {
	err := s.record(outcomes...)
	for _, o := range outcomes {
		w.Release(o.charge)
	}
	return err
}

// feed hands over each unfinished row as the window has room, and waits until all are finished.
// Where the input turns out bad, the rows before that are still seen through.
func (s *session) feed(ctx context.Context, w window, hand func(task, *queue.Job) error) error {
	defer context.AfterFunc(ctx, s.input.interrupt)()
	for last := 0; ctx.Err() == nil; last++ {
		t, job, err := s.read(last)
		if err != nil {
			return s.drain(ctx, w, last, err)
		}
		if t.was.finished() {
			continue
		}
		if s.repeats.has(t.row) {
			err = s.record(t.duplicate())
		} else {
			s.identify(&t, &job)
			t.charge = w.charge(&job)
			if err = w.Acquire(ctx, t.charge); err == nil {
				err = hand(t, &job)
			}
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// identify gives an id to a row that has none. It is the same at every run of the batch, unless
// the row has been edited: a partner refuses a known Idempotency-Key with other content.
func (s *session) identify(t *task, job *queue.Job) {
	if job.ID == "" {
		job.ID = s.name() + "-" + strconv.Itoa(t.row) + "-" + strconv.FormatUint(t.fingerprint&0xffffff, 36)
	}
	t.id = job.ID
}

func (s *session) drain(ctx context.Context, w window, total int, ending error) error {
	if errors.Is(ending, io.EOF) {
		s.mu.Lock()
		s.summary.Total, ending = total, nil
		s.mu.Unlock()
	} else if ctx.Err() == nil {
		ending = fmt.Errorf("%s: %w", s.input.name, ending)
		s.Audience.Note(fmt.Sprintf("%s cannot be read beyond row %d; finishing the rows up to there", s.input.name, total))
	}
	if ctx.Err() != nil || w.Acquire(ctx, w.bytes) != nil {
		return context.Cause(ctx)
	}
	return ending
}
