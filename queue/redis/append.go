package redis

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/egressshaper/egress-shaper/queue"
)

// A packed entry's value is a nonce, the job's fingerprint and its record.
const packedHeader = nonceSize + 8

// parcel is a run of submissions, packed for the append script. Those that wait while a call is
// under way share the next, so many small Appends cost one round trip and one write to disk.
type parcel struct {
	bounds queue.Bounds
	plan   plan
	values [][]byte
	size   int
	// abandoned is closed when the caller has stopped waiting.
	abandoned <-chan struct{}

	// done is closed when the rest is set.
	done     chan struct{}
	err      error
	results  []queue.Result // for an admitted job, ID is its position
	depth    int
	pressure bool
}

func (s *store) Append(ctx context.Context, batch []queue.Submission, bounds queue.Bounds) (queue.Appended, error) {
	var appended queue.Appended
	for more := true; more; more = len(batch) > 0 {
		p := pack(batch, bounds)
		if err := s.deliver(ctx, p); err != nil {
			return queue.Appended{}, err
		}
		for i := range p.results {
			result := &p.results[i]
			if id := batch[i].Job.ID; id != "" {
				result.ID = id
			} else if result.Verdict == queue.Admitted {
				result.ID = madeID(result.ID, string(p.values[i][:nonceSize]))
			}
		}
		if appended.Results == nil {
			appended.Results = slices.Grow(p.results, len(batch)-len(p.results))
		} else {
			appended.Results = append(appended.Results, p.results...)
		}
		appended.Depth, appended.Backpressure = p.depth, p.pressure
		batch = batch[len(p.values):]
	}
	return appended, nil
}

// pack takes as much from the start of batch as one call may carry.
func pack(batch []queue.Submission, bounds queue.Bounds) *parcel {
	const overhead = 96 // a guess, which saves growing the buffers
	count, room := 0, 0
	for ; count < min(len(batch), chunkItems) && room < chunkBytes; count++ {
		job := &batch[count].Job
		room += overhead + len(job.Body) + len(job.Path)
		for _, header := range job.Headers {
			room += len(header.Name) + len(header.Value) + 2
		}
	}
	p := &parcel{bounds: bounds, done: make(chan struct{}), values: make([][]byte, count), plan: make(plan, 0, 48*count)}
	buffer := make([]byte, 0, room)
	for i := range count {
		job, replay := &batch[i].Job, ""
		if !batch[i].Replay.IsZero() {
			replay = batch[i].Replay.String()
		}
		fingerprint, start := job.Fingerprint(), len(buffer)
		buffer = binary.BigEndian.AppendUint64(buffer, rand.Uint64())
		buffer = queue.AppendRecord(binary.BigEndian.AppendUint64(buffer, fingerprint), job)
		p.values[i] = buffer[start:]
		p.plan = p.plan.flag(job.Priority >= queue.High).texts(job.ID, originOf(job.ID), job.Key, replay).twins(job.Twins(fingerprint))
	}
	p.size = len(buffer)
	return p
}

// deliver puts the parcel in line and waits for its answer.
func (s *store) deliver(ctx context.Context, p *parcel) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p.abandoned = ctx.Done()
	s.mu.Lock()
	if !s.appending && !s.backend.spawn(s.appendWaiting) {
		s.mu.Unlock()
		return errClosed
	}
	s.appending, s.waiting = true, append(s.waiting, p)
	s.mu.Unlock()
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// appendWaiting makes calls until nothing waits.
func (s *store) appendWaiting() {
	for load := s.nextLoad(); len(load) > 0; load = s.nextLoad() {
		err := s.appendLoad(load)
		if err != nil && !errors.Is(err, queue.ErrNoSpace) {
			// Those in line would otherwise each wait out a timeout of their own.
			s.mu.Lock()
			load, s.waiting = append(load, s.waiting...), nil
			s.mu.Unlock()
		}
		for _, p := range load {
			p.err = err
			close(p.done)
		}
	}
}

// nextLoad takes the parcels for one call. When it returns none, its caller must end.
func (s *store) nextLoad() (load []*parcel) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken, items, size := 0, 0, 0
	for _, p := range s.waiting {
		if len(load) > 0 && (p.bounds != load[0].bounds || items+len(p.values) > chunkItems || size+p.size > chunkBytes) {
			break
		}
		taken++
		select {
		case <-p.abandoned:
		default:
			load, items, size = append(load, p), items+len(p.values), size+p.size
		}
	}
	s.waiting = slices.Delete(s.waiting, 0, taken)
	s.appending = len(load) > 0
	return load
}

func (s *store) appendLoad(load []*parcel) error {
	const planArg = 6
	bounds := load[0].bounds
	args := []any{bounds.Max, bounds.PerKey, bounds.On, bounds.Off, bounds.Shed, s.window(), nil}
	var joined []byte
	for _, p := range load {
		joined, args = append(joined, p.plan...), slices.Grow(args, len(p.values))
		for _, value := range p.values {
			args = append(args, value)
		}
	}
	args[planArg] = joined
	r, err := s.once(s.backend.alive, appendScript, args...)
	if err != nil {
		return err
	}
	depth, pressure, words, keyDepths, turn := r.number(0), r.number(1) == 1, r.text(2), r.list(3), 0
	for _, p := range load {
		p.results = make([]queue.Result, len(p.values))
		for i := range p.results {
			result := &p.results[i]
			var word string
			if word, words, _ = strings.Cut(words, " "); strings.Contains(word, "-") {
				depth++
				result.ID, pressure = word, bounds.Pressed(pressure, depth)
			} else {
				verdict, err := strconv.ParseUint(word, 10, 8)
				if err != nil {
					return err
				}
				result.Verdict = queue.Verdict(verdict)
			}
			result.Depth, result.KeyDepth, result.Backpressure = depth, keyDepths.number(turn), pressure
			turn++
		}
		p.depth, p.pressure = depth, pressure
	}
	return nil
}
