package embedded

import (
	"context"
	"fmt"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/egressshaper/egress-shaper/queue"
)

// A lane holds one kind of waiting change. Each commit takes a bounded load from every lane, so
// that a flood of jobs delays neither the checkpoint, on which sending waits, nor outcomes.
type lane int

const (
	controlLane lane = iota
	settleLane
	intakeLane
	laneCount
)

const (
	// commitLoad is the load that one commit takes from a lane. A record's load is its size plus
	// recordLoad, for the work that does not depend on size.
	commitLoad = 4 << 20
	recordLoad = 512
)

// change is work for the writer. When a commit fails, apply may be called again.
type change struct {
	lane  lane
	load  int
	apply func(*txn) error
	done  chan error
}

// txn is the writer's transaction.
type txn struct {
	*bolt.Tx
	file *file
	now  time.Time
	// dirty means that there is something to commit.
	dirty bool
	edits map[*route]*edit

	measured      bool
	room, reserve int64
}

// submit has the writer run apply, and returns once what it did is durable. A change that the
// writer has taken is seen through even if ctx ends, so that the caller learns what became of it.
func (b *backend) submit(ctx context.Context, l lane, load int, apply func(*txn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := &change{lane: l, load: load + recordLoad, apply: apply, done: make(chan error, 1)}
	select {
	case b.lanes[l] <- c:
		return <-c.done
	case <-ctx.Done():
		return ctx.Err()
	case <-b.closing:
		return errClosed
	}
}

// submitEach applies the items of a batch in order, over as many commits as their sizes call for.
// An intake batch is refused whole where there is no room for it.
func (r *route) submitEach(ctx context.Context, l lane, n int, size func(i int) int, apply func(e *edit, i int) error) error {
	var total int64
	for i := range n {
		total += int64(size(i))
	}
	admitted := l != intakeLane
	defer func() {
		if admitted && l == intakeLane {
			r.backend.space.promised.Add(-total)
		}
	}()
	for start, end := 0, 0; start < n; start = end {
		load := 0
		for ; end < n && load < commitLoad; end++ {
			load += size(end) + recordLoad
		}
		err := r.backend.submit(ctx, l, load, func(t *txn) error {
			if admitted = admitted || r.backend.space.admit(t, total); !admitted {
				return nil
			}
			e := t.edit(r)
			for i := start; i < end; i++ {
				if err := apply(e, i); err != nil {
					return err
				}
			}
			return nil
		})
		switch {
		case err == nil && !admitted, err != nil && l == intakeLane && isDiskFull(err):
			return fmt.Errorf("%w: its disk has no room for new jobs", queue.ErrNoSpace)
		case err != nil:
			return err
		}
		ctx = context.WithoutCancel(ctx) // a batch that has begun is seen through too
	}
	return nil
}

func (b *backend) write() {
	defer close(b.stopped)
	defer b.sweep.stop()
	for {
		var first *change
		select {
		case first = <-b.lanes[controlLane]:
		case first = <-b.lanes[settleLane]:
		case first = <-b.lanes[intakeLane]:
		case <-b.sweep.rings():
			b.sweep.stop()
			first = &change{apply: b.sweepRoutes, done: make(chan error, 1)}
		case <-b.closing:
			return
		}
		b.run(b.gather(first))
	}
}

// gather adds to a change those that are waiting.
func (b *backend) gather(first *change) []*change {
	changes := []*change{first}
	var loads [laneCount]int
	loads[first.lane] = first.load
	for l, waiting := range b.lanes {
		for more := true; more && loads[l] < commitLoad; {
			select {
			case c := <-waiting:
				changes, loads[l] = append(changes, c), loads[l]+c.load
			default:
				more = false
			}
		}
	}
	return changes
}

// run commits changes together. If that fails, each lane is tried alone: jobs for which the disk
// has no room must not take with them the outcomes that would make some.
func (b *backend) run(changes []*change) {
	err := b.commit(changes)
	if err != nil {
		inFirstLane := func(c *change) bool { return c.lane == changes[0].lane }
		if others := slices.DeleteFunc(slices.Clone(changes), inFirstLane); len(others) > 0 {
			b.run(slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return !inFirstLane(c) }))
			b.run(others)
			return
		}
		if isDiskFull(err) {
			b.space.failed = time.Now()
		}
		err = fmt.Errorf("embedded store: %w", err)
	}
	for _, c := range changes {
		c.done <- err
	}
}

func (b *backend) commit(changes []*change) error {
	t := &txn{file: b.file, now: time.Now(), edits: map[*route]*edit{}}
	err := guard(func() (err error) {
		if t.Tx, err = b.file.db.Begin(true); err != nil {
			return err
		}
		defer func() { _ = t.Rollback() }() // it does nothing after a commit
		for _, c := range changes {
			if err := c.apply(t); err != nil {
				return err
			}
		}
		for _, e := range t.edits {
			if err := e.finish(); err != nil {
				return err
			}
		}
		if !t.dirty {
			return nil
		}
		b.file.touched(t.Tx, 4*faultSize)
		return b.file.commit(t.Tx)
	})
	for r, e := range t.edits {
		if err != nil {
			r.tally = nil // it is ahead of the file, and is read again at its next use
			continue
		}
		r.tenure.signal(e.appended, e.woke)
		b.sweep.ringBy(r.sweepDue())
	}
	return err
}
