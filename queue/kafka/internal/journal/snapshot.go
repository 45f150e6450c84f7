package journal

import (
	"errors"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// Encode returns the whole state, for Decode.
func (s *State) Encode() []byte {
	to := make([]byte, 0, 4096+26*s.jobs.live+32*(s.chosen.live+s.made.live)+128*s.letters.live+int(s.replies.bytes))
	to = putFlag(putInt(appendVersion(to), s.Birth, s.Next, s.Now, s.Bytes, s.Wakes, s.Behind, s.swept, s.letters.swept), s.Pressed)
	to = append(to, Snapshotted(s.Snapshot)[1:]...)
	l := s.Lease
	to = putText(putText(putText(to, l.Owner.Node), l.Owner.URL), l.Bid.Node)
	to = putWord(to, l.Token, uint64(l.Changed), uint64(l.Bid.Place))
	to = putInt(to, int64(l.Term), l.At, int64(l.Load), int64(l.Bid.Load))

	to = putTable(to, &s.jobs, func(to []byte, j *job) []byte {
		if to = putInt(putWord(append(to, j.flags), j.fingerprint), int64(j.size)); j.flags&hasKey != 0 {
			to = putWord(to, j.key)
		}
		return to
	})
	for _, t := range [...]*table[outcome]{&s.chosen, &s.made} {
		to = putTable(to, t, func(to []byte, o *outcome) []byte {
			return putFlag(putInt(putWord(to, o.fingerprint), o.until-s.Now, int64(o.status)), o.delivered)
		})
	}
	to = putTable(to, &s.replies.table, func(to []byte, reply *string) []byte { return putText(to, *reply) })
	to = putTable(to, &s.letters.table, func(to []byte, l *Letter) []byte { return putInt(putLetter(to, l), l.at) })

	to = putMap(to, s.progress, func(to []byte, place Place, p queue.Progress) []byte {
		return putProgress(putInt(putWord(to, place), p.At.UnixMilli()), p)
	})
	to = putMap(to, s.moved, func(to []byte, place, body Place) []byte { return putWord(to, place, body) })
	to = putMap(to, s.cursors, func(to []byte, inbox Inbox, offset int64) []byte {
		return putInt(putText(to, inbox.Topic), int64(inbox.Index), offset)
	})
	to = putMap(to, s.writers, func(to []byte, id uint64, w writer) []byte { return putInt(putWord(to, id, w.serial), w.at) })
	for _, ns := range [...]notes{s.board, s.checkpoint} {
		to = putMap(to, ns, func(to []byte, name string, n note) []byte {
			return putInt(putText(putText(to, name), n.value), n.at, n.ttl)
		})
	}
	to = putInt(to, len(s.letters.dropped))
	for _, record := range s.letters.dropped {
		to = putRecord(to, record)
	}
	to = putInt(to, len(s.marks))
	for _, m := range s.marks {
		to = putInt(to, m.offset, m.bytes)
	}
	return to
}

// Decode reads what Encode wrote.
func Decode(data []byte) (*State, error) {
	r, err := open(data)
	if err != nil {
		return nil, err
	}
	s := New()
	for _, field := range [...]*int64{&s.Birth, &s.Next, &s.Now, &s.Bytes, &s.Wakes, &s.Behind, &s.swept, &s.letters.swept} {
		*field = r.int64()
	}
	s.Pressed, s.Snapshot = r.flag(), readSnapshot(r)
	l := &s.Lease
	l.Owner.Node, l.Owner.URL, l.Bid.Node = r.text(), r.text(), r.text()
	l.Token, l.Changed, l.Bid.Place = r.word(), r.place(), r.place()
	l.Term, l.At, l.Load, l.Bid.Load = time.Duration(r.int64()), r.int64(), r.int(), r.int()

	readTable(r, &s.jobs, func(place Place, id uint64) {
		j := job{flags: r.byte(), fingerprint: r.word(), size: uint32(r.int64())}
		if j.flags&hasKey != 0 {
			j.key = r.word()
		}
		s.enqueue(place, id, j)
	})
	for _, t := range [...]*table[outcome]{&s.chosen, &s.made} {
		readTable(r, t, func(place Place, id uint64) {
			t.add(place, id, outcome{r.word(), s.Now + r.int64(), uint16(r.int()), r.flag()})
		})
	}
	readTable(r, &s.replies.table, func(place Place, id uint64) { s.replies.keep(place, id, r.bytes()) })
	readTable(r, &s.letters.table, func(place Place, _ uint64) { s.letters.store(place, readLetter(r), r.int64()) })

	readMap(r, s.progress, func() (Place, queue.Progress) { return r.place(), readProgress(r, r.int64()) })
	readMap(r, s.moved, func() (Place, Place) { return r.place(), r.place() })
	readMap(r, s.cursors, func() (Inbox, int64) { return Inbox{r.text(), int32(r.int())}, r.int64() })
	readMap(r, s.writers, func() (uint64, writer) { return r.word(), writer{r.word(), r.int64()} })
	for _, ns := range [...]notes{s.board, s.checkpoint} {
		readMap(r, ns, func() (string, note) { return r.text(), note{r.text(), r.int64(), r.int64()} })
	}
	for range r.count() {
		s.letters.drop(readRecord(r))
	}
	for range r.count() {
		s.marks = append(s.marks, mark{r.int64(), r.int64()})
	}
	if r.bad || r.more() {
		return nil, errors.New("the snapshot is damaged")
	}
	return s, nil
}

func putTable[T any](to []byte, t *table[T], put func([]byte, *T) []byte) []byte {
	to = putInt(to, t.live)
	var last Place
	for r := range t.after(0) {
		to, last = put(putWord(putInt(to, int64(r.place-last)), r.id), &r.value), r.place
	}
	return to
}

// readTable sizes the empty table t, and has read add each row to it.
func readTable[T any](r *reader, t *table[T], read func(place Place, id uint64)) {
	var place Place
	n := r.count()
	for t.reserve(n); n > 0 && !r.bad; n-- {
		place += Place(r.int64())
		read(place, max(1, r.word()))
	}
}

func putMap[K comparable, V any](to []byte, m map[K]V, put func([]byte, K, V) []byte) []byte {
	to = putInt(to, len(m))
	for key, value := range m {
		to = put(to, key, value)
	}
	return to
}

func readMap[K comparable, V any](r *reader, m map[K]V, read func() (K, V)) {
	for range r.count() {
		key, value := read()
		m[key] = value
	}
}
