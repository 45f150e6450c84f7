package embedded

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// The tags of outcomes.
const (
	deliveredTag = iota
	cancelledTag
)

// outcomeTally covers the outcomes of ids of one origin.
type outcomeTally struct {
	count int
	ids   index
	// oldest is the time of the first outcome, while there is one.
	oldest time.Time
}

func (o *outcomeTally) add(seq uint64, value []byte) {
	r, ok := parseRecord(value)
	if o.count++; o.count == 1 {
		o.oldest = r.time()
	}
	if ok {
		o.ids.add(tagOfBytes(r.id()), seq)
	}
}

// match is a record that was looked for. Its seq is zero where there is none.
type match struct {
	seq         uint64
	fingerprint uint64
	status      uint16
	tag         byte
}

// newest finds the latest record with an id in a log, among those that accept, if not nil, takes.
func (e *edit) newest(log *seqLog, ids *index, id string, accept func(record) bool) match {
	var room [4]uint64
	for _, seq := range ids.find(room[:0], tagOf(id), e.route.last) {
		if r, ok := parseRecord(log.get(seq)); ok && string(r.id()) == id && (accept == nil || accept(r)) {
			return match{seq, r.fingerprint, r.status, r.tag}
		}
	}
	return match{}
}

// outcome finds an id's latest outcome within the dedupe window.
func (e *edit) outcome(id string, deliveredOnly bool) (latest match) {
	accept := func(r record) bool {
		return e.now.Sub(r.time()) < e.route.options.DedupeWindow && (!deliveredOnly || r.tag == deliveredTag)
	}
	for origin, log := range e.outcomeLogs {
		if found := e.newest(log, &e.outcomes[origin].ids, id, accept); found.seq > latest.seq {
			latest = found
		}
	}
	return latest
}

func (e *edit) remember(s *queue.Settlement, origin int) error {
	if e.route.options.DedupeWindow <= 0 || e.route.options.DedupeMaxIDs <= 0 {
		return nil
	}
	head := record{at: e.now.UnixNano(), fingerprint: s.Fingerprint, status: uint16(s.Status), tag: deliveredTag}
	if s.State == queue.Cancelled {
		head.tag = cancelledTag
	}
	value := appendRecord(make([]byte, 0, fixedHead+4+len(s.ID)), head, [3]string{s.ID}, nil)
	seq, err := e.add(e.outcomeLogs[origin], value)
	e.outcomes[origin].add(seq, value)
	e.remembered++
	return errors.Join(err, e.keepReply(seq, s.Reply))
}

// forgetOutcomes deletes up to limit outcomes of each origin: those over the bound, and those past
// the window. It leaves the expired ones until the first is overdue, to delete many at once.
func (e *edit) forgetOutcomes(limit int, overdue time.Duration) error {
	options := &e.route.options
	for origin, log := range e.outcomeLogs {
		o := &e.outcomes[origin]
		if o.count == 0 || o.count <= options.DedupeMaxIDs && e.now.Sub(o.oldest) < options.DedupeWindow+overdue {
			continue
		}
		var gone []uint64
		for seq, value := range log.after(0) {
			r, _ := parseRecord(value) // a damaged one has no time, and so has expired
			o.oldest = r.time()
			if len(gone) == limit || o.count <= options.DedupeMaxIDs && e.now.Sub(o.oldest) < options.DedupeWindow {
				break
			}
			o.count--
			o.ids.remove(tagOfBytes(r.id()), seq)
			gone = append(gone, seq)
		}
		for _, seq := range gone {
			e.dirty = true
			if err := errors.Join(log.delete(seq, log.get(seq)), e.forgetReply(seq)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *route) Lookup(ctx context.Context, id string) (found queue.Found, err error) {
	err = r.control(ctx, func(e *edit) error {
		job, letter, outcome := e.newest(e.jobs, &e.jobIDs, id, nil), e.newest(e.letters, &e.letterIDs, id, nil), e.outcome(id, false)
		switch {
		case job.seq != 0:
			found = queue.Found{State: queue.Queued, Position: position(job.seq)}
		case letter.seq > outcome.seq:
			found = queue.Found{State: queue.DeadLettered, Position: position(letter.seq)}
		case outcome.seq == 0:
			found = queue.Found{}
		case outcome.tag == cancelledTag:
			found = queue.Found{State: queue.Cancelled}
		default:
			found = queue.Found{State: queue.Delivered, Status: int(outcome.status), Reply: slices.Clone(e.replies.get(outcome.seq))}
		}
		return nil
	})
	if err == nil && found.State == "" {
		err = queue.ErrNotFound
	}
	return found, err
}
