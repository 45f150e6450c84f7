package embedded

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/egressshaper/egress-shaper/queue"
)

func TestFullDiskRefusesJobsAndStillDrains(t *testing.T) {
	const total = 10 << 30
	var free atomic.Int64
	free.Store(total)
	f := open(t, t.TempDir(), func(s *settings) {
		s.diskSize = func(string) (int64, int64, error) { return free.Load(), total, nil }
	})
	f.add(batchOf("old", 100, 200))

	free.Store(maxReserve + 4<<20)
	if _, err := f.Append(t.Context(), batchOf("large", 20, 900_000), roomy); !errors.Is(err, queue.ErrNoSpace) {
		t.Fatalf("a batch that would eat the reserve gave %v", err)
	}
	f.add(batchOf("small", 1, 200))

	free.Store(maxReserve / 2)
	_, appendErr := f.Append(t.Context(), batchOf("new", 1, 200), roomy)
	_, letterErr := f.AddLetters(t.Context(), []queue.Letter{{Job: queue.Job{ID: "l"}}}, queue.LetterBounds{MaxEntries: 1, MaxBytes: 1 << 20})
	if !errors.Is(appendErr, queue.ErrNoSpace) || !errors.Is(letterErr, queue.ErrNoSpace) {
		t.Fatalf("got %v and %v, want ErrNoSpace", appendErr, letterErr)
	}
	if n := len(f.drain()); n != 101 {
		t.Fatalf("drained %d jobs, want 101", n)
	}
	free.Store(total)
	f.add(batchOf("new", 1, 200))
}

// stored counts the keys in one of the route's buckets.
func (f fixture) stored(bucket []byte) (n int) {
	f.Helper()
	check(f.T, f.view(f.Context(), func(root *bolt.Bucket) { n = root.Bucket(bucket).Stats().KeyN }))
	return n
}

// file returns the number of the last commit, and the size of the pages in use or free.
func (f fixture) file() (commits int, size int64) {
	f.Helper()
	check(f.T, f.view(f.Context(), func(root *bolt.Bucket) { commits, size = root.Tx().ID(), root.Tx().Size() }))
	return commits, size
}

func TestWhatExpiresIsReclaimedAndThenAllIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		f := open(t, dir)
		f.add(batchOf("j", 2*sweepLimit+1, 1))
		f.drain()
		check(t, f.Post(t.Context(), []queue.Note{{Name: "a", Value: []byte("1"), TTL: 2 * time.Hour}, {Name: "b", Value: []byte("1")}}, false))
		check(t, f.backend.Close())
		f = open(t, dir)
		f.add(batchOf("waiting", 1, 1))

		after := func(wait time.Duration, outcomes, notes int) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			if o, n := f.stored(outcomeBuckets[chosen]), f.stored(boardBucket); o != outcomes || n != notes {
				t.Fatalf("%d outcomes and %d notes are stored, want %d and %d", o, n, outcomes, notes)
			}
		}
		after(time.Hour-time.Second, 2*sweepLimit+1, 2)
		after(2*sweepDelay, 0, 2)
		after(time.Hour, 0, 1)

		before, _ := f.file()
		f.state()
		f.add(batchOf("waiting", 1, 1)) // a duplicate
		time.Sleep(24 * time.Hour)
		if now, _ := f.file(); now != before || f.backend.sweep.timer != nil {
			t.Fatalf("with nothing to do there were %d commits, and the timer is %v", now-before, f.backend.sweep.timer)
		}
	})
}

func TestSteadyTrafficDoesNotGrowTheFile(t *testing.T) {
	f := open(t, t.TempDir())
	_, err := f.backend.Open(t.Context(), queue.Options{Route: "r", DedupeWindow: time.Hour, DedupeMaxIDs: 500})
	check(t, err)
	var early int64
	for round := range 30 {
		f.add(append(batchOf(queue.NewID(), 500, 200), batchOf(queue.NewID(), 3, 100_000)...))
		f.drain()
		if round == 4 {
			_, early = f.file()
		}
	}
	if _, late := f.file(); late > 2*early {
		t.Errorf("the file grew from %d to %d bytes", early, late)
	}
	if n := f.stored(outcomeBuckets[chosen]); n != 500 {
		t.Errorf("%d outcomes are stored, and the bound is 500", n)
	}
}
