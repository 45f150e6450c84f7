package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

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
