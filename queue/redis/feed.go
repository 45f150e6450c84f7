package redis

import (
	"context"
	"fmt"

	"github.com/egressshaper/egress-shaper/queue"
)

// feed reads a route's stream. It holds no connection while it waits: the watcher rings its lease.
type feed struct {
	lease *lease
	after string
	// mark is the board's mark as last seen. A feed starts with none, so that it misses no wake
	// from before its first read.
	mark string
}

func (l *lease) Feed() queue.Feed { return &feed{lease: l, after: "0-0"} }

func (f *feed) Next(ctx context.Context, limit int) (queue.Batch, error) {
	l := f.lease
	for {
		// Whatever rang a bell before this read is seen by it.
		l.grown.clear()
		l.woken.clear()
		if !l.Held() {
			return queue.Batch{}, queue.ErrLeaseLost
		}
		before := f.after
		batch, err := f.read(ctx, limit)
		if ctx.Err() != nil && err != nil {
			return queue.Batch{}, ctx.Err()
		}
		if err != nil || batch.Woken || len(batch.Entries) > 0 {
			return batch, err
		}
		if f.after != before {
			continue // all were repeats
		}
		grown := l.grown
		if limit <= 0 {
			grown = nil
		}
		select {
		case <-grown:
		case <-l.woken:
		case <-l.ended:
		case <-ctx.Done():
			return queue.Batch{}, ctx.Err()
		}
	}
}

func (f *feed) read(ctx context.Context, limit int) (queue.Batch, error) {
	s := f.lease.store
	r, err := s.run(ctx, readScript, f.after, min(limit, readItems))
	if err != nil {
		return queue.Batch{}, err
	}
	raws := rawEntries(r.list(2))
	entries, err := s.adopt(ctx, s.decode(raws, r.list(3), r.time(0)), raws)
	if err != nil {
		return queue.Batch{}, err
	}
	if len(raws) > 0 {
		f.after = raws[len(raws)-1].position
	}
	woken := r.text(1) != f.mark
	f.mark = r.text(1)
	return queue.Batch{Entries: entries, Now: r.time(0), Woken: woken}, nil
}

// The verdicts of lua/adopt.lua.
const (
	adoptKept = iota
	adoptGone
	adoptConflict
)

// adopt has the store index the jobs that producers added themselves, and leaves out the repeats.
func (s *store) adopt(ctx context.Context, entries []queue.Entry, raws []rawEntry) ([]queue.Entry, error) {
	foreign := func(entry *queue.Entry) bool { return entry.Direct && entry.Fault == "" }
	var p plan
	for i := range entries {
		if job := &entries[i].Job; foreign(&entries[i]) {
			fingerprint, origin, given := job.Fingerprint(), originOf(job.ID), queue.Job{ID: job.ID}
			if origin != "" && job.ID == s.foreignID(raws[i]) {
				given.ID = ""
			}
			p = p.texts(raws[i].position, job.ID, origin, job.Key).fingerprint(fingerprint).twins(given.Twins(fingerprint))
		}
	}
	if p == nil {
		return entries, nil
	}
	verdicts, err := s.run(ctx, adoptScript, s.window(), []byte(p))
	if err != nil {
		return nil, err
	}
	kept := entries[:0]
	for i, entry := range entries {
		verdict := adoptKept
		if foreign(&entry) {
			verdict, verdicts = verdicts.number(0), verdicts[1:]
		}
		switch verdict {
		case adoptKept:
			kept = append(kept, entry)
		case adoptConflict:
			kept = append(kept, s.faulty(entry, raws[i], fmt.Sprintf("id: %q is that of a job with other content", entry.Job.ID)))
		}
	}
	return kept, nil
}
