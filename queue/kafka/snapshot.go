package kafka

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

// A snapshot is stored as a run of records, which those of another node's may interrupt. Each key
// has the journal offset that the snapshot reaches, a token of its own, and the part of it that the
// record holds: from which byte, of how many.
const (
	partKey   = "snapshot %d %x %d/%d"
	partBytes = 512 << 10
)

// writeSnapshot stores the state, and records in the journal that it has.
func (r *replica) writeSnapshot(ctx context.Context) error {
	var data []byte
	var snapshot journal.Snapshot
	r.view(func(s *journal.State) {
		data = s.Encode()
		snapshot = journal.Snapshot{Next: s.Next, Bytes: s.Bytes, At: s.Now, Size: int64(len(data))}
	})
	token := rand.Uint64()
	for at := 0; at < len(data); at += partBytes {
		offset, err := r.client.Produce(ctx, r.snapshots, broker.Record{
			Key: fmt.Appendf(nil, partKey, snapshot.Next, token, at, len(data)), Value: data[at:min(at+partBytes, len(data))],
		})
		if err != nil {
			return err
		}
		if at == 0 {
			snapshot.First = offset
		}
	}
	_, err := r.write(ctx, outcomes, journal.Snapshotted(snapshot))
	return err
}

// readSnapshot returns the state in the whole snapshot that reaches furthest, or an empty state.
func (r *replica) readSnapshot(ctx context.Context) (*journal.State, error) {
	start, err := r.client.Start(ctx, r.snapshots)
	if err != nil {
		return nil, err
	}
	var best []byte
	var bestNext int64
	partial := map[uint64][]byte{}
	_, err = r.client.Scan(ctx, broker.Cursor{Partition: r.snapshots, Offset: start}, func(record broker.Record) error {
		var next int64
		var token uint64
		var at, size int
		n, _ := fmt.Sscanf(string(record.Key), partKey, &next, &token, &at, &size)
		if n < 4 || next <= bestNext || at != len(partial[token]) {
			return nil
		}
		if at == 0 {
			partial[token] = make([]byte, 0, min(max(0, size), 1<<30))
		}
		if partial[token] = append(partial[token], record.Value...); len(partial[token]) == size {
			best, bestNext = partial[token], next
			delete(partial, token)
		}
		return nil
	})
	if err != nil || best == nil {
		return journal.New(), err
	}
	state, err := journal.Decode(best)
	if err != nil {
		return nil, fmt.Errorf("kafka: the snapshot in topic %s: %w", r.snapshots.Topic, err)
	}
	return state, nil
}
