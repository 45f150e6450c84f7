package owner

import (
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
)

// disposal is a job that becomes a dead letter while its body is only in the store.
type disposal struct {
	position queue.Position
	size     int
	reason   queue.Reason
	attempts int
	failure  string
	reply    *queue.Reply
}

// expired hears from the scheduler of a job or a call whose time ran out.
func (s *shift) expired(t *schedule.Ticket) {
	d := disposal{position: t.Position, size: t.Size(), reason: queue.Expired, attempts: t.Attempts}
	d.failure = "its ttl ran out before it could be sent"
	if a, tried := t.Cargo.(*attempt); tried && a.call != nil {
		s.answer(a, nil, &WaitError{Wait: max(time.Second, t.Expires-t.Since)})
		return
	} else if tried && a.failure != "" {
		d.failure, d.reply = "its ttl ran out; last, "+a.failure, a.lastReply
	}
	s.loader.uncache(t.Position)
	s.disposals.put(d)
}

// dispose makes the letters of disposals, a batch at a time, so that a mass expiry neither fills
// memory nor holds up the settling of sent jobs.
func (s *shift) dispose() error {
	for s.disposals.filled.wait(s.ctx) {
		for batch := s.disposals.take(fetchJobs); len(batch) > 0; {
			var positions []queue.Position
			for size := 0; len(positions) < len(batch) && size < fetchBytes; {
				d := &batch[len(positions)]
				positions, size = append(positions, d.position), size+d.size
			}
			found, _, err := s.fetch(positions)
			if err != nil {
				return err
			}
			for _, d := range batch[:len(positions)] {
				if entry := found[d.position]; entry != nil {
					s.deadLetter(d.position, queue.Letter{
						Reason: d.reason, Job: entry.Job, Unreadable: entry.Fault != "",
						Attempts: d.attempts, Error: d.failure, Reply: d.reply,
					}, nil)
				}
			}
			if err := s.settler.flush(s.ctx, storeTimeout); err != nil {
				return err
			}
			batch = batch[len(positions):]
		}
	}
	return nil
}
