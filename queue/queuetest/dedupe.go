package queuetest

import (
	"fmt"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

var dedupeCases = []testCase{
	{"QueuedAndDeliveredIDsAreKnown", queuedAndDeliveredIDsAreKnown},
	{"DuplicatesInOneBatch", duplicatesInOneBatch},
	{"RacingDuplicates", racingDuplicates},
	{"CancelledAndFailedIDsAreNotKnown", cancelledAndFailedIDsAreNotKnown},
	{"StoreMadeIDs", storeMadeIDs},
	{"StoreMadeIDOfACancelledJobIsFree", storeMadeIDOfACancelledJobIsFree},
	{"DedupeWindow", dedupeWindow},
	{"DedupeBound", dedupeBound},
	{"StoreMadeIDsEvictNoOthers", storeMadeIDsEvictNoOthers},
}

// known checks that the job is a duplicate, and that other content under its id is a conflict.
func (r *rig) known(j queue.Job) {
	r.Helper()
	rescheduled := j
	rescheduled.Priority, rescheduled.Delay = queue.Low, time.Minute
	appended := r.append(roomy, submissions(j, rescheduled, altered(j))...)
	r.verdicts(appended, queue.Duplicate, queue.Duplicate, queue.Conflict)
	equal(r, "id of a duplicate", appended.Results[0].ID, j.ID)
}

func queuedAndDeliveredIDsAreKnown(r *rig) {
	entries := r.enqueue(job("a"), richJob("b"))
	r.known(job("a"))
	r.finish(queue.Delivered, entries[0])
	for range 2 {
		r.known(job("a"))
		r.known(richJob("b"))
		equal(r, "status", r.is("a", queue.Delivered).Status, 201)
		r.depthIs(1)
		r.restart()
	}
	r.admit(withID(job("a"), "A"), withID(job("a"), "a0"))
}

func duplicatesInOneBatch(r *rig) {
	r.verdicts(r.append(roomy, submissions(job("a"), job("a"), altered(job("a")), anonymous("x"), anonymous("x"))...),
		queue.Admitted, queue.Duplicate, queue.Conflict, queue.Admitted, queue.Admitted)
	r.verdicts(r.append(queue.Bounds{Max: 3}, submissions(job("b"), job("b"))...), queue.Full, queue.Full)
	r.depthIs(3)
}

func racingDuplicates(r *rig) {
	results := r.race(roomy, func(_, round int) []queue.Job { return numbered(fmt.Sprint(round, "-"), 2) })
	equal(r, "admitted", len(admittedOf(results)), 20)
	r.depthIs(20)
}

func cancelledAndFailedIDsAreNotKnown(r *rig) {
	entries := r.enqueue(job("cancelled"), job("failed"))
	r.finish(queue.Cancelled, entries[0])
	r.finish(queue.DeadLettered, entries[1])
	r.is("cancelled", queue.Cancelled)
	r.is("failed", queue.DeadLettered)

	again := r.enqueue(altered(job("cancelled")), job("failed"))
	r.that(again[0].Position != entries[0].Position && again[1].Position != entries[1].Position, "a position was used twice")
	r.finish(queue.Delivered, again...)
	r.is("cancelled", queue.Delivered)
	r.is("failed", queue.Delivered)
	r.known(altered(job("cancelled")))

	// The letter of the first try stays, and the newer outcome outlives it.
	r.removeLetters(r.lettersAre("failed")[0].Position)
	r.known(job("failed"))
}

func storeMadeIDs(r *rig) {
	entries := r.enqueue(anonymous("x"), anonymous("x"), anonymous("y"))
	ids := entryIDs(entries)
	r.that(ids[0] != "" && ids[0] != ids[1] && ids[1] != ids[2], "ids are %q", ids)
	r.ok("validating a job with a store-made id", entries[0].Job.Validate())
	other := r.sibling(func(o *queue.Options) { o.Route += "-b" })
	r.that(other.admit(anonymous("x"))[0] != ids[0], "two routes made the same id, and a partner would take one job for a repeat")

	r.finish(queue.Delivered, entries[0])
	for range 2 {
		r.is(ids[0], queue.Delivered)
		r.known(entries[0].Job)
		r.known(entries[1].Job)
		equal(r, "ids fetched", entryIDs(r.fetch(positions(entries)...)), ids[1:])
		r.restart()
	}
	equal(r, "ids fed", entryIDs(r.read(r.acquire("one").Feed(), 2)), ids[1:])
}

func storeMadeIDOfACancelledJobIsFree(r *rig) {
	entries := r.enqueue(anonymous("x"), anonymous("y"))
	r.finish(queue.Cancelled, entries[0])
	r.finish(queue.DeadLettered, entries[1])
	r.is(entries[0].Job.ID, queue.Cancelled)
	r.is(entries[1].Job.ID, queue.DeadLettered)
	r.finish(queue.Delivered, r.enqueue(entries[0].Job, entries[1].Job)...)
	for _, e := range entries {
		r.is(e.Job.ID, queue.Delivered)
		r.known(e.Job)
	}
}

// forgets waits until an id is forgotten. Jobs keep finishing, since a store may tidy only then.
func (r *rig) forgets(id string) {
	r.Helper()
	r.eventually(id+" is forgotten", func() bool {
		if r.lookup(id).State == forgotten {
			return true
		}
		r.finish(queue.Delivered, r.enqueue(job(queue.NewID()), anonymous("filler"))...)
		return false
	})
}

func dedupeWindow(r *rig) {
	const window = 2 * time.Second
	r.reconfigure(func(o *queue.Options) { o.DedupeWindow = window })
	entries := r.enqueue(job("delivered"), anonymous("x"), job("cancelled"), job("failed"), job("waiting"))
	time.Sleep(window / 2) // the window runs from the finish, not from the start
	start := time.Now()
	r.finish(queue.DeadLettered, entries[3])
	r.finish(queue.Delivered, entries[:2]...)
	r.finish(queue.Cancelled, entries[2])
	r.forgets("delivered")
	r.that(time.Since(start) > window-quiet, "an id was forgotten after %v, and the window is %v", time.Since(start), window)
	r.forgets(entries[1].Job.ID)
	r.forgets("cancelled")
	r.is("failed", queue.DeadLettered)
	r.known(job("waiting"))
	r.offer(altered(job("delivered")), queue.Admitted)
}

func dedupeBound(r *rig) {
	const bound = 20
	r.reconfigure(func(o *queue.Options) { o.DedupeMaxIDs = bound })
	r.admit(job("waiting"))
	var oldest, newest []queue.Entry
	for round := range 5 {
		jobs := numbered(fmt.Sprint(round, "-"), bound)
		newest = r.enqueue(append(jobs, each(jobs, func(j queue.Job) queue.Job { return withID(j, "") })...)...)
		r.finish(queue.Delivered, newest...)
		if round == 0 {
			oldest = newest
		}
	}
	for _, e := range newest {
		r.is(e.Job.ID, queue.Delivered)
	}
	for _, e := range oldest {
		r.forgets(e.Job.ID)
	}
	r.known(job("waiting"))
	r.offer(oldest[0].Job, queue.Admitted)
}

func storeMadeIDsEvictNoOthers(r *rig) {
	r.reconfigure(func(o *queue.Options) { o.DedupeMaxIDs = 5 })
	r.finish(queue.Delivered, r.enqueue(numbered("chosen", 5)...)...)
	for range 3 {
		r.finish(queue.Delivered, r.enqueue(each(numbered("", 20), func(j queue.Job) queue.Job { return withID(j, "") })...)...)
	}
	for _, j := range numbered("chosen", 5) {
		r.known(j)
	}
}
