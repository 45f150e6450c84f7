package journal

import (
	"maps"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// notes is the board or the checkpoint.
type notes map[string]note

// note lasts for ever if its ttl is zero. Both times are in milliseconds.
type note struct {
	value   string
	at, ttl int64
}

func (n note) expired(now int64) bool { return n.ttl > 0 && now > n.at+n.ttl }

func (ns notes) expire(now int64) {
	maps.DeleteFunc(ns, func(_ string, n note) bool { return n.expired(now) })
}

func (ns notes) list(now time.Time) []queue.Note {
	list := make([]queue.Note, 0, len(ns))
	for name, n := range ns {
		if !n.expired(now.UnixMilli()) {
			list = append(list, queue.Note{Name: name, Value: []byte(n.value), At: time.UnixMilli(n.at)})
		}
	}
	return list
}

func splitNotes(head []byte, list []queue.Note) []Command {
	return split(head, len(list), func(to []byte, i int) []byte {
		ttl := (list[i].TTL + time.Millisecond - 1).Milliseconds()
		return putInt(putText(putText(to, list[i].Name), list[i].Value), ttl)
	})
}

func (ns notes) write(c *command, now int64) {
	for c.more() {
		switch name, n := c.text(), (note{c.text(), now, c.int64()}); {
		case c.bad:
		case n.value == "":
			delete(ns, name)
		default:
			ns[name] = n
		}
	}
}

// Post returns the commands that write notes on the board.
func Post(list []queue.Note, wake bool) []Command {
	return splitNotes(putFlag([]byte{kindPost}, wake), list)
}

func (s *State) post(c *command) {
	if c.flag() {
		s.Wakes++
	}
	s.board.write(c, s.Now)
}

// Board returns the notes of the board that have not expired.
func (s *State) Board(now time.Time) []queue.Note { return s.board.list(now) }

// Checkpoint returns the notes of the checkpoint that have not expired.
func (s *State) Checkpoint(now time.Time) []queue.Note { return s.checkpoint.list(now) }
