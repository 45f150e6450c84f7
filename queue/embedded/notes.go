package embedded

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/egressshaper/egress-shaper/queue"
)

// A stored note is its time (8), its TTL (8) and its value. Its key is its name after notePrefix,
// since bbolt allows no empty key.
const (
	noteHead   = 16
	notePrefix = "/"
)

// parseNote aliases stored. The expiry is zero for a note that has none.
func parseNote(stored []byte) (at, expiry time.Time, value []byte) {
	if len(stored) <= noteHead {
		return at, time.Unix(0, 0), nil
	}
	at = time.Unix(0, int64(binary.BigEndian.Uint64(stored)))
	if ttl := time.Duration(binary.BigEndian.Uint64(stored[8:])); ttl != 0 {
		expiry = at.Add(ttl)
	}
	return at, expiry, stored[noteHead:]
}

func readNotes(bucket *bolt.Bucket, now time.Time) (notes []queue.Note) {
	cursor := bucket.Cursor()
	for key, stored := cursor.First(); key != nil; key, stored = cursor.Next() {
		if at, expiry, value := parseNote(stored); expiry.IsZero() || now.Before(expiry) {
			notes = append(notes, queue.Note{Name: string(key[len(notePrefix):]), Value: bytes.Clone(value), At: at})
		}
	}
	return notes
}

// sortedNotes orders notes by name, and keeps the order of those with one name. bbolt splits a
// page only at the commit, so many keys put in any other order take quadratic time.
func sortedNotes(notes []queue.Note) []*queue.Note {
	order := make([]int, len(notes))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(strings.Compare(notes[a].Name, notes[b].Name), a-b) })
	sorted := make([]*queue.Note, len(notes))
	for i, from := range order {
		sorted[i] = &notes[from]
	}
	return sorted
}

func (e *edit) writeNotes(name []byte, notes []*queue.Note) (err error) {
	bucket := e.root.Bucket(name)
	var key []byte
	for _, n := range notes {
		e.dirty, key = true, append(append(key[:0], notePrefix...), n.Name...)
		if len(n.Value) == 0 {
			err = bucket.Delete(key)
		} else {
			stored := binary.BigEndian.AppendUint64(make([]byte, 0, noteHead+len(n.Value)), uint64(e.now.UnixNano()))
			err = bucket.Put(key, append(binary.BigEndian.AppendUint64(stored, uint64(n.TTL)), n.Value...))
		}
		if err != nil {
			return err
		}
		if n.TTL != 0 {
			e.notesDue = earlier(e.notesDue, e.now.Add(n.TTL))
		}
	}
	return nil
}

// forgetNotes deletes the notes that have expired, and finds when the next will.
func (e *edit) forgetNotes() error {
	e.notesDue = time.Time{}
	for _, name := range [][]byte{boardBucket, checkpointBucket} {
		bucket := e.root.Bucket(name)
		var expired [][]byte
		cursor := bucket.Cursor()
		for key, stored := cursor.First(); key != nil; key, stored = cursor.Next() {
			if _, expiry, _ := parseNote(stored); expiry.IsZero() || e.now.Before(expiry) {
				e.notesDue = earlier(e.notesDue, expiry)
			} else {
				expired = append(expired, key)
			}
		}
		for _, key := range expired {
			e.dirty = true
			if err := bucket.Delete(key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *route) Post(ctx context.Context, notes []queue.Note, wake bool) error {
	sorted := sortedNotes(notes)
	return r.control(ctx, func(e *edit) error {
		e.woke = e.woke || wake
		return e.writeNotes(boardBucket, sorted)
	})
}
