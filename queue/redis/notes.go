package redis

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// stampSize is the length of a time that Lua packed: microseconds, as a double.
const stampSize = 8

func stampAt(packed string) time.Time {
	return time.UnixMicro(int64(math.Float64frombits(binary.BigEndian.Uint64([]byte(packed[:stampSize])))))
}

// noteChunks yields the arguments of each call that writes notes: at least one, and true with the last.
func noteChunks(notes []queue.Note) iter.Seq2[[]any, bool] {
	return func(yield func([]any, bool) bool) {
		for more := true; more; more = len(notes) > 0 {
			var args []any
			for size := 0; len(notes) > 0 && len(args) < 3*chunkItems && size < chunkBytes; notes = notes[1:] {
				ttl := (notes[0].TTL + time.Microsecond - 1).Microseconds()
				args, size = append(args, notes[0].Name, notes[0].Value, ttl), size+len(notes[0].Value)
			}
			if !yield(args, len(notes) == 0) {
				return
			}
		}
	}
}

// liveNotes reads names and values of lua/notes.lua, leaving out those that have expired.
func liveNotes(pairs reply, now time.Time) []queue.Note {
	var notes []queue.Note
	for i := 0; i < len(pairs); i += 2 {
		packed := pairs.text(i + 1)
		if len(packed) <= 2*stampSize {
			continue
		}
		if expiry := stampAt(packed[stampSize:]); expiry.UnixMicro() == 0 || expiry.After(now) {
			notes = append(notes, queue.Note{Name: pairs.text(i), At: stampAt(packed), Value: []byte(packed[2*stampSize:])})
		}
	}
	slices.SortFunc(notes, func(a, b queue.Note) int { return strings.Compare(a.Name, b.Name) })
	return notes
}

func (s *store) Post(ctx context.Context, notes []queue.Note, wake bool) error {
	for args, last := range noteChunks(notes) {
		mark := ""
		if wake && last {
			mark = rand.Text()
		}
		if _, err := s.once(ctx, postScript, append([]any{mark}, args...)...); err != nil {
			return err
		}
	}
	return nil
}

func (l *lease) Save(ctx context.Context, notes []queue.Note) error {
	keys := &l.store.keys
	for args := range noteChunks(notes) {
		_, err := l.fenced(ctx, saveScript, []string{keys.lease, keys.meta, keys.checkpoint, keys.expiries}, append([]any{l.saves.Add(1)}, args...)...)
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *lease) Checkpoint(ctx context.Context) ([]queue.Note, time.Time, error) {
	// A scan may give a name twice.
	notes := map[string]queue.Note{}
	for cursor := "0"; ; {
		r, err := l.fenced(ctx, checkpointScript, []string{l.store.keys.lease, l.store.keys.checkpoint}, cursor, readItems)
		if err != nil {
			return nil, time.Time{}, err
		}
		for _, note := range liveNotes(r.list(2), r.time(0)) {
			notes[note.Name] = note
		}
		if cursor = r.text(1); cursor == "0" {
			return slices.Collect(maps.Values(notes)), r.time(0), nil
		}
	}
}
