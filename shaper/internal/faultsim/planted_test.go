package faultsim

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/history"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// bug is a way to break the product from outside, by changing what its store tells it.
type bug uint8

const (
	settlesBeforeSending bug = iota
	forgetsLimits
	ignoresLease
	marksNothingInFlight
	cancelsBehindOwnersBack
	readsBackwards
	missesAJob
)

// TestPlantedBugsAreCaught proves the checker and the simulation together: the ordinary seeds must
// find each bug, and name the promise that it breaks.
func TestPlantedBugsAreCaught(t *testing.T) {
	atMostOnce := func(s *scenario) bool { return s.config.Delivery == route.AtMostOnce }
	atLeastOnce := func(s *scenario) bool { return !atMostOnce(s) }
	for _, c := range []struct {
		name   string
		bug    bug
		breaks history.Rule
		suits  func(*scenario) bool
	}{
		{"settling before sending", settlesBeforeSending, history.AcceptedIsKept, atLeastOnce},
		{"forgetting the limits", forgetsLimits, history.CapHolds, nil},
		{"ignoring the lease", ignoresLease, history.CapHolds, nil},
		{"a handover that marks nothing in flight", marksNothingInFlight, history.NoRepeats, atLeastOnce},
		{"at_most_once with no intent", marksNothingInFlight, history.NoRepeats, atMostOnce},
		{"a cancel that the owner never hears of", cancelsBehindOwnersBack, history.CancelledUnsent, nil},
		{"reading the log backwards", readsBackwards, history.OrderHolds, func(s *scenario) bool { return s.config.Ordered }},
		{"missing a job", missesAJob, history.BacklogDrains, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			plant := func(store queue.Store) queue.Store { return &buggyStore{Store: store, bug: c.bug} }
			for seed := uint64(1); seed <= 500; seed++ {
				s := newScenario(seed)
				if c.suits != nil && !c.suits(s) {
					continue
				}
				found := history.Check(simulate(t, s, silent, plant))
				if at := slices.IndexFunc(found, func(v history.Violation) bool { return v.Rule == c.breaks }); at >= 0 {
					t.Logf("seed %d: %s", seed, found[at])
					return
				}
			}
			t.Errorf("no seed broke the rule %q", c.breaks)
		})
	}
}

type buggyStore struct {
	queue.Store
	bug bug
	// settled holds the entries that were settled early, so that only a change of owner loses them.
	settled sync.Map
}

func settlementOf(entry *queue.Entry, state queue.JobState) []queue.Settlement {
	job := &entry.Job
	return []queue.Settlement{{Position: entry.Position, ID: job.ID, Key: job.Key, Fingerprint: job.Fingerprint(), State: state}}
}

func (s *buggyStore) Fetch(ctx context.Context, positions []queue.Position) (queue.Batch, error) {
	batch, err := s.Store.Fetch(ctx, positions)
	for _, position := range positions {
		if entry, early := s.settled.Load(position); early {
			batch.Entries = append(batch.Entries, entry.(queue.Entry))
		}
	}
	return batch, err
}

func (s *buggyStore) Settle(ctx context.Context, batch []queue.Settlement) error {
	if s.bug == marksNothingInFlight {
		batch = slices.DeleteFunc(slices.Clone(batch), func(one queue.Settlement) bool { return one.Progress.Sending })
	}
	return s.Store.Settle(ctx, batch)
}

func (s *buggyStore) Post(ctx context.Context, notes []queue.Note, wake bool) error {
	text, cancel := strings.CutPrefix(notes[0].Name, "cancel/")
	position, err := queue.ParsePosition(text)
	if s.bug != cancelsBehindOwnersBack || !cancel || err != nil {
		return s.Store.Post(ctx, notes, wake)
	}
	batch, err := s.Fetch(ctx, []queue.Position{position})
	if len(batch.Entries) == 0 {
		return err
	}
	return s.Settle(ctx, settlementOf(&batch.Entries[0], queue.Cancelled))
}

func (s *buggyStore) Acquire(ctx context.Context, owner queue.Owner) (queue.Lease, error) {
	lease, err := s.Store.Acquire(ctx, owner)
	if err != nil {
		return nil, err
	}
	if s.bug == ignoresLease {
		return ignoredLease{lease}, nil
	}
	return buggyLease{lease, s}, nil
}

type buggyLease struct {
	queue.Lease
	store *buggyStore
}

func (l buggyLease) Checkpoint(ctx context.Context) ([]queue.Note, time.Time, error) {
	notes, now, err := l.Lease.Checkpoint(ctx)
	if l.store.bug == forgetsLimits {
		notes = nil
	}
	return notes, now, err
}

func (l buggyLease) Feed() queue.Feed { return buggyFeed{l.Lease.Feed(), l.store} }

type buggyFeed struct {
	queue.Feed
	store *buggyStore
}

func (f buggyFeed) Next(ctx context.Context, limit int) (queue.Batch, error) {
	batch, err := f.Feed.Next(ctx, limit)
	switch f.store.bug {
	case readsBackwards:
		slices.Reverse(batch.Entries)
	case missesAJob:
		batch.Entries = slices.DeleteFunc(batch.Entries, func(entry queue.Entry) bool { return entry.Job.ID == "j1" })
	case settlesBeforeSending:
		for _, entry := range batch.Entries {
			// Only jobs that a healthy partner takes, which hides the bug until something goes wrong.
			if job := entry.Job; !strings.Contains(job.Path, "?") && job.TTL == 0 &&
				f.store.Settle(ctx, settlementOf(&entry, queue.Delivered)) == nil {
				f.store.settled.Store(entry.Position, entry)
			}
		}
	}
	return batch, err
}

// ignoredLease never tells its holder that it is over.
type ignoredLease struct{ queue.Lease }

func (ignoredLease) Held() bool            { return true }
func (ignoredLease) Done() <-chan struct{} { return nil }

func (l ignoredLease) Save(ctx context.Context, notes []queue.Note) error {
	_ = l.Lease.Save(ctx, notes)
	return nil
}

func (l ignoredLease) Feed() queue.Feed { return ignoredFeed{l.Lease.Feed()} }

type ignoredFeed struct{ queue.Feed }

func (f ignoredFeed) Next(ctx context.Context, limit int) (queue.Batch, error) {
	batch, err := f.Feed.Next(ctx, limit)
	if err != nil {
		<-ctx.Done()
	}
	return batch, err
}
