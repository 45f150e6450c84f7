package schedule

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
)

// A note is noteVersion and then fields, each with its length before it: the rest of the pause,
// the rest of the reservation, the governor's ceiling and calm, and for each limit its id, the
// amounts reserved and held, and the states of its sends and its replies.
const (
	noteVersion   = 1
	keyNotePrefix = "key/"

	// transit is how long a request that an earlier owner sent may take to reach the partner.
	transit = time.Second
)

// RouteNote names the note of the route's own limits. Every owner saves it before it sends.
const RouteNote = "route"

func (s *Scheduler) encode(now Time, a *account) queue.Note {
	note, ceiling, calm := queue.Note{Name: RouteNote}, s.governor.ceiling, s.governor.calm
	if a.flow != nil {
		note.Name, ceiling, calm = keyNotePrefix+a.flow.key, 0, 0
	}
	value := append(make([]byte, 0, 64*(1+len(a.buckets))), noteVersion)
	for _, number := range [...]float64{float64(a.pausedUntil - now), float64(a.askedUntil - now), ceiling, float64(calm)} {
		value = appendNumber(value, number)
	}
	var state [64]byte
	var recovery time.Duration
	for i := range a.buckets {
		b := &a.buckets[i]
		reserved := b.asked - b.taken
		value = appendNumber(appendNumber(appendField(value, []byte(b.id)), reserved), b.held)
		if value = appendField(value, b.sends.AppendState(state[:0], now)); b.replies != nil {
			value = appendField(value, b.replies.AppendState(state[:0], now))
		} else {
			value = appendField(value, nil)
		}
		if owed := reserved + b.held; owed > 0 {
			recovery = max(recovery, transit+time.Duration(float64(b.rule.Rate.Period)*(2+owed/b.rule.Rate.Count)))
		}
	}
	if a.flow == nil {
		note.Value = value // kept for good, for the governor's sake
	} else if lasts := max(a.rested()-now, 0) + recovery; lasts > 0 {
		note.Value, note.TTL = value, lasts+time.Second
	}
	return note
}

// Restore loads one note of an earlier owner's checkpoint, which was saved at the given instant.
// Where the note is damaged it takes the limits as used up, and returns an error to report.
func (s *Scheduler) Restore(now Time, note queue.Note, saved Time) error {
	a := &s.shared
	if key, ok := strings.CutPrefix(note.Name, keyNotePrefix); ok {
		f := s.flow(key)
		a = &f.account
		s.arm(f, now)
	} else if note.Name != RouteNote {
		return nil
	}
	if len(note.Value) > 0 && note.Value[0] > noteVersion {
		return fmt.Errorf("checkpoint note %q: %w", note.Name, queue.ErrNewerFormat)
	}
	saved = min(saved, now)
	if err := s.decode(now, a, note.Value, saved); err != nil {
		*a = s.newAccount(a.flow)
		for i := range a.buckets {
			a.buckets[i].sends.Take(saved, a.buckets[i].capacity)
		}
		return fmt.Errorf("checkpoint note %q is damaged, so its limits count as used up: %w", note.Name, err)
	}
	return nil
}

func (s *Scheduler) decode(now Time, a *account, value []byte, saved Time) error {
	if len(value) == 0 || value[0] != noteVersion {
		return errors.New("it has no version")
	}
	r := fieldReader{rest: value[1:]}
	pause, reservation := time.Duration(r.number()), time.Duration(r.number())
	if ceiling, calm := r.number(), time.Duration(r.number()); a.flow == nil {
		s.governor.restore(ceiling, calm)
	}
	if pause > 0 {
		a.pausedUntil = saved + pause
	}
	for len(r.rest) > 0 && r.err == nil {
		id, reserved, held, sends, replies := string(r.field()), r.number(), r.number(), r.field(), r.field()
		at := slices.IndexFunc(a.buckets, func(b bucket) bool { return b.id == id })
		if at < 0 || r.err != nil {
			continue
		}
		b := &a.buckets[at]
		// The earlier owner has stopped by now, whatever it had reserved.
		lastSend := min(saved+reservation, now)
		r.err = restoreLimiter(b.sends, sends, saved, reserved, lastSend)
		if b.replies == nil {
			continue
		}
		if len(replies) == 0 {
			replies = sends
		}
		owed, arrived := reserved+held, lastSend+transit
		if owed > 0 && arrived > now {
			b.held, b.unheard, a.unheardUntil, owed = owed, owed, arrived, 0
		}
		r.err = errors.Join(r.err, restoreLimiter(b.replies, replies, saved, owed, arrived))
	}
	return r.err
}

func restoreLimiter(l limit.Limiter, state []byte, saved Time, owed float64, at Time) error {
	err := l.Restore(state, saved)
	if err == nil && owed > 0 {
		l.Take(at, owed)
	}
	return err
}

func appendField(to, field []byte) []byte {
	return append(binary.AppendUvarint(to, uint64(len(field))), field...)
}

// appendNumber writes an empty field for a number that is not above zero.
func appendNumber(to []byte, number float64) []byte {
	if number <= 0 {
		return appendField(to, nil)
	}
	return binary.BigEndian.AppendUint64(append(to, 8), math.Float64bits(number))
}

type fieldReader struct {
	rest []byte
	err  error
}

func (r *fieldReader) field() []byte {
	length, width := binary.Uvarint(r.rest)
	if width <= 0 || length > uint64(len(r.rest)-width) {
		r.rest, r.err = nil, errors.New("it is cut short")
		return nil
	}
	field := r.rest[width:][:length]
	r.rest = r.rest[width+len(field):]
	return field
}

func (r *fieldReader) number() float64 {
	field := r.field()
	if len(field) == 0 {
		return 0
	}
	if len(field) == 8 {
		if number := math.Float64frombits(binary.BigEndian.Uint64(field)); number > 0 && number < float64(Never/2) {
			return number
		}
	}
	r.err = errors.New("it holds a bad number")
	return 0
}
