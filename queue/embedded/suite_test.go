package embedded

import (
	"bytes"
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/queuetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestContract(t *testing.T) {
	dir := t.TempDir()
	queuetest.Run(t, queuetest.Factory{Open: func(t *testing.T) queue.Backend {
		b, err := Open(dir, nil)
		check(t, err)
		return b
	}})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var roomy = queue.Bounds{Max: 1 << 30}

// fixture is a store with one route open, seen from inside.
type fixture struct {
	*testing.T
	*route
}

func open(t *testing.T, dir string, options ...Option) fixture {
	t.Helper()
	b, err := Open(dir, nil, append(options, NoSync())...)
	check(t, err)
	t.Cleanup(func() { check(t, b.Close()) })
	store, err := b.Open(t.Context(), queue.Options{Route: "r", DedupeWindow: time.Hour, DedupeMaxIDs: 100_000})
	check(t, err)
	return fixture{t, store.(*route)}
}

func batchOf(prefix string, n, size int) []queue.Submission {
	batch := make([]queue.Submission, n)
	for i := range batch {
		batch[i].Job = queue.Job{ID: prefix + strconv.Itoa(i), Key: "k", Body: bytes.Repeat([]byte("b"), size)}
	}
	return batch
}

func (f fixture) add(batch []queue.Submission) queue.Appended {
	f.Helper()
	appended, err := f.Append(f.Context(), batch, roomy)
	check(f.T, err)
	return appended
}

func (f fixture) state() queue.State {
	f.Helper()
	state, err := f.State(f.Context(), roomy)
	check(f.T, err)
	return state
}

// drain delivers every job as an owner would, and returns the entries.
func (f fixture) drain() (all []queue.Entry) {
	f.Helper()
	lease, err := f.Acquire(f.Context(), queue.Owner{Node: "n"})
	check(f.T, err)
	for feed := lease.Feed(); f.state().Depth > 0; {
		batch, err := feed.Next(f.Context(), 500)
		check(f.T, err)
		check(f.T, lease.Save(f.Context(), []queue.Note{{Name: "limit", Value: []byte("1")}}))
		var outcomes []queue.Settlement
		for _, e := range batch.Entries {
			outcomes = append(outcomes, queue.Settlement{Position: e.Position, ID: e.Job.ID, Fingerprint: e.Job.Fingerprint(), State: queue.Delivered})
		}
		check(f.T, f.Settle(f.Context(), outcomes))
		all = append(all, batch.Entries...)
	}
	check(f.T, lease.Release(f.Context()))
	return all
}
