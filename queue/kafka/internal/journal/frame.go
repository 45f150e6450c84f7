package journal

import (
	"bytes"
	"fmt"

	"github.com/egressshaper/egress-shaper/queue"
)

// A frame is one Kafka record of the journal: the magic, the version, its writer and that writer's
// serial number, and then commands, each after its length.
const (
	magic   = "\x00SJ"
	version = 1

	// FrameBytes is the size that frames keep to, unless one job is larger. Reading any job means
	// reading its whole frame, so a larger size would slow the reading of scattered jobs.
	FrameBytes = 128 << 10

	indexBits = 24
)

// Place is where something was written in the journal: a frame's offset and a byte within it.
// Places rise, and none is zero.
type Place uint64

// Offset returns the offset of the frame.
func (p Place) Offset() int64 { return int64(p >> indexBits) }

func (p Place) index() int { return int(p & (1<<indexBits - 1)) }

// Command is one change to the State, encoded. Its first byte is its kind.
type Command []byte

const (
	kindTick = iota + 1
	kindAdmit
	kindLook
	kindCopy
	kindBehind
	kindSettle
	kindAddLetters
	kindRemoveLetters
	kindSwept
	kindPost
	kindClaim
	kindSave
	kindRelease
	kindBid
	kindMove
	kindSnapshotted
)

// Tick returns a command that changes nothing. Writing it reads the store's clock.
func Tick() Command { return Command{kindTick} }

// Stamp identifies a frame. Kafka may store a frame twice, or store one late that its writer has
// given up on, so a frame is ignored unless its Serial is the highest yet of its Writer.
type Stamp struct {
	Writer, Serial uint64
}

// Frame encodes commands as one record.
func Frame(stamp Stamp, commands []Command) []byte {
	size := 32
	for _, c := range commands {
		size += 4 + len(c)
	}
	frame := putWord(appendVersion(make([]byte, 0, size)), stamp.Writer, stamp.Serial)
	for _, c := range commands {
		frame = putText(frame, c)
	}
	return frame
}

func appendVersion(to []byte) []byte { return append(append(to, magic...), version) }

// open returns a reader after the version, which is bad if the data is not ours.
func open(data []byte) (*reader, error) {
	r := &reader{data: data}
	if !bytes.Equal(r.take(len(magic)), []byte(magic)) {
		r.take(-1)
	}
	if v := r.byte(); v > version {
		return nil, fmt.Errorf("format %d: %w", v, queue.ErrNewerFormat)
	}
	return r, nil
}

// split encodes n items as commands that each start with head and fit a frame. There is at least one.
func split(head []byte, n int, put func(to []byte, i int) []byte) []Command {
	var commands []Command
	command := bytes.Clone(head)
	for i := range n {
		end := len(command)
		if command = put(command, i); len(command) > FrameBytes && end > len(head) {
			commands = append(commands, command[:end])
			next := make([]byte, 0, len(head)+len(command)-end+min(FrameBytes, (n-1-i)*(len(command)-end)))
			command = append(append(next, head...), command[end:]...)
		}
	}
	return append(commands, command)
}
