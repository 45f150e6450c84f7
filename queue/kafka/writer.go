package kafka

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

// lane says how a command queues. Each lane has its share of every frame, so a flood of jobs
// delays neither the lease nor the checkpoint, and outcomes do not starve the jobs.
type lane int

const (
	urgent lane = iota
	outcomes
	bulk
	lanes
)

// maxCommandBytes leaves room for a job's headers, and for the other lanes in its frame.
const maxCommandBytes = MaxJobBytes + 1<<20

// writer gathers the commands of concurrent callers into frames. One frame is on its way at a time.
type writer struct {
	id   uint64
	wake chan struct{}

	mu     sync.Mutex
	serial uint64
	queues [lanes][]*request
	// sent has the frames that have not been folded yet, oldest first.
	sent []sentFrame
}

// request is one command on its way.
type request struct {
	ctx     context.Context
	command journal.Command
	// answer has room for all the requests of one call.
	answer chan answer
}

type answer struct {
	result journal.Result
	err    error
}

type sentFrame struct {
	serial   uint64
	at       time.Time
	requests []*request
}

func (w *writer) init() { w.id, w.wake = rand.Uint64(), make(chan struct{}, 1) }

// write appends commands in order, and returns their results once this node has folded them.
// After an error, any of them may still take effect.
func (r *replica) write(ctx context.Context, via lane, commands ...journal.Command) ([]journal.Result, error) {
	if err := r.fault(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx) // withdraws the commands that are still queued
	defer cancel()
	answers := make(chan answer, len(commands))
	requests := make([]*request, len(commands))
	for i, command := range commands {
		if len(command) > maxCommandBytes {
			return nil, fmt.Errorf("kafka: a record of %d bytes is over the limit of %d", len(command), MaxJobBytes)
		}
		requests[i] = &request{ctx, command, answers}
	}
	r.writer.enqueue(via, requests)

	results := make([]journal.Result, 0, len(commands))
	timer := time.NewTimer(foldTime)
	defer timer.Stop()
	for len(results) < len(commands) {
		select {
		case a := <-answers:
			if a.err != nil {
				return nil, a.err
			}
			results = append(results, a.result)
			timer.Reset(foldTime)
		case <-timer.C:
			return nil, errBehind
		case <-r.ctx.Done():
			return nil, errClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return results, nil
}

func (w *writer) enqueue(via lane, requests []*request) {
	w.mu.Lock()
	w.queues[via] = append(w.queues[via], requests...)
	w.mu.Unlock()
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// produce sends frames until the replica stops.
func (r *replica) produce() {
	for r.ctx.Err() == nil {
		stamp, commands := r.writer.gather()
		if len(commands) == 0 {
			select {
			case <-r.writer.wake:
			case <-r.ctx.Done():
			}
			continue
		}
		if _, err := r.client.Produce(r.ctx, r.journal, broker.Record{Value: journal.Frame(stamp, commands)}); err != nil {
			r.writer.abort(err)
		}
	}
}

// gather takes the commands of the next frame from the queues.
func (w *writer) gather() (journal.Stamp, []journal.Command) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var commands []journal.Command
	var requests []*request
	for via, queue := range w.queues {
		queue = slices.DeleteFunc(queue, func(q *request) bool { return q.ctx.Err() != nil })
		taken := fitting(queue, journal.FrameBytes, func(q *request) int { return len(q.command) })
		for _, q := range queue[:taken] {
			commands, requests = append(commands, q.command), append(requests, q)
		}
		w.queues[via] = slices.Delete(queue, 0, taken)
	}
	if len(commands) > 0 {
		w.serial++
		w.sent = append(w.sent, sentFrame{w.serial, time.Now(), requests})
	}
	return journal.Stamp{Writer: w.id, Serial: w.serial}, commands
}

// fitting returns how many of the first items fit in so many bytes. The very first always does.
func fitting[T any](items []T, room int, size func(T) int) int {
	for i, item := range items {
		if room -= size(item); room < 0 {
			return max(i, 1)
		}
	}
	return len(items)
}

// abort fails all that is on its way, so that nobody waits their turn to learn that the store is away.
func (w *writer) abort(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, frame := range w.sent {
		fail(frame.requests, err)
	}
	for _, queue := range w.queues {
		fail(queue, err)
	}
	w.sent, w.queues = nil, [lanes][]*request{}
}

func fail(requests []*request, err error) {
	for _, q := range requests {
		q.answer <- answer{err: err}
	}
}

// claim returns a frame that this writer is waiting for, now that it has been folded.
func (w *writer) claim(stamp journal.Stamp) (frame sentFrame) {
	if stamp.Writer != w.id {
		return frame
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.sent) > 0 && w.sent[0].serial <= stamp.Serial {
		if w.sent[0].serial == stamp.Serial {
			frame = w.sent[0]
		} else {
			fail(w.sent[0].requests, errBehind)
		}
		w.sent = slices.Delete(w.sent, 0, 1)
	}
	return frame
}
