package journal

import (
	"cmp"

	"github.com/egressshaper/egress-shaper/queue"
)

// Inbox is a partition that producers write straight to. Its records are copied into the journal.
type Inbox struct {
	// Topic tells the topic from an earlier one of the same name as well.
	Topic string
	Index int32
}

// Direct is a record of an inbox.
type Direct struct {
	Offset int64
	// Entry has the job or the fault, and the time if the broker gave one.
	Entry queue.Entry
}

// Cursor returns the offset up to which an inbox has been copied, or -1 if it has never been read.
func (s *State) Cursor(inbox Inbox) int64 {
	if offset, ok := s.cursors[inbox]; ok {
		return offset
	}
	return -1
}

// Copy returns the commands that queue records and move an inbox's cursor from one offset to another.
// Each holds only if the cursor is where it expects, so any number of nodes may copy at once.
// Counted takes the offsets passed out of State.Behind.
func Copy(inbox Inbox, from, to int64, records []Direct, counted bool) []Command {
	var commands []Command
	for {
		var items []byte
		for len(records) > 0 && len(items)+len(records[0].Entry.Job.Body)*min(1, len(items)) < FrameBytes {
			e := records[0].Entry
			e.Direct = true
			items = putItem(items, &e, cmp.Or(e.Job.ID, queue.NewID()))
			records = records[1:]
		}
		end := to
		if len(records) > 0 {
			end = records[0].Offset
		}
		head := putInt(putText([]byte{kindCopy}, inbox.Topic), int64(inbox.Index), from, end)
		commands = append(commands, append(putFlag(head, counted), items...))
		if from = end; len(records) == 0 {
			return commands
		}
	}
}

// Behind returns the command that sets State.Behind.
func Behind(records int64) Command { return putInt([]byte{kindBehind}, records) }

func (s *State) copy(c *command) bool {
	inbox, from, to, counted := Inbox{c.text(), int32(c.int())}, c.int64(), c.int64(), c.flag()
	if c.bad || from != s.Cursor(inbox) {
		return false
	}
	s.cursors[inbox] = to
	if counted {
		s.Behind = max(0, s.Behind-(to-from))
	}
	for c.more() {
		place, it := c.here(), readItem(&c.reader)
		if c.bad {
			break
		}
		switch s.recognize(&it, s.Now) {
		case queue.Admitted:
			s.retireTwins(&it)
			s.enqueue(place, digestBytes(it.id), it.job)
		case queue.Conflict: // there is nobody to answer 422 to, so it becomes an invalid letter
			s.enqueue(place, digest(standIn(s.Position(place))), job{size: it.size, flags: isMade | isConflict})
		}
	}
	return true
}

// Cursors returns the cursor of each partition of a topic that has been read.
func (s *State) Cursors(topic string) map[int32]int64 {
	cursors := map[int32]int64{}
	for inbox, offset := range s.cursors {
		if inbox.Topic == topic {
			cursors[inbox.Index] = offset
		}
	}
	return cursors
}
