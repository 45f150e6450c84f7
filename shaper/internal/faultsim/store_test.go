package faultsim

import (
	"context"
	"slices"

	"github.com/egressshaper/egress-shaper/queue"
)

// remoteBackend is the embedded store as one process would see a broker: over its link, and with a
// clock of its own. Slices are copied, since a request may arrive after its caller has moved on.
type remoteBackend struct {
	queue.Backend
	*process
}

func (b remoteBackend) Open(ctx context.Context, options queue.Options) (queue.Store, error) {
	store, err := call(ctx, b.link, func(ctx context.Context) (queue.Store, error) { return b.Backend.Open(ctx, options) })
	if err != nil {
		return nil, err
	}
	return b.world.plant(&remoteStore{store, b.process}), nil
}

type remoteStore struct {
	near queue.Store
	*process
}

func (s *remoteStore) Append(ctx context.Context, batch []queue.Submission, bounds queue.Bounds) (queue.Appended, error) {
	batch = slices.Clone(batch)
	return call(ctx, s.link, func(ctx context.Context) (queue.Appended, error) { return s.near.Append(ctx, batch, bounds) })
}

func (s *remoteStore) Fetch(ctx context.Context, positions []queue.Position) (queue.Batch, error) {
	positions = slices.Clone(positions)
	return call(ctx, s.link, func(ctx context.Context) (queue.Batch, error) { return s.dated(s.near.Fetch(ctx, positions)) })
}

func (s *remoteStore) dated(batch queue.Batch, err error) (queue.Batch, error) {
	s.world.clock.restamp(&batch.Now)
	for i := range batch.Entries {
		entry := &batch.Entries[i]
		if s.world.clock.restamp(&entry.At); entry.Progress != nil {
			s.world.clock.restamp(&entry.Progress.At)
		}
	}
	return batch, err
}

func (s *remoteStore) dateNotes(notes []queue.Note) {
	for i := range notes {
		s.world.clock.restamp(&notes[i].At)
	}
}

func (s *remoteStore) Settle(ctx context.Context, batch []queue.Settlement) error {
	batch = slices.Clone(batch)
	return order(ctx, s.link, func(ctx context.Context) error { return s.near.Settle(ctx, batch) })
}

func (s *remoteStore) Lookup(ctx context.Context, id string) (queue.Found, error) {
	return call(ctx, s.link, func(ctx context.Context) (queue.Found, error) { return s.near.Lookup(ctx, id) })
}

func (s *remoteStore) State(ctx context.Context, bounds queue.Bounds) (queue.State, error) {
	return call(ctx, s.link, func(ctx context.Context) (queue.State, error) {
		state, err := s.near.State(ctx, bounds)
		s.world.clock.restamp(&state.Now)
		s.dateNotes(state.Board)
		return state, err
	})
}

func (s *remoteStore) Post(ctx context.Context, notes []queue.Note, wake bool) error {
	notes = slices.Clone(notes)
	return order(ctx, s.link, func(ctx context.Context) error { return s.near.Post(ctx, notes, wake) })
}

func (s *remoteStore) AddLetters(ctx context.Context, letters []queue.Letter, bounds queue.LetterBounds) ([]string, error) {
	letters = slices.Clone(letters)
	return call(ctx, s.link, func(ctx context.Context) ([]string, error) { return s.near.AddLetters(ctx, letters, bounds) })
}

func (s *remoteStore) Letters(ctx context.Context, after queue.Position, limit int) (queue.LetterPage, error) {
	return call(ctx, s.link, func(ctx context.Context) (queue.LetterPage, error) {
		page, err := s.near.Letters(ctx, after, limit)
		s.world.clock.restamp(&page.Now)
		for i := range page.Letters {
			s.world.clock.restamp(&page.Letters[i].At)
		}
		return page, err
	})
}

func (s *remoteStore) RemoveLetters(ctx context.Context, positions []queue.Position) (int, error) {
	positions = slices.Clone(positions)
	return call(ctx, s.link, func(ctx context.Context) (int, error) { return s.near.RemoveLetters(ctx, positions) })
}

func (s *remoteStore) Close() error { return nil }
