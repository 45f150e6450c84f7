package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// store is one route's queue.
type store struct {
	backend *backend
	options queue.Options
	keys    routeKeys

	mu        sync.Mutex
	lanes     []*lane   // those not in use
	waiting   []*parcel // jobs for the next call of the append script
	appending bool      // a goroutine is working through waiting
	sweepAt   time.Time // when an outcome next expires; zero with none known
}

// lane numbers calls that are made one after another. Redis keeps the number and reply of a lane's
// last call, which is how a script knows a repeat.
type lane struct {
	keys   []string
	serial int
}

func (s *store) run(ctx context.Context, script *script, args ...any) (reply, error) {
	return s.backend.link.run(ctx, script, s.keys.all, args...)
}

// once runs a script so that it takes effect once, however often it is sent.
func (s *store) once(ctx context.Context, script *script, args ...any) (reply, error) {
	var l *lane
	s.mu.Lock()
	if last := len(s.lanes) - 1; last >= 0 {
		l, s.lanes = s.lanes[last], s.lanes[:last]
	} else {
		l = &lane{keys: append(slices.Clip(s.keys.all), s.keys.receiptStart+rand.Text())}
	}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lanes = append(s.lanes, l)
	}()
	l.serial++
	args = append([]any{l.serial}, args...)
	r, err := s.backend.link.run(ctx, script, l.keys, args...)
	if errors.Is(err, queue.ErrNoSpace) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if s.backend.relieve(ctx, s) {
			return s.backend.link.run(ctx, script, l.keys, args...)
		}
	}
	return r, err
}

// window is the dedupe window as the scripts take it.
func (s *store) window() int64 { return s.options.DedupeWindow.Microseconds() }

func (s *store) Lookup(ctx context.Context, id string) (queue.Found, error) {
	r, err := s.run(ctx, lookupScript, id, originOf(id), s.window())
	if err != nil {
		return queue.Found{}, err
	}
	if len(r) == 0 {
		return queue.Found{}, queue.ErrNotFound
	}
	position, err := queue.ParsePosition(r.text(1))
	found := queue.Found{State: queue.JobState(r.text(0)), Position: position, Status: r.number(2)}
	if found.State == queue.Delivered {
		found.Reply = append(found.Reply, r.text(3)...)
	}
	return found, err
}

func (s *store) State(ctx context.Context, bounds queue.Bounds) (queue.State, error) {
	classes := []queue.Class{queue.Refused, queue.Deferred, queue.Failed}
	r, err := s.run(ctx, stateScript, bounds.On, bounds.Off, string(classes[0]), string(classes[1]), string(classes[2]))
	if err != nil {
		return queue.State{}, err
	}
	state := queue.State{
		Now: r.time(0), Depth: r.number(1), Backpressure: r.number(2) == 1, Owner: ownerOf(r.text(3)),
		Board: liveNotes(r.list(4), r.time(0)), LetterBytes: element[int64](r, 5), Letters: map[queue.Class]int{},
	}
	for i, class := range classes {
		if count := r.list(6).number(i); count > 0 {
			state.Letters[class] = count
		}
	}
	return state, nil
}

func (s *store) Close() error {
	s.backend.mu.Lock()
	defer s.backend.mu.Unlock()
	delete(s.backend.stores, s)
	return nil
}
