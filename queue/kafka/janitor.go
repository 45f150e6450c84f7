package kafka

import (
	"context"
	"errors"
	"time"
	"unique"

	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

const (
	janitorEvery      = 2 * time.Second
	tombstonesAtATime = 2000
)

// janitor keeps what a route stores, and what a starting node reads, in step with its backlog.
type janitor struct {
	*replica
	jobs    *inbox
	sourced bool
	// spare has the offset before which each partition was found to be spare in the last round.
	// Deleting a round late lets nodes that are a little behind finish reading.
	spare, trimmed map[broker.Partition]int64
	// Both are of this generation of the journal, and this edition of the jobs topic.
	generation uint64
	edition    string
}

// run does one round. A step that fails does not hold up the others.
func (j *janitor) run(ctx context.Context) error {
	if !broker.Pause(ctx, janitorEvery) {
		return nil
	}
	var due, behind bool
	j.view(func(s *journal.State) { due, behind = s.SnapshotDue(), s.Behind > 0 })
	var failures []error
	if behind && !j.sourced { // the route had a source topic once
		_, err := j.write(ctx, bulk, journal.Behind(0))
		failures = append(failures, err)
	}
	if due {
		failures = append(failures, j.writeSnapshot(ctx))
	}
	return errors.Join(append(failures, j.moveStragglers(ctx), j.trim(ctx), j.buryLetters(ctx))...)
}

// moveStragglers writes old jobs again, so that they do not hold the finished ones after them in place.
func (j *janitor) moveStragglers(ctx context.Context) error {
	var refs []journal.Ref
	j.view(func(s *journal.State) { refs = s.Stragglers() })
	for len(refs) > 0 {
		n := fitting(refs, fetchBytes, func(ref journal.Ref) int { return ref.Size })
		entries, err := j.entries(ctx, refs[:n])
		if err != nil {
			return err
		}
		if _, err := j.write(ctx, bulk, journal.Move(entries)...); err != nil {
			return err
		}
		refs = refs[n:]
	}
	return nil
}

// trim deletes old frames and snapshots, and the records of the jobs topic that have been copied.
func (j *janitor) trim(ctx context.Context) error {
	spare := map[broker.Partition]int64{}
	j.jobs.mu.Lock()
	edition := j.jobs.edition
	j.jobs.mu.Unlock()
	j.view(func(s *journal.State) {
		if j.generation != j.replica.generation || j.edition != edition {
			j.generation, j.edition, j.spare, j.trimmed = j.replica.generation, edition, nil, map[broker.Partition]int64{}
		}
		spare[j.journal], spare[j.snapshots] = s.Floor(), s.Snapshot.First
		for index, offset := range s.Cursors(edition) {
			spare[broker.Partition{Topic: j.jobs.topic, Index: index}] = offset
		}
	})
	var failures []error
	for p, offset := range j.spare {
		if offset = min(offset, spare[p]); offset == j.trimmed[p] {
			continue
		}
		if err := j.trimOne(ctx, p, offset); err != nil {
			failures = append(failures, err)
		} else {
			j.trimmed[p] = offset
		}
	}
	j.spare = spare
	return errors.Join(failures...)
}

func (j *janitor) trimOne(ctx context.Context, p broker.Partition, before int64) error {
	if p.Topic == j.jobs.topic {
		if err := j.jobs.confirm(ctx, j.edition); err != nil {
			return err
		}
	}
	return j.client.Trim(ctx, p, before)
}

// buryLetters writes a tombstone for each letter that was removed, and compaction then deletes it.
// Trimming would not do: letters go in any order, and routes may share their topic.
func (j *janitor) buryLetters(ctx context.Context) error {
	for {
		var dropped []journal.Record
		var swept journal.Command
		if j.view(func(s *journal.State) { dropped, swept = s.Dropped(tombstonesAtATime) }); len(dropped) == 0 {
			return nil
		}
		tombstones := map[unique.Handle[string]][]broker.Record{}
		for _, record := range dropped {
			tombstones[record.Topic] = append(tombstones[record.Topic], broker.Record{Key: j.letterKey(record)})
		}
		for topic, records := range tombstones {
			_, err := j.client.Produce(ctx, broker.Partition{Topic: topic.Value()}, records...)
			if err != nil && !j.topicGone(ctx, topic.Value(), err) {
				return err
			}
		}
		if _, err := j.write(ctx, bulk, swept); err != nil || len(dropped) < tombstonesAtATime {
			return err
		}
	}
}
