package kafka

import (
	"context"
	"sync"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

// store is one opening of a route.
type store struct {
	*replica
	options     queue.Options
	letterTopic string
	closing     sync.Once
}

func (s *store) Close() error {
	s.closing.Do(func() { s.backend.drop(s.replica) })
	return nil
}

func (s *store) Append(ctx context.Context, batch []queue.Submission, bounds queue.Bounds) (queue.Appended, error) {
	ids, replays := make([]string, len(batch)), make([]journal.Place, len(batch))
	s.view(func(state *journal.State) {
		for i := range batch {
			replays[i] = state.Place(batch[i].Replay)
		}
	})
	for i := range batch {
		if ids[i] = batch[i].Job.ID; ids[i] == "" {
			ids[i] = queue.NewID()
		}
	}
	appended, err := s.admit(ctx, journal.Admit(batch, ids, replays, bounds))
	for i := range appended.Results {
		if result := &appended.Results[i]; result.Verdict == queue.Admitted || batch[i].Job.ID != "" {
			result.ID = ids[i]
		}
	}
	return appended, err
}

func (s *store) admit(ctx context.Context, commands []journal.Command) (appended queue.Appended, err error) {
	// A full route must not cost the cluster a write for each job that it turns away.
	var refused bool
	refuse := func(state *journal.State) { appended, refused = state.Refuse(commands, s.clock.now()) }
	if s.view(refuse); refused {
		if err := s.catchUp(ctx); err != nil {
			return queue.Appended{}, err
		}
		if s.view(refuse); refused {
			return appended, nil
		}
	}
	results, err := s.write(ctx, bulk, commands...)
	if err != nil {
		return queue.Appended{}, err
	}
	appended = results[0].Appended
	for _, result := range results[1:] {
		earlier := appended.Results
		appended = result.Appended
		appended.Results = append(earlier, appended.Results...)
	}
	return appended, nil
}

func (s *store) Fetch(ctx context.Context, positions []queue.Position) (queue.Batch, error) {
	// An owner whose lease is being renewed is reading the journal as it is written.
	if s.leases.Load() == 0 {
		if err := s.catchUp(ctx); err != nil {
			return queue.Batch{}, err
		}
	}
	refs := make([]journal.Ref, 0, len(positions))
	s.view(func(state *journal.State) {
		for _, position := range positions {
			if ref, unfinished := state.Find(position); unfinished {
				refs = append(refs, ref)
			}
		}
	})
	entries, err := s.entries(ctx, refs)
	if err != nil {
		return queue.Batch{}, err
	}
	return queue.Batch{Entries: entries, Now: s.clock.now()}, nil
}

func (s *store) Settle(ctx context.Context, batch []queue.Settlement) error {
	// Letters are written for no job that is known to have finished, since a reader of the topic would see them.
	settlements := make([]journal.Settlement, 0, len(batch))
	var letters []*queue.Letter
	lettered := map[journal.Place]bool{}
	s.view(func(state *journal.State) {
		for i := range batch {
			one := journal.Settlement{Settlement: &batch[i], Place: state.Place(batch[i].Position)}
			if one.State == queue.DeadLettered {
				if lettered[one.Place] || state.Finished(one.Position) {
					continue
				}
				lettered[one.Place], letters = true, append(letters, one.Letter)
			}
			settlements = append(settlements, one)
		}
	})
	if len(settlements) == 0 {
		return nil
	}
	summaries, values := s.encodeLetters(letters)
	if err := s.storeLetters(ctx, summaries, values); err != nil {
		return err
	}
	for i := range settlements {
		if settlements[i].State == queue.DeadLettered {
			settlements[i].Stored, summaries = summaries[0], summaries[1:]
		}
	}
	_, err := s.write(ctx, outcomes, journal.Settle(settlements, s.options)...)
	return err
}

func (s *store) Lookup(ctx context.Context, id string) (found queue.Found, err error) {
	if err := s.catchUp(ctx); err != nil {
		return found, err
	}
	var known bool
	if s.view(func(state *journal.State) { found, known = state.Lookup(id, s.clock.now()) }); !known {
		return found, queue.ErrNotFound
	}
	return found, nil
}

func (s *store) State(ctx context.Context, bounds queue.Bounds) (queue.State, error) {
	// Every renewal before this instant is folded by catchUp, so a lease that had run out by then has ended.
	asked := s.clock.now()
	if err := s.catchUp(ctx); err != nil {
		return queue.State{}, err
	}
	var answer queue.State
	var flipped bool
	s.view(func(state *journal.State) {
		answer = queue.State{Now: s.clock.now(), Depth: state.Depth(), Backpressure: bounds.Pressed(state.Pressed, state.Depth())}
		answer.Letters, answer.LetterBytes = state.LetterTotals()
		answer.Board, flipped = state.Board(answer.Now), answer.Backpressure != state.Pressed
		if state.Lease.Live(asked) {
			answer.Owner = new(state.Lease.Owner)
		}
	})
	if (flipped || s.clock.stale()) && !s.options.Existing {
		if _, err := s.write(ctx, urgent, journal.Look(bounds)); err != nil {
			return queue.State{}, err
		}
	}
	return answer, nil
}

func (s *store) Post(ctx context.Context, notes []queue.Note, wake bool) error {
	_, err := s.write(ctx, urgent, journal.Post(notes, wake)...)
	return err
}
