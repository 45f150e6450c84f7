package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// MaxBodyBytes bounds a job's body, so that its letter fits a record of 8 MiB even in base64.
const MaxBodyBytes = 5_000_000

const (
	isMade   = 1 << iota // the store made its id
	isHigh               // its priority
	isDirect             // it was copied from a topic that producers write
	hasKey
	hasTime // it was accepted before its frame was written
	hasFault
	isConflict // in the index only: a direct job that reuses an id for other content
)

// job is what the index holds of an unfinished job.
type job struct {
	fingerprint, key uint64
	size             uint32
	flags            byte
}

// item is a job as a frame holds it. What the fold needs comes first, so that it parses no record.
type item struct {
	job
	id, fault, record []byte
	at                int64
}

// putItem appends the entry's job under an id. A zero At stands for the time of the frame.
func putItem(to []byte, e *queue.Entry, id string) []byte {
	var flags byte
	for bit, set := range [...]bool{e.Job.ID == "", e.Job.Priority >= queue.High, e.Direct, e.Job.Key != "", !e.At.IsZero(), e.Fault != ""} {
		if set {
			flags |= 1 << bit
		}
	}
	to = putWord(putText(append(to, flags), id), e.Job.Fingerprint())
	if flags&hasKey != 0 {
		to = putWord(to, digest(e.Job.Key))
	}
	if flags&hasTime != 0 {
		to = putInt(to, e.At.UnixMilli())
	}
	if flags&hasFault != 0 {
		to = putText(to, e.Fault)
	}
	nameless := e.Job
	nameless.ID = ""
	start := len(to)
	to = queue.AppendRecord(append(to, 0, 0, 0, 0), &nameless)
	binary.LittleEndian.PutUint32(to[start:], uint32(len(to)-start-4))
	return to
}

func readItem(r *reader) (it item) {
	start := r.at
	it.flags, it.id, it.fingerprint = r.byte(), r.bytes(), r.word()
	if it.flags&hasKey != 0 {
		it.key = r.word()
	}
	if it.flags&hasTime != 0 {
		it.at = r.int64()
	}
	if it.flags&hasFault != 0 {
		it.fault = r.bytes()
	}
	if size := r.take(4); size != nil {
		it.record = r.take(int(binary.LittleEndian.Uint32(size)))
	}
	it.size = uint32(r.at - start)
	return it
}

// Ref says where to read an unfinished job.
type Ref struct {
	Position queue.Position
	// Body is where the job was last written, and Size how many bytes it takes there.
	Body Place
	Size int

	progress *queue.Progress
	conflict bool
}

// Find returns the job at a position, if it is unfinished.
func (s *State) Find(position queue.Position) (Ref, bool) {
	if r := s.jobs.at(s.Place(position)); r != nil {
		return s.ref(r), true
	}
	return Ref{}, false
}

// Jobs returns up to limit unfinished jobs after a position, and stops once they take maxBytes.
func (s *State) Jobs(after queue.Position, limit, maxBytes int) (refs []Ref) {
	for r := range s.jobs.after(s.Place(after)) {
		if len(refs) >= limit || maxBytes <= 0 {
			break
		}
		refs = append(refs, s.ref(r))
		maxBytes -= int(r.value.size)
	}
	return refs
}

// Held returns how many unfinished jobs the journal itself holds, and their size.
func (s *State) Held() (jobs int, bytes int64) { return s.jobs.live, s.jobBytes }

func (s *State) ref(r *row[job]) Ref {
	ref := Ref{Position: s.Position(r.place), Body: s.body(r.place), Size: int(r.value.size), conflict: r.value.flags&isConflict != 0}
	if p, ok := s.progress[r.place]; ok {
		ref.progress = new(p)
	}
	return ref
}

func (s *State) body(place Place) Place { return max(place, s.moved[place]) }

var errGone = errors.New("its record is no longer in the journal topic")

// Entry reads the job out of the frame that holds its Body, which the broker dated at. The entry
// does not alias the frame. A nil frame is one that the broker has lost, and gives a Fault.
func (ref Ref) Entry(frame []byte, at int64) queue.Entry {
	r := reader{data: frame}
	r.take(ref.Body.index())
	it := readItem(&r)
	e := queue.Entry{
		Position: ref.Position, At: time.UnixMilli(at), Progress: ref.progress,
		Direct: it.flags&isDirect != 0, Fault: string(it.fault),
	}
	if it.flags&hasTime != 0 {
		e.At = time.UnixMilli(it.at)
	}
	var err error
	if e.Job, err = queue.ParseRecord(it.record); r.bad {
		err = errGone
	}
	e.Job.ID, e.Job.Body = string(it.id), bytes.Clone(e.Job.Body)
	switch {
	case err != nil:
		e.Fault, e.Job = err.Error(), queue.Job{ID: standIn(ref.Position), Body: bytes.Clone(it.record)}
	case ref.conflict && e.Fault == "":
		e.Fault = fmt.Sprintf("id: %q already names a job with other content", e.Job.ID)
		whole := e.Job.AppendJSON(nil)
		e.Job = queue.Job{ID: standIn(ref.Position), Body: whole[:min(len(whole), MaxBodyBytes)]}
	}
	return e
}

// standIn is the id of a record that cannot have its own.
func standIn(position queue.Position) string { return "record-" + position.String() }

// Finished reports whether a position is known to hold no unfinished job.
// That of a frame which has not been folded yet is not.
func (s *State) Finished(position queue.Position) bool {
	place := s.Place(position)
	return place.Offset() < s.Next && s.jobs.at(place) == nil
}
