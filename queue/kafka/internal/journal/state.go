// Package journal is the state machine of a route on Kafka.
//
// Kafka cannot check and append in one step. So a node appends what it wants done, as a command,
// and every node folds the commands in the log's order into the same State. A command's verdict is
// whatever the fold makes of it, which is how depth, ids and the lease are exact among any number
// of nodes. The fold does no I/O and reads no clock but the broker's times on the frames.
package journal

import (
	"math"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

const (
	// frameCost is added to a frame's size in State.Bytes, for what Kafka stores around it.
	frameCost = 80
	// writerLife is how long a silent writer's serial is kept. No request is delayed for so long.
	writerLife = 15 * time.Minute
	sweepEvery = 10 * time.Second
)

// State is all that the journal says about a route. Of jobs and letters it holds only the places.
// It is not safe for concurrent use, except by methods that only read it.
type State struct {
	// Birth is the time of the journal's first frame, which tells it from an earlier journal that was deleted.
	Birth int64
	// Next is the offset of the next frame, and Now the time of the last, in Unix milliseconds.
	Next, Now int64
	// Bytes is how much has ever been written.
	Bytes int64
	// Pressed is the backpressure bit.
	Pressed bool
	// Wakes counts the posts that woke the owner.
	Wakes int64
	// Behind counts the records of a source topic that have not been copied yet.
	Behind   int64
	Lease    Lease
	Snapshot Snapshot

	jobs     table[job]
	keys     map[uint64]int32
	progress map[Place]queue.Progress
	moved    map[Place]Place
	jobBytes int64
	// The outcomes of ids that producers chose, and of those that the store made.
	chosen, made table[outcome]
	replies      replies
	letters      letterIndex
	cursors      map[Inbox]int64
	board        notes
	checkpoint   notes
	writers      map[uint64]writer
	marks        []mark
	swept        int64
}

type writer struct {
	serial uint64
	at     int64
}

// Result is what a command did.
type Result struct {
	// OK is false where a command's condition did not hold.
	OK bool
	// Appended answers Admit. Its results have no ids.
	Appended queue.Appended
	// IDs answers AddLetters.
	IDs []string
	// Removed answers RemoveLetters.
	Removed int
}

// New returns the state of an empty journal.
func New() *State {
	return &State{
		keys: map[uint64]int32{}, progress: map[Place]queue.Progress{}, moved: map[Place]Place{},
		letters: letterIndex{twins: map[uint64]Place{}, counts: map[queue.Class]int{}},
		cursors: map[Inbox]int64{}, board: notes{}, checkpoint: notes{}, writers: map[uint64]writer{},
	}
}

// Fold applies the frame at an offset, which the broker dated at. It returns a result for each
// command, and none for a frame that it ignores: a repeat, one with no date, or a stray record.
// It fails only for a frame of a newer format, and then changes nothing.
func (s *State) Fold(offset, at int64, frame []byte) (Stamp, []Result, error) {
	r, err := open(frame)
	if err != nil {
		return Stamp{}, nil, err
	}
	s.Next = offset + 1
	stamp := Stamp{r.word(), r.word()}
	if r.bad || at == 0 || len(frame) >= 1<<indexBits || stamp.Serial <= s.writers[stamp.Writer].serial {
		return stamp, nil, nil
	}
	s.advance(offset, at, len(frame))
	s.writers[stamp.Writer] = writer{stamp.Serial, at}
	var results []Result
	for r.more() {
		size := len(r.bytes())
		results = append(results, s.apply(&command{reader{data: frame[:r.at], at: r.at - size}, offset}))
	}
	s.jobs.tidy()
	s.letters.tidy()
	s.forget(&s.chosen, math.MaxInt)
	s.forget(&s.made, math.MaxInt)
	s.forgetReplies(math.MaxInt64)
	return stamp, results, nil
}

// command reads one command where it lies in its frame.
type command struct {
	reader
	offset int64
}

func (c *command) here() Place { return Place(c.offset)<<indexBits | Place(c.at) }

func (s *State) apply(c *command) (result Result) {
	switch c.byte() {
	case kindAdmit:
		result.Appended = s.admit(c)
	case kindLook:
		s.Pressed = readBounds(c).Pressed(s.Pressed, s.Depth())
	case kindCopy:
		result.OK = s.copy(c)
	case kindBehind:
		s.Behind = c.int64()
	case kindSettle:
		s.settle(c)
	case kindAddLetters:
		result.IDs = s.addLetters(c)
	case kindRemoveLetters:
		result.Removed = s.removeLetters(c)
	case kindSwept:
		s.letters.sweep(c.int64())
	case kindPost:
		s.post(c)
	case kindClaim:
		result.OK = s.claim(c)
	case kindSave:
		result.OK = s.save(c)
	case kindRelease:
		s.release(c)
	case kindBid:
		s.bid(c)
	case kindMove:
		s.move(c)
	case kindSnapshotted:
		result.OK = s.snapshotted(c)
	}
	return result
}

// advance moves the clock and the byte count, and now and then drops what has expired.
func (s *State) advance(offset, at int64, size int) {
	if s.Birth == 0 {
		s.Birth = at
	}
	if len(s.marks) == 0 || s.Bytes-s.marks[len(s.marks)-1].bytes >= markEvery {
		s.marks = append(s.marks, mark{offset, s.Bytes})
	}
	s.Now, s.Bytes = at, s.Bytes+int64(size)+frameCost
	if since := at - s.swept; 0 <= since && since < sweepEvery.Milliseconds() {
		return
	}
	s.swept = at
	s.board.expire(at)
	s.checkpoint.expire(at)
	for id, w := range s.writers {
		if at-w.at > writerLife.Milliseconds() {
			delete(s.writers, id)
		}
	}
}

// Depth counts the unfinished jobs.
func (s *State) Depth() int { return s.jobs.live + int(s.Behind) }

// Position returns the public name of a place.
func (s *State) Position(place Place) queue.Position {
	return queue.Position{Major: uint64(s.Birth), Minor: uint64(place)}
}

// Place returns the place that a position names. The position of an earlier journal is before all
// places, and one of a later journal is after them.
func (s *State) Place(position queue.Position) Place {
	switch birth := uint64(s.Birth); {
	case position.Major < birth:
		return 0
	case position.Major > birth:
		return math.MaxUint64
	}
	return Place(position.Minor)
}
