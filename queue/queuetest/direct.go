package queuetest

import "github.com/egressshaper/egress-shaper/queue"

var directCases = []testCase{
	{"DirectJobs", directJobs},
	{"DirectGarbage", directGarbage},
	{"DirectDuplicates", directDuplicates},
	{"DirectJobsRetireTheirTwins", directTwins},
}

func (r *rig) produce(jobs ...queue.Job) {
	r.Helper()
	for _, j := range jobs {
		r.factory.Produce(r.T, r.options.Route, j.AppendJSON(nil))
	}
}

func directJobs(r *rig) {
	r.produce(richJob("rich"), withKey(anonymous("x"), "k"))
	r.depthBecomes(2)
	r.admit(withKey(job("admitted"), "k"))
	fed := r.read(r.acquire("one").Feed(), 3)
	equal(r, "Direct", each(fed, func(e queue.Entry) bool { return e.Direct }), []bool{true, true, false})
	r.sameJob(fed[0].Job, richJob("rich"))
	r.dated("Entry.At", fed[0].At)
	r.that(fed[1].Job.ID != "" && fed[1].Fault == "", "the entry of a job with no id is %+v", fed[1])
	equal(r, "position", r.is("rich", queue.Queued).Position, fed[0].Position)
	r.known(richJob("rich"))

	r.restart()
	equal(r, "ids fetched", entryIDs(r.fetch(positions(fed)...)), entryIDs(fed))
	equal(r, "ids fed again", entryIDs(r.read(r.acquire("two").Feed(), 3)), entryIDs(fed))
	r.finish(queue.Delivered, fed[:2]...)
	r.depthIs(1)
	r.known(richJob("rich"))
	r.is(fed[1].Job.ID, queue.Delivered)
	equal(r, "key depth", r.append(roomy, submissions(withKey(job("next"), "k"))...).Results[0].KeyDepth, 2)
}

func directGarbage(r *rig) {
	garbage := []string{"not JSON", `{"path": "/../admin"}`, `{"pth": "/a"}`, "\xff\xfe\x00", "", "[]", "\x01\xff", "\x08 a later format"}
	for _, value := range garbage {
		r.factory.Produce(r.T, r.options.Route, []byte(value))
	}
	r.produce(job("good"))
	feed := r.acquire("one").Feed()
	fed := r.read(feed, len(garbage))
	equal(r, "ids fetched", entryIDs(r.fetch(positions(fed)...)), entryIDs(fed))
	for i, e := range fed {
		r.that(e.Fault != "" && e.Job.ID != "", "the entry of %q is %+v", garbage[i], e)
		equal(r, "bytes kept", string(e.Job.Body), garbage[i])
		s := r.settlement(e, queue.DeadLettered)
		s.Letter.Reason, s.Letter.Unreadable, s.Letter.Error = queue.Invalid, true, e.Fault
		r.settle(s)
	}
	r.lettersAre(entryIDs(fed)...)
	good := r.read(feed, 1)
	r.sameJob(good[0].Job, job("good"))
	r.finish(queue.Delivered, good...)
	r.depthBecomes(0)
}

func directDuplicates(r *rig) {
	e := r.enqueue(job("delivered"), job("cancelled"), job("queued"))
	r.finish(queue.Delivered, e[0])
	r.finish(queue.Cancelled, e[1])
	r.produce(job("delivered"), job("queued"), job("twice"), job("twice"), job("cancelled"), anonymous("x"), anonymous("x"))
	lease := r.acquire("one")
	for range 2 {
		fed := r.read(lease.Feed(), 5)
		equal(r, "jobs fed", entryIDs(fed[:3]), []string{"queued", "twice", "cancelled"})
		r.that(fed[3].Job.ID != fed[4].Job.ID, "two records with no id were both given %q", fed[3].Job.ID)
		r.depthBecomes(5)
	}
}

// A letter that stayed would be replayed, and its job sent twice.
func directTwins(r *rig) {
	r.addLetters(roomyLetters, r.letter(queue.Deferred, job("a")), r.letter(queue.Refused, job("b")),
		r.letter(queue.Refused, anonymous("x")), r.letter(queue.Deferred, job("other")))
	r.produce(job("a"), job("b"), anonymous("x"))
	r.read(r.acquire("one").Feed(), 3)
	r.lettersAre("other")
}
