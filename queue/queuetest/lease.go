package queuetest

import (
	"context"
	"errors"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

var leaseCases = []testCase{
	{"LeaseIsHeldUntilReleased", leaseIsHeldUntilReleased},
	{"Takeover", takeover},
	{"FeedReadsEachJobOnce", feedReadsEachJobOnce},
	{"FeedFollowsConcurrentAppends", feedFollowsConcurrentAppends},
	{"FeedWaitsUntilItsContextEnds", feedWaitsUntilItsContextEnds},
}

func owner(node string) queue.Owner {
	return queue.Owner{Node: node, URL: "http://" + node + ".invalid"}
}

// heldLease is a lease that the rig releases when the node stops, unless the case has.
type heldLease struct {
	queue.Lease
	released bool
}

func (r *rig) hold(lease queue.Lease) *heldLease {
	held := &heldLease{Lease: lease}
	r.opened = append(r.opened, func() error {
		if held.released {
			return nil
		}
		return lease.Release(r.ctx)
	})
	return held
}

func (r *rig) acquire(node string) *heldLease {
	r.Helper()
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel() // the lease outlives it
	lease, err := r.store.Acquire(ctx, owner(node))
	r.ok("Acquire", err)
	return r.hold(lease)
}

func (r *rig) release(lease *heldLease) {
	r.Helper()
	lease.released = true
	r.ok("Release", lease.Release(r.ctx))
}

func (r *rig) ownerBecomes(want *queue.Owner) {
	r.Helper()
	r.eventually("State names the owner, or none", func() bool {
		got := r.state(roomy).Owner
		return got == want || got != nil && want != nil && *got == *want
	})
}

// read takes exactly n entries from a feed.
func (r *rig) read(feed queue.Feed, n int) (entries []queue.Entry) {
	r.Helper()
	for len(entries) < n {
		limit := min(n-len(entries), 4000)
		batch, err := feed.Next(r.ctx, limit)
		if err != nil {
			r.Fatalf("Next, after %d of %d entries: %v", len(entries), n, err)
		}
		r.that(len(batch.Entries) <= limit, "Next gave %d entries, over its limit of %d", len(batch.Entries), limit)
		r.that(len(batch.Entries) > 0 || batch.Woken, "Next returned with nothing to say")
		if len(batch.Entries) > 0 {
			r.dated("Batch.Now", batch.Now)
		}
		entries = append(entries, batch.Entries...)
	}
	return entries
}

// ends checks that a feed has given all that it had: a job added now is the next.
func (r *rig) ends(feed queue.Feed) {
	r.Helper()
	ids := r.admit(job("end-" + queue.NewID()))
	equal(r, "the job after the last", entryIDs(r.read(feed, 1)), ids)
}

func leaseIsHeldUntilReleased(r *rig) {
	lease := r.acquire("one")
	r.ownerBecomes(new(owner("one")))
	select {
	case <-lease.Done():
		r.Fatal("Done is closed for a lease that nobody else wants")
	case <-time.After(5 * time.Second): // longer than a lease lasts without renewal, on Redis
	}
	r.that(lease.Held(), "the lease was not renewed")
	r.save(lease, note("n", "1"))

	r.release(lease)
	r.that(!lease.Held(), "a released lease is held")
	r.fenced(lease)
	r.ownerBecomes(nil)
	equal(r, "checkpoint", r.checkpoint(r.acquire("one")), map[string]string{"n": "1"})
	r.that(!lease.Held(), "a released lease came back with the next one of its node")
	r.fenced(lease)
}

func (r *rig) fenced(lease queue.Lease) {
	r.Helper()
	err := lease.Save(r.ctx, []queue.Note{note("n", "stale")})
	r.that(errors.Is(err, queue.ErrLeaseLost), "Save under a lease that has ended gave %v, not ErrLeaseLost", err)
}

func takeover(r *rig) {
	first := r.acquire("one")
	r.admit(numbered("j", 5)...)
	fed := r.read(first.Feed(), 5)
	r.finish(queue.Delivered, fed[1], fed[4])
	r.settle(progressOf(fed[2], queue.Progress{Attempts: 2, Sending: true}))
	r.save(first, note("n", "first"))

	standby := r.peer()
	impatient, cancel := context.WithTimeout(r.ctx, quiet)
	defer cancel()
	_, err := standby.store.Acquire(impatient, owner("two"))
	r.that(err != nil, "two nodes hold one lease")

	var lease queue.Lease
	acquired := make(chan error, 1)
	go func() {
		var err error
		lease, err = standby.store.Acquire(r.ctx, owner("two"))
		acquired <- err
	}()
	select {
	case err := <-acquired:
		r.Fatalf("Acquire returned %v while another node held the lease", err)
	case <-time.After(3 * quiet):
	}
	r.release(first)
	r.ok("Acquire", <-acquired)
	second := standby.hold(lease)
	r.that(second.Held() && !first.Held(), "after the takeover, Held is %v for the new lease and %v for the old", second.Held(), first.Held())
	r.ownerBecomes(new(owner("two")))

	r.fenced(first)
	equal(r, "checkpoint", standby.checkpoint(second), map[string]string{"n": "first"})
	feed := second.Feed()
	left := standby.read(feed, 3)
	equal(r, "jobs left", entryIDs(left), []string{"j0", "j2", "j3"})
	r.progressIs(left[1], queue.Progress{Attempts: 2, Sending: true})
	standby.ends(feed)

	// A reply that reaches the old owner late is still true.
	r.finish(queue.Delivered, fed[0])
	r.eventually("the new owner sees the late outcome", func() bool { return len(standby.fetch(fed[0].Position)) == 0 })
}

func revokedLeaseIsFenced(r *rig) {
	first := r.acquire("one")
	r.save(first, note("n", "first"))
	r.factory.Revoke(r.T, r.options.Route)
	standby := r.peer()
	second := standby.acquire("two")
	r.that(!first.Held(), "two nodes hold one lease")
	standby.save(second, note("n", "second"))
	r.fenced(first)
	select {
	case <-first.Done():
	case <-time.After(settling):
		r.Fatal("Done is not closed for a lost lease")
	}
	first.released = true
	_ = first.Release(r.ctx) // it may say that the lease was lost
	standby.save(second, note("m", "still mine"))
	equal(r, "checkpoint", standby.checkpoint(second), map[string]string{"n": "second", "m": "still mine"})
	r.ownerBecomes(new(owner("two")))
}

func feedReadsEachJobOnce(r *rig) {
	e := r.enqueue(numbered("j", 10)...)
	r.finish(queue.Delivered, e[0], e[5], e[9])
	lease := r.acquire("one")
	feed := lease.Feed()
	equal(r, "the first three", entryIDs(r.read(feed, 3)), []string{"j1", "j2", "j3"})
	r.settle(progressOf(e[1], queue.Progress{Attempts: 1}), r.settlement(e[2], queue.Cancelled))
	equal(r, "the rest", entryIDs(r.read(feed, 4)), []string{"j4", "j6", "j7", "j8"})
	r.ends(feed)
	equal(r, "a new reading", entryIDs(r.read(lease.Feed(), 3)), []string{"j1", "j3", "j4"})
}

func feedFollowsConcurrentAppends(r *rig) {
	feed := r.acquire("one").Feed()
	produced := make(chan struct{})
	defer func() { <-produced }()
	go func() {
		defer close(produced)
		r.race(roomy, func(producer, round int) []queue.Job {
			return []queue.Job{{Key: string(rune('a' + producer)), Cost: float64(round)}}
		})
	}()
	next := map[string]float64{}
	for range 80 {
		e := r.read(feed, 1)[0]
		equal(r, "round of producer "+e.Job.Key, e.Job.Cost, next[e.Job.Key])
		next[e.Job.Key]++
		r.finish(queue.Delivered, e)
	}
	r.depthIs(0)
	r.ends(feed)
}

func feedWaitsUntilItsContextEnds(r *rig) {
	r.admit(job("a"))
	feed := r.acquire("one").Feed()
	ctx, cancel := context.WithCancel(r.ctx)
	start := time.Now()
	defer time.AfterFunc(quiet, cancel).Stop()
	for calls := 0; ; calls++ {
		batch, err := feed.Next(ctx, 0)
		if err != nil {
			r.that(ctx.Err() != nil, "Next: %v", err)
			break
		}
		r.that(len(batch.Entries) == 0 && batch.Woken && calls < 10, "call %d of Next with limit zero gave %+v", calls, batch)
	}
	r.that(time.Since(start) < settling/3, "Next returned %v after its context ended", time.Since(start)-quiet)
}
