package simulate

import (
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// An owner gathers outcomes for this long, or to this number, before it stores them. Until then
// their jobs count toward the depth, which at a high rate is a good part of it.
const (
	settleEvery = 15 * time.Millisecond
	settleJobs  = 1024
)

// store keeps the counts that a real store keeps, and has the same bounds judge by them.
type store struct {
	bounds    queue.Bounds
	depth     int
	keyDepths []int32 // jobs with no key are not counted

	finished []uint32 // the keys of the jobs to settle
	settleAt time.Duration

	pressed               bool
	pressedAt, pressedFor time.Duration

	verdicts      [queue.Gone]int
	peak, keyPeak int
	// history, unless nil, keeps each change of depth.
	history []level
}

// level is the depth from an instant on.
type level struct {
	at    time.Duration
	depth int
}

func newStore(bounds queue.Bounds, keys int) store {
	return store{bounds: bounds, keyDepths: make([]int32, keys)}
}

// append reports whether a job is admitted.
func (s *store) append(now time.Duration, submission *queue.Submission, key uint32) bool {
	s.settle(now)
	verdict := s.bounds.Judge(submission, s.depth, int(s.keyDepths[key]), s.pressed)
	if s.verdicts[verdict]++; verdict != queue.Admitted {
		return false
	}
	if key != 0 {
		s.keyDepths[key]++
		s.keyPeak = max(s.keyPeak, int(s.keyDepths[key]))
	}
	s.change(now, 1)
	return true
}

func (s *store) finish(now time.Duration, key uint32) {
	if s.settle(now); len(s.finished) == 0 {
		s.settleAt = now + settleEvery
	}
	if s.finished = append(s.finished, key); len(s.finished) == settleJobs {
		s.settleAt = now
	}
}

// settle takes the finished jobs off the depth, if their time has come by now.
func (s *store) settle(now time.Duration) {
	if len(s.finished) == 0 || now < s.settleAt {
		return
	}
	for _, key := range s.finished {
		if key != 0 {
			s.keyDepths[key]--
		}
	}
	s.change(s.settleAt, -len(s.finished))
	s.finished = s.finished[:0]
}

func (s *store) change(at time.Duration, by int) {
	s.depth += by
	s.peak = max(s.peak, s.depth)
	if s.pressed {
		s.pressedFor += at - s.pressedAt
	}
	s.pressed, s.pressedAt = s.bounds.Pressed(s.pressed, s.depth), at
	if s.history != nil {
		s.history = append(s.history, level{at, s.depth})
	}
}

// close settles what is left at the end of a run.
func (s *store) close(now time.Duration) {
	s.settle(s.settleAt)
	s.change(max(now, s.settleAt), 0)
}

// turnedAway returns how many jobs the bounds did not admit.
func (s *store) turnedAway() int {
	return s.verdicts[queue.Full] + s.verdicts[queue.KeyFull] + s.verdicts[queue.Shed]
}
