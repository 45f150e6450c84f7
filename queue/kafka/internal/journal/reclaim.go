package journal

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

const (
	markEvery = 1 << 20
	// snapshotBytes is about the most of a journal that a starting node reads when the backlog is small.
	snapshotBytes = 4 << 20
	// snapshotAge is how long a quiet route waits for a snapshot, and so for its finished jobs to go.
	snapshotAge = 10 * time.Minute
	// slackBytes is how much of finished history a few old jobs may hold in place.
	slackBytes = 16 << 20
)

// mark says how many bytes had been written before an offset.
type mark struct{ offset, bytes int64 }

// Snapshot describes a copy of the State that is kept beside the journal.
type Snapshot struct {
	// Next and Bytes are those of the State that it holds, and At is that State's Now.
	Next, Bytes, At int64
	// First is the offset of its first record, and Size the bytes of all.
	First, Size int64
}

// Snapshotted returns the command that records a snapshot. It holds only for one that is newer and
// was also written later than the last, so that what lies before it may safely be deleted.
func Snapshotted(s Snapshot) Command {
	return putInt([]byte{kindSnapshotted}, s.Next, s.Bytes, s.At, s.First, s.Size)
}

func readSnapshot(r *reader) Snapshot {
	return Snapshot{r.int64(), r.int64(), r.int64(), r.int64(), r.int64()}
}

func (s *State) snapshotted(c *command) bool {
	next := readSnapshot(&c.reader)
	if c.bad || next.Next <= s.Snapshot.Next || next.First < s.Snapshot.First {
		return false
	}
	s.Snapshot = next
	s.marks = s.marks[s.markAt(s.Floor()):]
	return true
}

// SnapshotDue reports whether a snapshot would save more reading than it costs to write.
func (s *State) SnapshotDue() bool {
	written, age := s.Bytes-s.Snapshot.Bytes, s.Now-max(s.Birth, s.Snapshot.At)
	return written > max(snapshotBytes, 2*s.Snapshot.Size) || age > snapshotAge.Milliseconds() && written > s.Snapshot.Size/8
}

// Floor returns the offset before which no frame is needed any more.
func (s *State) Floor() int64 {
	floor := s.Snapshot.Next
	for r := range s.jobs.after(0) {
		if r.place.Offset() >= floor {
			break
		}
		floor = min(floor, s.body(r.place).Offset())
	}
	return floor
}

// markAt returns the index of the last mark at or before an offset, or zero.
func (s *State) markAt(offset int64) int {
	i, _ := slices.BinarySearchFunc(s.marks, offset+1, func(m mark, offset int64) int { return cmp.Compare(m.offset, offset) })
	return max(0, i-1)
}

// Stragglers returns the jobs that lie before the snapshot, if they are so few that writing them
// again would free several times their size.
func (s *State) Stragglers() (refs []Ref) {
	if len(s.marks) == 0 || s.Snapshot.Bytes-s.marks[s.markAt(s.Floor())].bytes < slackBytes+4*s.jobBytes {
		return nil
	}
	for r := range s.jobs.after(0) {
		if s.body(r.place).Offset() < s.Snapshot.Next {
			refs = append(refs, s.ref(r))
		}
	}
	return refs
}

// Move returns the commands that write jobs again. They keep their positions.
func Move(entries []queue.Entry) []Command {
	return split([]byte{kindMove}, len(entries), func(to []byte, i int) []byte {
		e := &entries[i]
		return putItem(putWord(to, e.Position.Minor), e, e.Job.ID)
	})
}

func (s *State) move(c *command) {
	for c.more() {
		place, body := c.place(), c.here()
		if readItem(&c.reader); !c.bad && s.jobs.at(place) != nil {
			s.moved[place] = body
		}
	}
}

// HoldsJobs reports whether a frame has any job in it.
func HoldsJobs(frame []byte) bool {
	r := reader{data: frame}
	r.take(len(magic) + 1 + 16)
	for r.more() {
		if c := r.bytes(); len(c) > 0 && bytes.IndexByte([]byte{kindAdmit, kindCopy, kindMove}, c[0]) >= 0 {
			return true
		}
	}
	return false
}
