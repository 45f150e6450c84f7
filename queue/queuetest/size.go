package queuetest

import (
	"fmt"
	"math/rand/v2"

	"github.com/egressshaper/egress-shaper/queue"
)

var sizeCases = []testCase{
	{"LargeJobsAndLetters", largeJobsAndLetters},
	{"LargeBatches", largeBatches},
	{"LargeCheckpoint", largeCheckpoint},
}

func largeJobsAndLetters(r *rig) {
	random := rand.NewChaCha8([32]byte{})
	noise := func(size int) []byte {
		data := make([]byte, size)
		_, _ = random.Read(data) // it never fails
		return data
	}
	jobs := each(numbered("j", 6), func(j queue.Job) queue.Job {
		j.Body, j.BodyKind = noise(900_000), queue.BodyBytes
		return j
	})
	r.admit(jobs[:4]...)
	feed := r.acquire("one").Feed()
	fed := r.read(feed, 4)
	equal(r, "fetched", entryIDs(r.fetch(positions(fed)...)), entryIDs(fed))
	r.settle(each(fed, func(e queue.Entry) queue.Settlement {
		s := r.settlement(e, queue.DeadLettered)
		s.Letter.Reply = &queue.Reply{Status: 400, Body: noise(64 << 10), Truncated: true}
		return s
	})...)
	r.addLetters(roomyLetters, r.letter(queue.Deferred, jobs[4]), r.letter(queue.Refused, jobs[5]))

	r.append(roomy, replays(r.lettersAre("j0", "j1", "j2", "j3", "j4", "j5")...)...)
	for i, e := range r.read(feed, len(jobs)) {
		r.sameJob(e.Job, jobs[i])
	}
	r.lettersAre()
}

func largeBatches(r *rig) {
	const n = 15_000
	jobs := numbered("j", n)
	for i := range jobs {
		jobs[i].Key = fmt.Sprint("k", i)
	}
	ids := r.admit(jobs...)
	equal(r, "duplicates admitted", len(admittedOf(r.append(roomy, submissions(jobs...)...).Results)), 0)
	feed := r.acquire("one").Feed()
	fed := r.read(feed, n)
	equal(r, "jobs fed", entryIDs(fed), ids)
	r.settle(each(fed, func(e queue.Entry) queue.Settlement { return progressOf(e, queue.Progress{Attempts: 1}) })...)
	fetched := r.fetch(positions(fed)...)
	equal(r, "jobs fetched", entryIDs(fetched), ids)
	r.progressIs(fetched[n-1], queue.Progress{Attempts: 1})
	r.finish(queue.DeadLettered, fed...)
	r.depthIs(0)

	equal(r, "replayed", r.append(roomy, replays(r.lettersAre(ids...)...)...).Depth, n)
	r.finish(queue.Delivered, r.read(feed, n)...)
	r.depthIs(0)
	r.known(jobs[0])

	refused := r.addLetters(roomyLetters, each(numbered("r", n), func(j queue.Job) queue.Letter { return r.letter(queue.Refused, j) })...)
	equal(r, "removed", r.removeLetters(letterPositions(r.lettersAre(refused...))...), n)
	r.lettersAre()
}

func largeCheckpoint(r *rig) {
	notes := make([]queue.Note, 100_000)
	for i := range notes {
		notes[i] = note(fmt.Sprint("key/", i), fmt.Sprint("state of ", i))
	}
	lease := r.acquire("one")
	r.save(lease, notes...)
	r.save(lease, note("key/0", ""))
	r.restart()
	saved := r.checkpoint(r.acquire("two"))
	equal(r, "number of notes", len(saved), len(notes)-1)
	for _, n := range notes[1:] {
		equal(r, n.Name, saved[n.Name], string(n.Value))
	}
}
