package owner

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/board"
	"github.com/egressshaper/egress-shaper/shaper/observe"
)

const (
	// cancelRetry is how often a job that was in flight is tried again for cancelling.
	cancelRetry = 100 * time.Millisecond
	pokeTimeout = 2 * time.Second
)

// readBoard returns only orders that were given before the lease ended. Every successor sees those
// before it loads a job, so it cannot send one that is cancelled here.
func (s *shift) readBoard() (board.Board, error) {
	ctx, cancel := context.WithTimeout(s.ctx, storeTimeout)
	defer cancel()
	state, err := s.store.State(ctx, s.config.Bounds())
	if err == nil && !s.lease.Held() {
		return board.Board{}, queue.ErrLeaseLost
	}
	return board.Read(state), err
}

// firstBoard takes in the orders that were given before this shift. It comes before the log is
// read, because a node that finds no owner takes its cancel as done.
func (s *shift) firstBoard() error {
	orders, err := s.readBoard()
	s.reporter.paused = orders.Paused
	s.scheduler.SetPaused(s.now(), orders.Paused)
	for _, position := range orders.Cancels {
		s.cancelledAtStart[position] = true
		s.boardDue.raise()
	}
	return err
}

// followBoard carries out pauses and cancels.
func (s *shift) followBoard() error {
	pending := false
	for pending && s.boardDue.waitAtMost(s.ctx, cancelRetry) || !pending && s.boardDue.wait(s.ctx) {
		pokes := s.pokes.take(math.MaxInt)
		orders, err := s.readBoard()
		if err != nil {
			return err
		}
		s.tendDue.raise()
		cancelling := make(map[queue.Position]bool, len(orders.Cancels))
		for _, position := range orders.Cancels {
			cancelling[position] = true
		}
		s.ask(urgent, func(now time.Duration) {
			s.cancelling = cancelling
			s.setPaused(now, orders.Paused)
		})
		for part := range slices.Chunk(orders.Cancels, fetchJobs) {
			if err := s.cancel(part); err != nil {
				return err
			}
		}
		pending = len(orders.Cancels) > 0
		for _, poke := range pokes {
			poke.raise()
		}
	}
	return nil
}

func (s *shift) setPaused(now time.Duration, paused bool) {
	if paused != s.reporter.paused {
		s.reporter.paused = paused
		s.scheduler.SetPaused(now, paused)
		s.makeReport(now)
		s.changed(observe.Pause, paused, "")
	}
}

// cancel cancels those of the jobs that are not in flight, and withdraws the orders of finished ones.
func (s *shift) cancel(positions []queue.Position) error {
	found, _, err := s.fetch(positions)
	if err != nil {
		return err
	}
	var withdrawn []queue.Note
	for _, position := range positions {
		entry := found[position]
		if entry == nil {
			withdrawn = append(withdrawn, board.Cancel(position, false))
			continue
		}
		s.ask(prompt, func(now time.Duration) {
			if s.scheduler.Cancel(now, position, entry.Job.Key) {
				s.cancelled(entry)
			}
		})
	}
	if err := s.settler.flush(s.ctx, storeTimeout); err != nil || len(withdrawn) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(s.ctx, storeTimeout)
	defer cancel()
	return s.store.Post(ctx, withdrawn, false)
}

func (s *shift) poke() {
	done := newSignal()
	s.pokes.put(done)
	done.waitAtMost(s.ctx, pokeTimeout)
}
