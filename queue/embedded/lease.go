package embedded

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/egressshaper/egress-shaper/queue"
)

// tenure lets one lease at a time drain a route. The file's lock keeps other processes out, so a
// lease needs no renewing.
type tenure struct {
	// taken holds a token while there is a lease.
	taken   chan struct{}
	current atomic.Pointer[lease]
}

func (t *tenure) owner() *queue.Owner {
	if l := t.current.Load(); l != nil {
		return new(l.owner)
	}
	return nil
}

// signal tells the lease's feed what a commit brought.
func (t *tenure) signal(appended, woke bool) {
	l := t.current.Load()
	if l != nil && appended {
		nudge(l.appended)
	}
	if l != nil && woke {
		nudge(l.woke)
	}
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (t *tenure) end() {
	if l := t.current.Load(); l != nil {
		l.end()
	}
}

type lease struct {
	route          *route
	owner          queue.Owner
	done           chan struct{}
	appended, woke chan struct{}
}

func (r *route) Acquire(ctx context.Context, owner queue.Owner) (queue.Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case r.tenure.taken <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-r.backend.closing:
		return nil, errClosed
	}
	l := &lease{route: r, owner: owner, done: make(chan struct{}), appended: make(chan struct{}, 1), woke: make(chan struct{}, 1)}
	r.tenure.current.Store(l)
	select {
	case <-r.backend.closing: // Close may have ended the leases already
		l.end()
		return nil, errClosed
	default:
		return l, nil
	}
}

func (l *lease) end() {
	if t := &l.route.tenure; t.current.CompareAndSwap(l, nil) {
		close(l.done)
		<-t.taken
	}
}

func (l *lease) Held() bool { return l.route.tenure.current.Load() == l }

func (l *lease) Done() <-chan struct{} { return l.done }

func (l *lease) Release(context.Context) error {
	l.end()
	return nil
}

func (l *lease) Checkpoint(ctx context.Context) (notes []queue.Note, now time.Time, err error) {
	err = l.route.view(ctx, func(root *bolt.Bucket) {
		now = time.Now()
		notes = readNotes(root.Bucket(checkpointBucket), now)
	})
	return notes, now, err
}

func (l *lease) Save(ctx context.Context, notes []queue.Note) error {
	sorted := sortedNotes(notes)
	// A large checkpoint takes several commits, so that it does not hold up those of other routes.
	size := func(i int) int { return len(sorted[i].Value) }
	err := l.route.submitEach(ctx, controlLane, len(sorted), size, func(e *edit, i int) error {
		if !l.Held() {
			return nil
		}
		return e.writeNotes(checkpointBucket, sorted[i:i+1])
	})
	if !l.Held() {
		return queue.ErrLeaseLost
	}
	return err
}

func (l *lease) Feed() queue.Feed { return &feed{lease: l} }

type feed struct {
	lease *lease
	// after is the number of the last job given.
	after uint64
}

func (f *feed) Next(ctx context.Context, limit int) (queue.Batch, error) {
	l, woken := f.lease, false
	appended := l.appended
	if limit <= 0 {
		appended = nil
	}
	for l.Held() {
		batch, err := l.route.readJobs(ctx, func(j *jobReader) []queue.Entry { return f.read(j, limit) })
		if err != nil && woken {
			nudge(l.woke) // for the next call
		}
		if err != nil {
			return queue.Batch{}, err
		}
		select {
		case <-l.woke:
			woken = true
		default:
		}
		if batch.Woken = woken; woken || len(batch.Entries) > 0 {
			return batch, nil
		}
		select {
		case <-l.woke:
			woken = true
		case <-appended:
		case <-l.done:
		case <-ctx.Done():
			return queue.Batch{}, ctx.Err()
		}
	}
	return queue.Batch{}, queue.ErrLeaseLost
}

func (f *feed) read(j *jobReader, limit int) (entries []queue.Entry) {
	// The records are gathered first, so that the entries, which are large, are allocated once.
	type found struct {
		seq   uint64
		value []byte
	}
	var records []found
	size := 0
	for seq, value := range j.jobs.after(f.after) {
		if len(records) >= limit || size >= readBytes {
			break
		}
		records, size = append(records, found{seq, value}), size+len(value)
	}
	entries = slices.Grow(entries, len(records))
	for _, r := range records {
		entries, f.after = append(entries, j.entry(r.seq, r.value)), r.seq
	}
	return entries
}
