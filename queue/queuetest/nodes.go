package queuetest

import (
	"slices"

	"github.com/egressshaper/egress-shaper/queue"
)

// nodeCases wait on a condition before each read from another node, which may learn of a change late.
var nodeCases = []testCase{
	{"NodesShareJobs", nodesShareJobs},
	{"NodesShareLetters", nodesShareLetters},
	{"NodesShareRoutesAndBoard", nodesShareRoutesAndBoard},
}

func (r *rig) becomes(id string, want queue.JobState) {
	r.Helper()
	r.eventually(id+" is "+string(want), func() bool { return r.lookup(id).State == want })
}

func (r *rig) depthBecomes(want int) {
	r.Helper()
	r.eventually("the depth is right", func() bool { return r.state(roomy).Depth == want })
}

func nodesShareJobs(r *rig) {
	other := r.peer()
	feed := other.acquire("two").Feed()
	ids := r.admit(withKey(job("a"), "k"), anonymous("x"))
	fed := other.read(feed, 2)
	equal(r, "jobs fed", entryIDs(fed), ids)
	other.depthBecomes(2)
	other.known(fed[0].Job)
	other.known(fed[1].Job)
	other.verdicts(other.append(queue.Bounds{Max: 2}, submissions(job("b"))...), queue.Full)
	other.verdicts(other.append(queue.Bounds{Max: 9, PerKey: 1}, submissions(withKey(job("b"), "k"))...), queue.KeyFull)

	other.finish(queue.Delivered, fed...)
	r.becomes(ids[1], queue.Delivered)
	r.depthBecomes(0)
	r.known(fed[0].Job)
	r.finish(queue.DeadLettered, fed...)
	r.lettersAre()
	r.depthIs(0)
}

func nodesShareLetters(r *rig) {
	other := r.peer()
	r.finish(queue.DeadLettered, r.enqueue(job("failed"))...)
	r.addLetters(roomyLetters, r.letter(queue.Refused, job("refused")), r.letter(queue.Deferred, job("deferred")))
	other.becomes("deferred", queue.DeadLettered)
	other.depthBecomes(0)
	other.addLetters(roomyLetters, r.letter(queue.Refused, job("refused")))
	letters := other.lettersAre("failed", "refused", "deferred")

	other.verdicts(other.append(roomy, replays(letters[0])...), queue.Admitted)
	other.admit(job("refused"))
	equal(r, "removed", other.removeLetters(letters[2].Position), 1)
	r.eventually("the letters are gone", func() bool { return r.state(roomy).LetterBytes == 0 })
	r.depthBecomes(2)
	r.verdicts(r.append(roomy, replays(letters...)...), queue.Gone, queue.Gone, queue.Gone)
}

func nodesShareRoutesAndBoard(r *rig) {
	other := r.peer()
	unseen := other.sibling(func(o *queue.Options) { o.Route += "-b" })
	r.eventually("another node's route is listed", func() bool {
		routes, err := r.backend.Routes(r.ctx)
		r.ok("Routes", err)
		return slices.Contains(routes, unseen.options.Route)
	})
	other.post(false, note("paused", "1"))
	r.eventually("the note arrives", func() bool { return r.board()["paused"] == "1" })
	r.post(false, note("paused", ""))
	r.eventually("the note goes", func() bool { return len(other.board()) == 0 })
}
