package journal

import (
	"math"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// Admit returns the commands that submit a batch. Each job has the id, and the place of the letter
// to replay or else zero, at its own index.
func Admit(batch []queue.Submission, ids []string, replays []Place, bounds queue.Bounds) []Command {
	return split(putBounds([]byte{kindAdmit}, bounds), len(batch), func(to []byte, i int) []byte {
		if to = putFlag(to, !batch[i].Replay.IsZero()); !batch[i].Replay.IsZero() {
			to = putWord(to, replays[i])
		}
		return putItem(to, &queue.Entry{Job: batch[i].Job}, ids[i])
	})
}

// Look returns the command that passes the backpressure bit through bounds.
func Look(bounds queue.Bounds) Command { return putBounds([]byte{kindLook}, bounds) }

func putBounds(to []byte, b queue.Bounds) []byte {
	return putFlag(putInt(to, b.Max, b.PerKey, b.On, b.Off), b.Shed)
}

func readBounds(c *command) queue.Bounds {
	return queue.Bounds{Max: c.int(), PerKey: c.int(), On: c.int(), Off: c.int(), Shed: c.flag()}
}

// submission is one job of an Admit command.
type submission struct {
	item
	place, letter Place
	replay        bool
}

func readSubmission(c *command) (sub submission) {
	if sub.replay = c.flag(); sub.replay {
		sub.letter = c.place()
	}
	sub.place = c.here()
	sub.item = readItem(&c.reader)
	return sub
}

func (s *State) admit(c *command) queue.Appended {
	bounds := readBounds(c)
	s.Pressed = bounds.Pressed(s.Pressed, s.Depth())
	var results []queue.Result
	for c.more() {
		sub := readSubmission(c)
		if c.bad {
			break
		}
		verdict := s.judge(&sub, bounds, s.Now)
		if verdict == queue.Admitted {
			if sub.replay {
				s.letters.discard(s.letters.at(sub.letter))
			} else {
				s.retireTwins(&sub.item)
			}
			s.enqueue(sub.place, digestBytes(sub.id), sub.job)
			s.Pressed = bounds.Pressed(s.Pressed, s.Depth())
		}
		results = append(results, s.result(verdict, sub.key))
	}
	return queue.Appended{Results: results, Depth: s.Depth(), Backpressure: s.Pressed}
}

// Refuse answers Admit commands that would change nothing, so that they need not be written.
// It reports false if they would change something.
func (s *State) Refuse(commands []Command, now time.Time) (queue.Appended, bool) {
	appended := queue.Appended{Depth: s.Depth(), Backpressure: s.Pressed}
	for _, data := range commands {
		c := &command{reader: reader{data: data, at: 1}}
		bounds := readBounds(c)
		if bounds.Pressed(s.Pressed, s.Depth()) != s.Pressed {
			return appended, false
		}
		for c.more() {
			sub := readSubmission(c)
			verdict := s.judge(&sub, bounds, now.UnixMilli())
			if verdict == queue.Admitted {
				return appended, false
			}
			appended.Results = append(appended.Results, s.result(verdict, sub.key))
		}
	}
	return appended, true
}

func (s *State) result(verdict queue.Verdict, key uint64) queue.Result {
	return queue.Result{Verdict: verdict, Depth: s.Depth(), KeyDepth: int(s.keys[key]), Backpressure: s.Pressed}
}

func (s *State) judge(sub *submission, bounds queue.Bounds, now int64) queue.Verdict {
	var sketch queue.Submission
	if sub.replay {
		if s.letters.at(sub.letter) == nil {
			return queue.Gone
		}
		sketch.Replay.Minor = math.MaxUint64
	} else if verdict := s.recognize(&sub.item, now); verdict != queue.Admitted {
		return verdict
	}
	if sub.flags&isHigh != 0 {
		sketch.Job.Priority = queue.High
	}
	return bounds.Judge(&sketch, s.Depth(), int(s.keys[sub.key]), s.Pressed)
}

// recognize returns Duplicate or Conflict for an id that is queued or delivered, and else Admitted.
func (s *State) recognize(it *item, now int64) queue.Verdict {
	verdict := queue.Admitted
	if it.flags&isMade != 0 {
		return verdict
	}
	id := digestBytes(it.id)
	for r := range s.jobs.with(id) {
		if r.value.fingerprint == it.fingerprint {
			return queue.Duplicate
		}
		verdict = queue.Conflict
	}
	if r := s.outcome(id, now); verdict == queue.Admitted && r != nil && r.value.delivered {
		if r.value.fingerprint == it.fingerprint {
			return queue.Duplicate
		}
		return queue.Conflict
	}
	return verdict
}

func (s *State) enqueue(place Place, id uint64, j job) {
	s.jobs.add(place, id, j)
	s.jobBytes += int64(j.size)
	if j.key != 0 {
		s.keys[j.key]++
	}
}

func (s *State) retireTwins(it *item) {
	if len(s.letters.twins) == 0 {
		return
	}
	var given queue.Job
	if it.flags&isMade == 0 {
		given.ID = string(it.id)
	}
	for _, name := range given.Twins(it.fingerprint) {
		s.letters.discard(s.letters.twin(digest(name)))
	}
}
