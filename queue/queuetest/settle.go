package queuetest

import (
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

var settleCases = []testCase{
	{"FirstOutcomeStands", firstOutcomeStands},
	{"Progress", progress},
	{"RestartKeepsEverything", restartKeepsEverything},
	{"PositionsAreNotReused", positionsAreNotReused},
	{"OpenAgainWhileInUse", openAgainWhileInUse},
	{"OpenOnlyToLook", openOnlyToLook},
}

func progressOf(e queue.Entry, p queue.Progress) queue.Settlement {
	return queue.Settlement{Position: e.Position, State: queue.Queued, Progress: p}
}

func (r *rig) progressIs(e queue.Entry, want queue.Progress) {
	r.Helper()
	r.that(e.Progress != nil, "%s has no progress", e.Job.ID)
	r.dated("Progress.At", e.Progress.At)
	want.At = e.Progress.At
	equal(r, "progress", *e.Progress, want)
}

func firstOutcomeStands(r *rig) {
	e := r.enqueue(job("a"), job("b"), job("c"), job("d"))
	batch := []queue.Settlement{
		r.settlement(e[2], queue.Delivered), r.settlement(e[2], queue.DeadLettered),
		r.settlement(e[0], queue.DeadLettered), r.settlement(e[0], queue.DeadLettered),
		r.settlement(e[3], queue.Cancelled), progressOf(e[3], queue.Progress{Attempts: 1}),
	}
	r.settle(batch...)
	r.settle(batch...)
	r.finish(queue.Delivered, e[0], e[3])
	r.finish(queue.Cancelled, e[2])
	for range 2 {
		r.depthIs(1)
		equal(r, "unfinished", entryIDs(r.fetch(positions(e)...)), []string{"b"})
		equal(r, "letter's position", r.is("a", queue.DeadLettered).Position, r.lettersAre("a")[0].Position)
		r.is("c", queue.Delivered)
		r.is("d", queue.Cancelled)
		r.restart()
	}

	// A late repeat does not touch a new job that has the same id.
	r.admit(job("d"))
	r.settle(batch...)
	r.is("d", queue.Queued)
	r.depthIs(2)
}

func progress(r *rig) {
	e := r.enqueue(richJob("a"), job("b"), job("c"))
	first := queue.Progress{Attempts: 3, Wait: 5*time.Minute + 1, Held: 71 * time.Hour, Sending: true}
	r.settle(progressOf(e[0], first), progressOf(e[1], first))
	r.progressIs(r.fetch(e[0].Position)[0], first)
	r.is("a", queue.Queued)
	r.depthIs(3)

	second := queue.Progress{At: time.Unix(1, 0), Attempts: 4}
	r.settle(progressOf(e[0], first), progressOf(e[0], second), progressOf(e[1], queue.Progress{}))
	r.restart()
	fed := r.read(r.acquire("one").Feed(), 3)
	equal(r, "positions", positions(fed), positions(e))
	r.sameJob(fed[0].Job, richJob("a"))
	r.progressIs(fed[0], second)
	r.that(fed[0].At.Equal(e[0].At), "progress moved Entry.At from %v to %v", e[0].At, fed[0].At)
	r.that(fed[1].Progress == nil || !fed[1].Progress.Sending, "zero progress did not replace %+v", fed[1].Progress)
	r.that(fed[2].Progress == nil, "an untried job has progress %+v", fed[2].Progress)

	r.finish(queue.Cancelled, e[0])
	r.that(r.enqueue(richJob("a"))[0].Progress == nil, "a new job took on the progress of an old one")
}

func restartKeepsEverything(r *rig) {
	e := r.enqueue(job("stuck"), job("delivered"), job("failed"), richJob("waiting"), job("last"))
	r.finish(queue.Delivered, e[1], e[4])
	r.finish(queue.DeadLettered, e[2])
	r.addLetters(roomyLetters, r.letter(queue.Refused, job("refused")), r.letter(queue.Deferred, job("purged")))
	r.removeLetters(r.is("purged", queue.DeadLettered).Position)
	r.post(false, note("paused", "1"))
	r.save(r.acquire("one"), note("limit", "state"))
	before, letters := r.state(roomy), r.lettersAre("failed", "refused")

	r.restart()
	after := r.state(roomy)
	equal(r, "depth", after.Depth, 2)
	equal(r, "letter bytes", after.LetterBytes, before.LetterBytes)
	equal(r, "board", r.board(), map[string]string{"paused": "1"})
	for i, l := range r.lettersAre("failed", "refused") {
		r.that(l.Position == letters[i].Position && l.At.Equal(letters[i].At), "letter %+v became %+v", letters[i], l)
	}
	r.is("purged", forgotten)
	r.known(job("last"))
	lease := r.acquire("two")
	equal(r, "checkpoint", r.checkpoint(lease), map[string]string{"limit": "state"})
	r.admit(job("refused"))
	r.lettersAre("failed")
	fed := r.read(lease.Feed(), 3)
	equal(r, "jobs fed", entryIDs(fed), []string{"stuck", "waiting", "refused"})
	r.sameJob(fed[1].Job, richJob("waiting"))
	r.that(fed[1].Position == e[3].Position && fed[1].At.Equal(e[3].At), "entry %+v became %+v", e[3], fed[1])
}

func positionsAreNotReused(r *rig) {
	old := r.enqueue(job("a"))[0]
	r.finish(queue.DeadLettered, old)
	letter := r.lettersAre("a")[0]
	r.removeLetters(letter.Position)
	r.restart()
	next := r.enqueue(job("b"))[0]
	r.that(next.Position != old.Position, "job position %v was used twice", old.Position)
	r.finish(queue.DeadLettered, next)
	r.that(r.lettersAre("b")[0].Position.Compare(letter.Position) > 0, "letter positions did not rise past %v", letter.Position)
}

func openOnlyToLook(r *rig) {
	r.finish(queue.Delivered, r.enqueue(job("delivered"), job("waiting"))[0])
	r.addLetters(roomyLetters, r.letter(queue.Refused, job("refused")))
	options := r.options
	r.options = queue.Options{Route: options.Route, Existing: true}
	r.restart()
	state := r.state(queue.Bounds{})
	r.that(state.Depth == 1 && state.Letters[queue.Refused] == 1, "state is %+v", state)
	r.options = options
	r.restart()
	r.known(job("delivered"))
}

func openAgainWhileInUse(r *rig) {
	lease := r.acquire("one")
	feed := lease.Feed()
	r.admit(job("a"))
	again := r.sibling(func(o *queue.Options) { o.DedupeWindow *= 2 })
	again.known(job("a"))
	again.admit(job("b"))
	fed := r.read(feed, 2)
	again.finish(queue.Delivered, fed[0])
	r.depthIs(1)

	again.stop()
	r.that(lease.Held(), "closing another Store of the route ended the lease")
	r.admit(job("c"))
	equal(r, "jobs fed", entryIDs(r.read(feed, 1)), []string{"c"})
	r.depthIs(2)
}
