package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

const (
	// A source topic may hold any amount. It is copied only while the journal has fewer unfinished
	// jobs, and bytes of them, than these.
	windowJobs  = 100_000
	windowBytes = 256 << 20
	// layoutTime is how long a topic's partitions and leaders are taken to stay as they are.
	layoutTime = 15 * time.Second
)

// inbox copies a topic that producers write into the journal.
type inbox struct {
	*replica
	topic string
	// source marks a topic of the user's own, and raw one whose records are not job JSON.
	source, raw bool

	mu sync.Mutex
	// edition is the topic's, as of this run. Cursors are kept under it. Only run changes it.
	edition string
	// ends has the end of each partition, as last seen.
	ends map[int32]int64
}

// run copies for layoutTime, from each leader at once.
func (in *inbox) run(ctx context.Context) error {
	cluster, err := in.client.Describe(ctx, []string{in.topic})
	if err != nil {
		return err
	}
	leaders := map[string][]int32{}
	for index, address := range cluster.Topics[in.topic] {
		if address != "" {
			leaders[address] = append(leaders[address], int32(index))
		}
	}
	if len(leaders) == 0 {
		return fmt.Errorf("kafka: topic %s has no partition with a leader: %w", in.topic, broker.ErrNoTopic)
	}
	edition, err := in.client.Edition(ctx, in.topic)
	if err != nil {
		return err
	}
	in.mu.Lock()
	if edition != in.edition {
		in.edition, in.ends = edition, map[int32]int64{}
	}
	in.mu.Unlock()
	// One leader's failure does not stop the others: they finish their round, and all start anew.
	var group errgroup.Group
	session, end := context.WithTimeout(ctx, layoutTime)
	defer end()
	for address, partitions := range leaders {
		group.Go(func() error {
			defer end()
			for session.Err() == nil {
				if err := in.round(ctx, address, partitions); err != nil {
					return err
				}
				partitions = append(partitions[1:], partitions[0]) // the first is served first
			}
			return nil
		})
	}
	return group.Wait()
}

func (in *inbox) partition(index int32) journal.Inbox {
	return journal.Inbox{Topic: in.edition, Index: index}
}

// confirm fails if the topic is no longer of an edition.
func (in *inbox) confirm(ctx context.Context, edition string) error {
	current, err := in.client.Edition(ctx, in.topic)
	if err == nil && current != edition {
		return fmt.Errorf("kafka: topic %s has been made anew", in.topic)
	}
	return err
}

// round copies what one fetch brings.
func (in *inbox) round(ctx context.Context, address string, partitions []int32) error {
	cursors := make([]broker.Cursor, len(partitions))
	room := in.awaitRoom(ctx)
	in.view(func(s *journal.State) {
		for i, index := range partitions {
			p := broker.Partition{Topic: in.topic, Index: index}
			cursors[i] = broker.Cursor{Partition: p, Offset: s.Cursor(in.partition(index))}
		}
	})
	maxBytes := fetchBytes
	if !room {
		maxBytes = 1 // only to learn how far behind the copying is
	}
	runs, err := in.client.PollMany(ctx, address, cursors, maxBytes, pollTime)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(runs, func(run broker.Run) bool { return run.End != run.From.Offset }) {
		if err := in.confirm(ctx, in.edition); err != nil {
			return err
		}
	}
	var commands []journal.Command
	var failures []error
	for _, run := range runs {
		switch {
		case errors.Is(run.Err, broker.ErrOutOfRange):
			failures = append(failures, in.reposition(ctx, run.From))
		case run.Err != nil:
			failures = append(failures, run.Err)
		case room:
			if records, next := run.Records(); next > run.From.Offset {
				commands = append(commands, journal.Copy(in.partition(run.From.Index), run.From.Offset, next, in.parse(records), in.source)...)
			}
		}
	}
	if len(commands) > 0 {
		_, err = in.write(ctx, bulk, commands...)
	}
	if in.source && err == nil {
		err = in.count(ctx, runs)
	}
	return errors.Join(append(failures, err)...)
}

// awaitRoom reports whether more may be copied, after waiting a moment for that.
func (in *inbox) awaitRoom(ctx context.Context) bool {
	if !in.source {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return in.await(ctx, func(s *journal.State) bool {
		jobs, bytes := s.Held()
		return jobs < windowJobs && bytes < windowBytes
	}) == nil
}

// reposition moves a cursor that is outside its partition to the oldest record.
func (in *inbox) reposition(ctx context.Context, from broker.Cursor) error {
	start, err := in.client.Start(ctx, from.Partition)
	if err != nil {
		return err
	}
	results, err := in.write(ctx, bulk, journal.Copy(in.partition(from.Index), from.Offset, start, nil, false)...)
	switch {
	case err != nil || !results[0].OK || from.Offset < 0:
	case from.Offset < start:
		in.log.Error("records were deleted before they were read", "topic", in.topic, "partition", from.Index, "lost", start-from.Offset)
	default:
		in.log.Warn("a partition has become shorter than what was read of it; reading it from its start",
			"topic", in.topic, "partition", from.Index, "offset", from.Offset)
	}
	return err
}

// count keeps the records that are still to be copied in the route's depth.
func (in *inbox) count(ctx context.Context, runs []broker.Run) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, run := range runs {
		if in.ends[run.From.Index] = run.End; run.Err != nil {
			delete(in.ends, run.From.Index)
		}
	}
	var behind, recorded int64
	in.view(func(s *journal.State) {
		for index, end := range in.ends {
			behind += max(0, end-s.Cursor(in.partition(index)))
		}
		recorded = s.Behind
	})
	if behind == recorded {
		return nil
	}
	_, err := in.write(ctx, bulk, journal.Behind(behind))
	return err
}
