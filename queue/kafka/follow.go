package kafka

import (
	"cmp"
	"errors"
	"fmt"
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
	from := broker.Cursor{Partition: r.journal, Offset: r.state.Next}
	if r.last.next > 0 {
		from.Offset = r.last.next - 1
	}
	run, err := r.client.Read(r.ctx, from, fetchBytes)
	if errors.Is(err, broker.ErrOutOfRange) {
		return r.load(r.ctx)
	} else if err != nil {
		return err
	}
	switch records, _ := run.Records(); {
	case r.last.next == 0:
	case len(records) == 0: // a new leader takes a moment to learn how far its log is committed
		if end, err := r.client.End(r.ctx, r.journal); err != nil || end >= r.last.next {
			return cmp.Or(err, errBehind)
		}
		return r.load(r.ctx)
	case landmarkOf(records[0]) != r.last:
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
