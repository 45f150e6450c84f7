package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

const (
	fetchBytes = 1 << 20
	// pollTime is how long a broker holds a fetch when there is nothing new.
	pollTime = 3 * time.Second
	// restTime is the pause after a failure.
	restTime = 250 * time.Millisecond
)

// landmark identifies the last frame that was folded. Finding it again shows that the journal is
// still the one that the state came from. The zero value is no frame.
type landmark struct {
	next int64
	sum  uint64
}

func landmarkOf(record broker.Record) landmark {
	return landmark{record.Offset + 1, xxhash.Sum64(record.Value[:min(64, len(record.Value))])}
}

// follow folds the journal into the state until the replica stops. It alone changes the state,
// so it reads it without the lock.
func (r *replica) follow() {
	for r.ctx.Err() == nil {
		run, err := r.client.Poll(r.ctx, broker.Cursor{Partition: r.journal, Offset: r.state.Next}, fetchBytes, pollTime)
		if err == nil {
			err = r.fold(&run)
		}
		if err == nil {
			continue
		}
		for err = r.resume(); err != nil && r.ctx.Err() == nil; err = r.resume() {
			r.setFailure(err)
			r.mend(r.ctx, err)
			broker.Pause(r.ctx, restTime)
		}
		r.setFailure(nil)
	}
}

func (r *replica) setFailure(err error) {
	r.mu.Lock()
	r.failure = err
	r.mu.Unlock()
	if err != nil {
		r.writer.abort(err)
		r.folded.fire()
		r.leaseChanged.fire()
	}
}

// resume takes up the journal after a break. Meanwhile it may have been trimmed past this node,
// rolled back, or deleted and made anew; the state is then loaded afresh.
func (r *replica) resume() error {
	if r.last.next == 0 {
		return r.load(r.ctx)
	}
	run, err := r.client.Read(r.ctx, broker.Cursor{Partition: r.journal, Offset: r.last.next - 1}, fetchBytes)
	if err != nil && !errors.Is(err, broker.ErrOutOfRange) {
		return err
	}
	records, _ := run.Records()
	if err == nil && len(records) == 0 { // a new leader takes a moment to learn how far its log is committed
		if end, err := r.client.End(r.ctx, r.journal); err != nil || end >= r.last.next {
			return cmp.Or(err, errBehind)
		}
	}
	if len(records) == 0 || landmarkOf(records[0]) != r.last {
		return r.load(r.ctx)
	}
	run.From.Offset = r.state.Next
	return r.fold(&run)
}

// fold applies a run of frames, and answers the callers that wait for them.
func (r *replica) fold(run *broker.Run) error {
	records, next := run.Records()
	if next == r.state.Next {
		return nil
	}
	defer r.folded.fire()
	for _, record := range records {
		if r.leases.Load() > 0 {
			r.backend.frames.keep(r.generation, record)
		}
		r.mu.Lock()
		before, now := r.state.Lease, time.Now()
		stamp, results, err := foldRecord(r.state, r.journal, record)
		if r.state.Lease.Changed != before.Changed {
			r.leaseSeen = now
		}
		r.mu.Unlock()
		if err != nil {
			return err
		}
		r.last = landmarkOf(record)
		if r.state.Lease != before {
			r.leaseChanged.fire()
		}
		own := r.writer.claim(stamp)
		if results == nil {
			fail(own.requests, fmt.Errorf("kafka: topic %s needs message.timestamp.type=LogAppendTime", r.journal.Topic))
			continue
		}
		r.clock.observe(time.UnixMilli(record.Appended), own.at, now)
		for i, q := range own.requests {
			q.answer <- answer{result: results[i]}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state.Next = next
	return nil
}

func foldRecord(s *journal.State, p broker.Partition, record broker.Record) (stamp journal.Stamp, results []journal.Result, err error) {
	if err = record.Damage; err == nil {
		stamp, results, err = s.Fold(record.Offset, record.Appended, record.Value)
	}
	if err != nil {
		err = fmt.Errorf("kafka: topic %s, offset %d: %w", p.Topic, record.Offset, err)
	}
	return stamp, results, err
}

// load builds the state from the newest snapshot and the journal after it.
func (r *replica) load(ctx context.Context) error {
	state, last, err := r.rebuild(ctx)
	for attempt := 1; attempt < 3 && errors.Is(err, broker.ErrOutOfRange); attempt++ {
		state, last, err = r.rebuild(ctx) // a newer snapshot was taken meanwhile
	}
	if errors.Is(err, broker.ErrOutOfRange) {
		return fmt.Errorf("kafka: topic %s has lost records that the route needs; restore it, or delete it to start empty: %w", r.journal.Topic, err)
	} else if err != nil {
		return err
	}
	r.mu.Lock()
	old := r.state
	r.state, r.last, r.generation, r.leaseSeen = state, last, rand.Uint64(), time.Now()
	if old != nil && old.Birth != 0 && (old.Birth != state.Birth || state.Snapshot.Next < old.Next) {
		r.lostHistory = r.leaseSeen
		r.log.Error("the journal has lost records, and jobs may have gone with them",
			"topic", r.journal.Topic, "depth_before", old.Depth(), "depth", state.Depth())
	}
	r.mu.Unlock()
	r.writer.abort(errBehind)
	r.folded.fire()
	r.leaseChanged.fire()
	return nil
}

func (r *replica) rebuild(ctx context.Context) (state *journal.State, last landmark, err error) {
	if state, err = r.readSnapshot(ctx); err != nil {
		return nil, last, err
	}
	state.Next, err = r.client.Scan(ctx, broker.Cursor{Partition: r.journal, Offset: state.Next}, func(record broker.Record) error {
		last = landmarkOf(record)
		_, _, err := foldRecord(state, r.journal, record)
		return err
	})
	return state, last, err
}
