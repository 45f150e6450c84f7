//go:build brokers && unix

package redis

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/redistest"
	"github.com/egressshaper/egress-shaper/queue"
)

func TestMemoryForAQueuedJob(t *testing.T) {
	t.Parallel()
	const count, most = 20_000, 377
	server := redistest.Start(t)
	n := newNode(t, configOf(server))
	before := infoOf(t, server).number("used_memory")
	n.add(jobs(count, 200)...)
	each := (infoOf(t, server).number("used_memory") - before) / count
	t.Logf("%d bytes for a job of 200", each)
	if each < 200 || each >= most {
		t.Errorf("a job of 200 bytes takes %d; want under %d", each, most)
	}
}

// fill appends until Redis is full, and returns how many jobs it took.
func (n *node) fill(batch []queue.Submission) (taken int) {
	n.t.Helper()
	for range 10_000 {
		_, err := n.Append(n.t.Context(), batch, roomy)
		if errors.Is(err, queue.ErrNoSpace) {
			return taken
		}
		must(n.t, err)
		taken += len(batch)
	}
	n.t.Fatal("Redis never filled")
	return 0
}

func TestAFullRedisStillDrains(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--maxmemory", "16mb")
	taken := newNode(t, configOf(server)).fill(jobs(1, 64<<10))
	cli(t, server, "config", "set", "maxmemory", "8mb")

	n := newNode(t, configOf(server)) // a drainer that starts only now
	_, err := n.AddLetters(t.Context(), []queue.Letter{{Class: queue.Refused, Job: queue.Job{ID: "a"}}}, queue.LetterBounds{MaxEntries: 9, MaxBytes: 999})
	if !errors.Is(err, queue.ErrNoSpace) || !strings.Contains(err.Error(), "maxmemory") {
		t.Errorf("AddLetters gave %v", err)
	}
	lease := n.own("one")
	notes := []queue.Note{{Name: "n", Value: []byte("v")}}
	must(t, lease.Save(t.Context(), notes))
	must(t, n.Post(t.Context(), notes, false))
	if depth := n.state().Depth; depth != taken || taken < 100 {
		t.Fatalf("%d jobs were taken, and the depth is %d", taken, depth)
	}
	n.drain(lease.Feed(), taken)
	n.add(jobs(1, 64<<10)...)
}

func TestOutcomesDoNotKeepRedisFull(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--maxmemory", "6mb")
	n := newNode(t, configOf(server))
	feed := n.own("one").Feed()
	n.add(queue.Submission{Job: queue.Job{ID: "chosen"}})
	n.drain(feed, 1)
	// Remembering them all would take about twice the memory that there is.
	var last queue.Entry
	for range 160 {
		eventually(t, "there is room", func() bool {
			_, err := n.Append(t.Context(), jobs(500, 10), roomy)
			return err == nil
		})
		last = n.drain(feed, 500)[499]
	}
	for _, id := range []string{"chosen", last.Job.ID} {
		if found, err := n.Lookup(t.Context(), id); found.State != queue.Delivered {
			t.Errorf("%s gives %+v, %v", id, found, err)
		}
	}
	if count := strings.Count(n.log(), "forgetting finished jobs"); count != 1 {
		t.Errorf("want one warning, have:\n%s", n.log())
	}
}

func TestAnIdleRouteFreesItsOutcomesAndNotes(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n := newNode(t, configOf(server))
	var err error
	must(t, n.Close())
	n.Store, err = n.backend.Open(t.Context(), queue.Options{Route: "crm", DedupeWindow: time.Second, DedupeMaxIDs: 10_000})
	must(t, err)
	batch := jobs(5000, 10)
	for i := range batch[:2500] {
		batch[i].Job.ID = strconv.Itoa(i)
	}
	n.add(batch...)
	lease := n.own("one")
	must(t, lease.Save(t.Context(), []queue.Note{{Name: "n", Value: []byte("v"), TTL: time.Millisecond}}))
	n.drain(lease.Feed(), len(batch))
	eventually(t, "only the lease, the stream and receipts are left", func() bool {
		must(t, lease.Save(t.Context(), nil))
		for _, key := range strings.Fields(cli(t, server, "keys", "shaper:{crm}::*")) {
			if name, _, _ := strings.Cut(strings.TrimPrefix(key, "shaper:{crm}::"), ":"); name != "lease" && name != "meta" && name != "receipt" {
				return false
			}
		}
		return true
	})
}
