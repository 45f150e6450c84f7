package queuetest

import (
	"sync"

	"github.com/egressshaper/egress-shaper/queue"
)

var replayCases = []testCase{
	{"ReplayMovesTheLetter", replayMovesTheLetter},
	{"ReplayUnderBounds", replayUnderBounds},
	{"ReplayOfADeliveredID", replayOfADeliveredID},
	{"ReplayOfAQueuedID/OlderFinishesFirst", func(r *rig) { replayOfAQueuedID(r, 0) }},
	{"ReplayOfAQueuedID/NewerFinishesFirst", func(r *rig) { replayOfAQueuedID(r, 1) }},
	{"RacingReplays", racingReplays},
}

func replays(letters ...queue.Letter) []queue.Submission {
	return each(letters, func(l queue.Letter) queue.Submission { return queue.Submission{Job: l.Job, Replay: l.Position} })
}

func replayMovesTheLetter(r *rig) {
	e := r.enqueue(richJob("a"), anonymous("x"))
	made := e[1].Job.ID
	r.settle(progressOf(e[0], queue.Progress{Attempts: 9}))
	r.finish(queue.DeadLettered, e...)
	r.addLetters(roomyLetters, r.letter(queue.Refused, richJob("a")))
	letters := r.lettersAre("a", made, "a")

	appended := r.append(roomy, replays(letters[0], letters[0], letters[1])...)
	r.verdicts(appended, queue.Admitted, queue.Gone, queue.Admitted)
	equal(r, "id of a replay", appended.Results[2].ID, made)
	for range 2 {
		r.verdicts(r.append(roomy, replays(letters[0])...), queue.Gone)
		equal(r, "class of the letter left", r.lettersAre("a")[0].Class, queue.Refused)
		r.depthIs(2)
		r.known(e[1].Job)
		r.restart()
	}
	again := r.fetch(r.is("a", queue.Queued).Position, r.is(made, queue.Queued).Position)
	r.sameJob(again[0].Job, richJob("a"))
	r.sameJob(again[1].Job, e[1].Job)
	r.that(again[0].Progress == nil && !again[0].Direct, "the replayed entry is %+v", again[0])
	r.finish(queue.Delivered, again...)
	r.is("a", queue.Delivered)
	r.is(made, queue.Delivered)
}

func replayUnderBounds(r *rig) {
	r.admit(withKey(job("a"), "k"))
	r.addLetters(roomyLetters, r.letter(queue.Deferred, withKey(job("b"), "k")), r.letter(queue.Deferred, withKey(job("c"), "k")))
	letters := r.lettersAre("b", "c")
	appended := r.append(queue.Bounds{Max: 2, PerKey: 1}, replays(letters[0], letters[1], letters[0])...)
	r.verdicts(appended, queue.Admitted, queue.Full, queue.Gone)
	equal(r, "key depth", appended.Results[0].KeyDepth, 2)
	r.verdicts(r.append(queue.Bounds{Max: 9, On: 2, Off: 1, Shed: true}, replays(letters[1])...), queue.Shed)
	r.removeLetters(r.lettersAre("c")[0].Position)
	r.verdicts(r.append(roomy, replays(letters[1])...), queue.Gone)
	r.depthIs(2)
}

func replayOfADeliveredID(r *rig) {
	r.finish(queue.DeadLettered, r.enqueue(job("a"))...)
	r.finish(queue.Delivered, r.enqueue(job("a"))...)
	r.verdicts(r.append(roomy, replays(r.lettersAre("a")...)...), queue.Admitted)
	fed := r.read(r.acquire("one").Feed(), 1)
	equal(r, "position", r.is("a", queue.Queued).Position, fed[0].Position)
	r.finish(queue.DeadLettered, fed...)
	r.is("a", queue.DeadLettered)
}

func replayOfAQueuedID(r *rig, first int) {
	r.finish(queue.DeadLettered, r.enqueue(job("a"))...)
	r.admit(job("a"))
	r.verdicts(r.append(roomy, replays(r.lettersAre("a")...)...), queue.Admitted)
	r.depthIs(2)
	fed := r.read(r.acquire("one").Feed(), 2)
	r.finish(queue.Cancelled, fed[first])
	equal(r, "position", r.is("a", queue.Queued).Position, fed[1-first].Position)
	r.known(job("a"))
	r.finish(queue.Delivered, fed[1-first])
	r.is("a", queue.Delivered)
	r.depthIs(0)
}

func racingReplays(r *rig) {
	r.finish(queue.DeadLettered, r.enqueue(numbered("j", 20)...)...)
	batch := replays(r.letters(queue.Position{}, 100)...)
	var operators sync.WaitGroup
	for range 4 {
		operators.Go(func() {
			if _, err := r.store.Append(r.ctx, batch, roomy); err != nil {
				r.Errorf("Append: %v", err)
			}
		})
	}
	operators.Wait()
	r.depthIs(20)
	r.lettersAre()
}
