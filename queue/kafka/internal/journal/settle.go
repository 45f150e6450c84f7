package journal

import (
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

var jobStates = []queue.JobState{queue.Queued, queue.Delivered, queue.Cancelled, queue.DeadLettered}

// outcome is what is remembered of a job that was delivered or cancelled.
type outcome struct {
	fingerprint uint64
	until       int64
	status      uint16
	delivered   bool
}

// Settlement is a queue.Settlement whose letter, if any, is in its topic already.
type Settlement struct {
	*queue.Settlement
	Place  Place
	Stored *Letter
}

// Settle returns the commands that apply settlements, and remember outcomes as the options say.
func Settle(batch []Settlement, options queue.Options) []Command {
	head := putInt([]byte{kindSettle}, options.DedupeWindow.Milliseconds(), int64(options.DedupeMaxIDs), options.ReplyBytes)
	return split(head, len(batch), func(to []byte, i int) []byte {
		s := batch[i]
		to = append(putWord(to, s.Place), byte(slices.Index(jobStates, s.State)))
		switch s.State {
		case queue.Queued:
			return putProgress(to, s.Progress)
		case queue.DeadLettered:
			return putLetter(to, s.Stored)
		}
		return putText(putInt(to, s.Status), s.Reply)
	})
}

func putProgress(to []byte, p queue.Progress) []byte {
	packed, _ := p.AppendBinary(make([]byte, 0, 32))
	return putText(to, packed)
}

func readProgress(r *reader, at int64) queue.Progress {
	p := queue.Progress{At: time.UnixMilli(at)}
	if p.UnmarshalBinary(r.bytes()) != nil {
		r.take(-1)
	}
	return p
}

func (s *State) settle(c *command) {
	window, maxIDs, replyBytes := c.int64(), c.int(), c.int64()
	for c.more() {
		here, r := c.here(), s.jobs.at(c.place())
		switch state := jobStates[int(c.byte())%len(jobStates)]; state {
		case queue.Queued:
			if p := readProgress(&c.reader, s.Now); r != nil && !c.bad {
				s.progress[r.place] = p
			}
		case queue.DeadLettered:
			if l := readLetter(&c.reader); r != nil && !c.bad {
				s.letters.store(here, l, s.Now)
				s.finish(r)
			} else if !c.bad {
				s.letters.drop(l.Record)
			}
		default:
			if status, reply := c.int(), c.bytes(); r != nil && !c.bad {
				s.replies.keep(here, r.id, reply)
				s.remember(here, r, outcome{r.value.fingerprint, s.Now + window, uint16(status), state == queue.Delivered})
				s.finish(r)
			}
		}
	}
	s.forget(&s.chosen, maxIDs)
	s.forget(&s.made, maxIDs)
	s.forgetReplies(replyBytes)
}

func (s *State) finish(r *row[job]) {
	if key := r.value.key; s.keys[key] > 1 {
		s.keys[key]--
	} else {
		delete(s.keys, key)
	}
	delete(s.progress, r.place)
	delete(s.moved, r.place)
	s.jobBytes -= int64(r.value.size)
	s.jobs.remove(r)
}

func (s *State) remember(here Place, r *row[job], o outcome) {
	if r.value.flags&isMade != 0 {
		s.made.add(here, r.id, o)
		return
	}
	for _, t := range [...]*table[outcome]{&s.chosen, &s.made} {
		if earlier := t.newest(r.id); earlier != nil {
			t.remove(earlier)
		}
	}
	s.chosen.add(here, r.id, o)
}

// forget drops the oldest outcomes, while they have expired or there are more than maxIDs.
func (s *State) forget(t *table[outcome], maxIDs int) {
	for t.live > 0 && (t.live > maxIDs || t.rows[t.head].value.until <= s.Now) {
		t.remove(&t.rows[t.head])
	}
	t.tidy()
}

func (s *State) outcome(id uint64, now int64) *row[outcome] {
	for _, t := range [...]*table[outcome]{&s.chosen, &s.made} {
		if r := t.newest(id); r != nil && r.value.until > now {
			return r
		}
	}
	return nil
}

// Lookup finds a job by id, as queue.Store.Lookup does.
func (s *State) Lookup(id string, now time.Time) (queue.Found, bool) {
	sum := digest(id)
	if r := s.jobs.newest(sum); r != nil {
		return queue.Found{State: queue.Queued, Position: s.Position(r.place)}, true
	}
	switch o, l := s.outcome(sum, now.UnixMilli()), s.letters.newest(sum); {
	case l != nil && (o == nil || l.place > o.place):
		return queue.Found{State: queue.DeadLettered, Position: s.Position(l.place)}, true
	case o == nil:
		return queue.Found{}, false
	case o.value.delivered:
		return queue.Found{State: queue.Delivered, Status: int(o.value.status), Reply: s.replies.of(o.place)}, true
	}
	return queue.Found{State: queue.Cancelled}, true
}
