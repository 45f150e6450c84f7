package redis

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/egressshaper/egress-shaper/queue"
)

// readItems is the most entries that one call reads.
const readItems = 1000

// rawEntry is a stream entry as lua/entries.lua gives it.
type rawEntry struct {
	position, field, value string
}

func rawEntries(r reply) []rawEntry {
	entries := make([]rawEntry, len(r)/3)
	for i := range entries {
		entries[i] = rawEntry{r.text(3 * i), r.text(3*i + 1), r.text(3*i + 2)}
	}
	return entries
}

// place returns the entry's position and the time within it, which a producer may have set ahead.
func (raw rawEntry) place(now time.Time) (queue.Position, time.Time) {
	position, _ := queue.ParsePosition(raw.position) // Redis made it
	return position, time.UnixMilli(int64(min(position.Major, uint64(now.UnixMilli()))))
}

// foreignID makes an id, the same at every read, for an entry that has neither one nor a nonce.
func (s *store) foreignID(raw rawEntry) string {
	nonce := binary.BigEndian.AppendUint64(nil, xxhash.Sum64String(s.keys.jobs)^xxhash.Sum64String(raw.value))
	return madeID(raw.position, string(nonce))
}

// faulty returns the entry for a record that is no job.
func (s *store) faulty(entry queue.Entry, raw rawEntry, fault string) queue.Entry {
	entry.Job, entry.Fault = queue.Job{ID: s.foreignID(raw), Body: []byte(raw.value)}, fault
	return entry
}

func (s *store) decode(raws []rawEntry, progress reply, now time.Time) []queue.Entry {
	entries := make([]queue.Entry, len(raws))
	for i, raw := range raws {
		entry := &entries[i]
		entry.Position, entry.At = raw.place(now)
		var err error
		switch {
		case raw.field == "packed" && len(raw.value) > packedHeader:
			if entry.Job, err = queue.ParseRecord([]byte(raw.value[packedHeader:])); entry.Job.ID == "" {
				entry.Job.ID = madeID(raw.position, raw.value[:nonceSize])
			}
		case raw.field == "job":
			entry.Direct = true
			if entry.Job, err = queue.ParseJob([]byte(raw.value)); entry.Job.ID == "" {
				entry.Job.ID = s.foreignID(raw)
			}
		default:
			entry.Direct, err = true, errors.New(`the entry must have one field named "job", holding the job's JSON`)
		}
		if err != nil {
			*entry = s.faulty(*entry, raw, err.Error())
		}
		if packed := progress.text(i); len(packed) > stampSize {
			if p := (queue.Progress{At: stampAt(packed)}); p.UnmarshalBinary([]byte(packed[stampSize:])) == nil {
				entry.Progress = &p
			}
		}
	}
	return entries
}

func (s *store) Fetch(ctx context.Context, positions []queue.Position) (queue.Batch, error) {
	var batch queue.Batch
	for more := true; more; more = len(positions) > 0 {
		r, err := s.run(ctx, fetchScript, positionArgs(positions[:min(len(positions), chunkItems)])...)
		if err != nil {
			return queue.Batch{}, err
		}
		batch.Now, positions = r.time(0), positions[r.number(1):]
		if entries := s.decode(rawEntries(r.list(2)), r.list(3), batch.Now); batch.Entries == nil {
			batch.Entries = entries
		} else {
			batch.Entries = append(batch.Entries, entries...)
		}
	}
	return batch, nil
}
