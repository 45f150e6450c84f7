package embedded

import (
	"context"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/egressshaper/egress-shaper/queue"
)

// readBytes is about the most that one page of letters, or one batch of a feed, holds.
const readBytes = 4 << 20

// classes are the classes by their tags. A damaged letter has the first.
var classes = [...]queue.Class{queue.Failed, queue.Refused, queue.Deferred}

func packLetter(given *queue.Letter) []byte {
	l := *given
	l.At = time.Time{} // the head has it
	head := record{at: time.Now().UnixNano(), fingerprint: l.Job.Fingerprint(), tag: byte(max(0, slices.Index(classes[:], l.Class)))}
	names := [3]string{l.Job.ID}
	copy(names[1:], l.Twins())
	return appendRecord(make([]byte, 0, 384+len(l.Job.Body)), head, names, l.AppendJSON)
}

// countLetter adds a letter to the tally or, with a sign of -1, takes it off.
func (t *tally) countLetter(seq uint64, value []byte, sign int) {
	r, _ := parseRecord(value)
	t.letterCounts[r.tag] += sign
	t.letterBytes += int64(sign * len(value))
	for i, name := range r.names {
		x := &t.twins
		if i == 0 {
			x = &t.letterIDs
		}
		switch {
		case len(name) == 0:
		case sign > 0:
			x.add(tagOfBytes(name), seq)
		default:
			x.remove(tagOfBytes(name), seq)
		}
	}
}

// findTwins returns the letters that have any of the names, each once.
func (e *edit) findTwins(names []string) (twins []match) {
	var room [4]uint64
	for _, name := range names {
		for _, seq := range e.twins.find(room[:0], tagOf(name), e.route.last) {
			r, _ := parseRecord(e.letters.get(seq))
			twin := match{seq: seq, fingerprint: r.fingerprint}
			if (string(r.names[1]) == name || string(r.names[2]) == name) && !slices.Contains(twins, twin) {
				twins = append(twins, twin)
			}
		}
	}
	return twins
}

func (e *edit) addLetter(value []byte, replaced []match) error {
	if err := e.removeLetters(replaced); err != nil {
		return err
	}
	seq, err := e.add(e.letters, value)
	e.countLetter(seq, value, 1)
	return err
}

func (e *edit) removeLetters(letters []match) error {
	for _, l := range letters {
		if _, err := e.removeLetter(l.seq); err != nil {
			return err
		}
	}
	return nil
}

func (e *edit) removeLetter(seq uint64) (found bool, err error) {
	value := e.letters.get(seq)
	if value == nil {
		return false, nil
	}
	e.dirty = true
	e.countLetter(seq, value, -1)
	return true, e.letters.delete(seq, value)
}

func (r *route) AddLetters(ctx context.Context, letters []queue.Letter, bounds queue.LetterBounds) ([]string, error) {
	packed, ids := make([][]byte, len(letters)), make([]string, len(letters))
	for i := range letters {
		packed[i] = packLetter(&letters[i])
	}
	size := func(i int) int { return len(packed[i]) }
	err := r.submitEach(ctx, intakeLane, len(letters), size, func(e *edit, i int) (err error) {
		ids[i], err = e.offerLetter(&letters[i], packed[i], bounds)
		return err
	})
	if err != nil {
		return nil, err
	}
	return ids, nil
}

func (e *edit) offerLetter(l *queue.Letter, value []byte, bounds queue.LetterBounds) (id string, err error) {
	head, _ := parseRecord(value)
	twins := e.findTwins(l.Twins())
	count, bytes := 1-len(twins), e.letterBytes+int64(len(value))
	for _, n := range e.letterCounts {
		count += n
	}
	for _, twin := range twins {
		stored := e.letters.get(twin.seq)
		if twin.fingerprint == head.fingerprint {
			r, _ := parseRecord(stored)
			return string(r.id()), nil
		}
		bytes -= int64(len(stored))
	}
	if count > bounds.MaxEntries || bytes > bounds.MaxBytes {
		return "", nil
	}
	return l.Job.ID, e.addLetter(value, twins)
}

func (r *route) RemoveLetters(ctx context.Context, positions []queue.Position) (int, error) {
	found := make([]bool, len(positions))
	err := r.submitEach(ctx, settleLane, len(positions), func(int) int { return 0 }, func(e *edit, i int) (err error) {
		found[i], err = e.removeLetter(seqOf(positions[i]))
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(slices.DeleteFunc(found, func(was bool) bool { return !was })), nil
}

func (r *route) Letters(ctx context.Context, after queue.Position, limit int) (page queue.LetterPage, err error) {
	err = r.view(ctx, func(root *bolt.Bucket) {
		page.Now = time.Now()
		size := 0
		for seq, value := range r.backend.file.log(root, lettersBucket).after(after.Major) {
			if len(page.Letters) >= limit || size >= readBytes {
				break
			}
			page.Letters, size = append(page.Letters, r.readLetter(seq, value, page.Now)), size+len(value)
		}
	})
	return page, err
}

func (r *route) readLetter(seq uint64, value []byte, now time.Time) (l queue.Letter) {
	stored, err := openRecord(seq, value, now)
	if err == nil {
		l, err = queue.ParseLetter(stored.payload)
	}
	if err != nil {
		l = queue.DamagedLetter(r.name, string(stored.id()), stored.payload, err)
	}
	l.Position, l.At = position(seq), stored.time()
	return l
}
