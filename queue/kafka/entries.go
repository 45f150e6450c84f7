package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

// pageBytes bounds the jobs or letters that are read in one go, where the caller leaves that open.
const pageBytes = 8 << 20

// entries reads jobs out of the journal, in the order given. It leaves out one that has finished
// meanwhile, if its record has gone too.
func (r *replica) entries(ctx context.Context, refs []journal.Ref) ([]queue.Entry, error) {
	entries := make([]queue.Entry, len(refs))
	missing, err := r.readFrames(ctx, refs, entries)
	if err != nil || len(missing) == 0 {
		return entries, err
	}
	// The journal is trimmed only of what a later frame has finished or moved.
	if err := r.catchUp(ctx); err != nil {
		return nil, err
	}
	start, err := r.client.Start(ctx, r.journal)
	if err != nil {
		return nil, err
	}
	for _, i := range missing {
		var ref journal.Ref
		var unfinished bool
		r.view(func(s *journal.State) { ref, unfinished = s.Find(refs[i].Position) })
		switch {
		case !unfinished:
		case ref.Body != refs[i].Body:
			moved, err := r.entries(ctx, []journal.Ref{ref})
			if err != nil {
				return nil, err
			}
			copy(entries[i:i+1], moved)
		case ref.Body.Offset() < start: // somebody else deleted it
			entries[i] = ref.Entry(nil, r.clock.now().UnixMilli())
		default:
			return nil, fmt.Errorf("kafka: topic %s has no record at offset %d", r.journal.Topic, ref.Body.Offset())
		}
	}
	return slices.DeleteFunc(entries, func(e queue.Entry) bool { return e.Position.IsZero() }), nil
}

// readFrames fills in the entry of each job, and returns the indexes of those whose frames are gone.
func (r *replica) readFrames(ctx context.Context, refs []journal.Ref, entries []queue.Entry) ([]int, error) {
	var generation uint64
	r.view(func(*journal.State) { generation = r.generation })
	wanted := map[int64][]int{}
	size := 0
	frame := broker.Record{Offset: -1}
	for i, ref := range refs {
		offset, cached := ref.Body.Offset(), true
		if frame.Value == nil || frame.Offset != offset {
			frame, cached = r.backend.frames.get(generation, offset)
		}
		if cached {
			entries[i] = ref.Entry(frame.Value, frame.Appended)
		} else {
			wanted[offset], size = append(wanted[offset], i), size+ref.Size
		}
	}
	if len(wanted) == 0 {
		return nil, nil
	}
	err := r.client.Pick(ctx, r.journal, slices.Collect(maps.Keys(wanted)), size, func(frame broker.Record) {
		if frame.Damage != nil {
			return
		}
		r.backend.frames.keep(generation, frame)
		for _, i := range wanted[frame.Offset] {
			entries[i] = refs[i].Entry(frame.Value, frame.Appended)
		}
		delete(wanted, frame.Offset)
	})
	return slices.Concat(slices.Collect(maps.Values(wanted))...), err
}
