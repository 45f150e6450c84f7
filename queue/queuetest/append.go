package queuetest

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

var appendCases = []testCase{
	{"NewRouteIsEmpty", newRouteIsEmpty},
	{"JobsComeBackWhole", jobsComeBackWhole},
	{"StoreSharesNoMemory", storeSharesNoMemory},
	{"RoutesAreApart", routesAreApart},
	{"DepthBound", depthBound},
	{"DepthExactUnderConcurrentAppends", depthExactUnderConcurrentAppends},
	{"KeyDepth", keyDepth},
	{"Hysteresis", hysteresis},
	{"ShedSparesHighPriority", shedSparesHighPriority},
}

// richJob uses every field, and bytes that a careless encoding would alter.
func richJob(id string) queue.Job {
	return queue.Job{
		ID: id, Method: "PUT", Path: "/a%2Fb?q=1&r=%20", Key: "tenant: {7}/é", Cost: 0.1234567890123456,
		Priority: queue.High, Delay: 90*time.Minute + 1, TTL: 300 * 24 * time.Hour,
		Headers: []queue.Header{{Name: "X-A", Value: "1"}, {Name: "x-b", Value: "caf\xe9"}, {Name: "X-A", Value: ""}},
		Body:    []byte("{ \"a\" :\r\n 12.50, \"big\": 12345678901234567890 }\n"), BodyKind: queue.BodyJSON,
	}
}

func newRouteIsEmpty(r *rig) {
	r.ok("Ping", r.backend.Ping(r.ctx))
	state := r.state(queue.Bounds{Max: 10, On: 8, Off: 7})
	r.dated("State.Now", state.Now)
	r.that(state.Depth == 0 && !state.Backpressure && state.Owner == nil && len(state.Board) == 0, "state is %+v", state)
	r.lettersAre()
	r.is("nobody", forgotten)

	r.append(roomy)
	r.settle()
	r.post(false)
	r.addLetters(roomyLetters)
	equal(r, "letters removed", r.removeLetters()+r.removeLetters(queue.Position{}, queue.Position{Major: 7, Minor: 7}), 0)
	equal(r, "entries", len(r.fetch())+len(r.fetch(queue.Position{}, queue.Position{Major: 7, Minor: 7})), 0)
}

func jobsComeBackWhole(r *rig) {
	jobs := []queue.Job{
		richJob("rich"), {ID: "bare"}, {ID: "id with spaces, {braces}: é/\"x\"", Priority: queue.Low},
		{ID: "binary", Body: []byte{0, 0xff, 0xfe, '\n', 0}}, {ID: "12345678901234567890", BodyKind: queue.BodyText},
	}
	entries := r.enqueue(jobs...)
	for i, e := range entries {
		r.sameJob(e.Job, jobs[i])
		r.dated("Entry.At", e.At)
		r.that(!e.Position.IsZero() && !e.Direct && e.Fault == "" && e.Progress == nil, "entry is %+v", e)
	}
	batch, err := r.store.Fetch(r.ctx, []queue.Position{entries[3].Position, entries[0].Position, entries[4].Position})
	r.ok("Fetch", err)
	r.dated("Batch.Now", batch.Now)
	equal(r, "order fetched", entryIDs(batch.Entries), []string{jobs[3].ID, jobs[0].ID, jobs[4].ID})
}

func storeSharesNoMemory(r *rig) {
	batch := submissions(richJob(""))
	id := r.append(roomy, batch...).Results[0].ID
	r.sameJob(batch[0].Job, richJob(""))
	clear(batch[0].Job.Body)
	clear(batch[0].Job.Headers)
	at := r.is(id, queue.Queued).Position
	for range 2 {
		read := r.fetch(at)[0].Job
		r.sameJob(read, richJob(id))
		clear(read.Body)
		clear(read.Headers)
	}

	letter := r.letter(queue.Refused, richJob("l"))
	r.addLetters(roomyLetters, letter)
	clear(letter.Job.Body)
	r.sameJob(r.lettersAre("l")[0].Job, richJob("l"))

	value := []byte("value")
	r.post(false, queue.Note{Name: "n", Value: value})
	clear(value)
	clear(r.state(roomy).Board[0].Value)
	equal(r, "board", r.board(), map[string]string{"n": "value"})
}

func routesAreApart(r *rig) {
	other := r.sibling(func(o *queue.Options) { o.Route += "-b" })
	r.admit(job("a"), job("b"))
	r.addLetters(roomyLetters, r.letter(queue.Refused, job("c")))
	r.post(false, note("n", "1"))
	other.offer(altered(job("a")), queue.Admitted)
	other.depthIs(1)
	other.is("b", forgotten)
	other.lettersAre()
	equal(r, "the other board", len(other.board()), 0)
	r.acquire("one")
	other.acquire("one")

	r.restart()
	r.eventually("both routes are listed", func() bool {
		routes, err := r.backend.Routes(r.ctx)
		r.ok("Routes", err)
		return slices.Contains(routes, r.options.Route) && slices.Contains(routes, other.options.Route)
	})
}

func depthBound(r *rig) {
	bounds := queue.Bounds{Max: 3}
	first := r.enqueue(job("a"))
	appended := r.append(bounds, submissions(job("b"), job("c"), job("d"), anonymous("e"), job("a"), altered(job("b")))...)
	equal(r, "answer", appended, queue.Appended{Depth: 3, Results: []queue.Result{
		{Verdict: queue.Admitted, ID: "b", Depth: 2}, {Verdict: queue.Admitted, ID: "c", Depth: 3},
		{Verdict: queue.Full, ID: "d", Depth: 3}, {Verdict: queue.Full, Depth: 3},
		{Verdict: queue.Duplicate, ID: "a", Depth: 3}, {Verdict: queue.Conflict, ID: "b", Depth: 3},
	}})
	r.is("d", forgotten)
	r.lettersAre()
	r.finish(queue.Delivered, first...)
	r.verdicts(r.append(bounds, submissions(job("d"), job("e"))...), queue.Admitted, queue.Full)
	r.verdicts(r.append(queue.Bounds{Max: 1}, submissions(job("e"))...), queue.Full)
	r.depthIs(3)
}

// race has eight producers each send what batch gives them ten times, and gathers the results.
func (r *rig) race(bounds queue.Bounds, batch func(producer, round int) []queue.Job) (results []queue.Result) {
	r.Helper()
	var mu sync.Mutex
	var producers sync.WaitGroup
	for producer := range 8 {
		producers.Go(func() {
			for round := range 10 {
				appended, err := r.store.Append(r.ctx, submissions(batch(producer, round)...), bounds)
				if err != nil {
					r.Errorf("Append: %v", err)
				}
				mu.Lock()
				results = append(results, appended.Results...)
				mu.Unlock()
			}
		})
	}
	producers.Wait()
	return results
}

func admittedOf(results []queue.Result) []queue.Result {
	return slices.DeleteFunc(slices.Clone(results), func(res queue.Result) bool { return res.Verdict != queue.Admitted })
}

func depthExactUnderConcurrentAppends(r *rig) {
	admitted := admittedOf(r.race(queue.Bounds{Max: 100}, func(producer, round int) []queue.Job {
		return numbered(fmt.Sprint(producer, "-", round, "-"), 3)
	}))
	equal(r, "admitted", len(admitted), 100)
	r.depthIs(100)
	slices.SortFunc(admitted, func(a, b queue.Result) int { return a.Depth - b.Depth })
	for i, res := range admitted {
		equal(r, "depth after "+res.ID, res.Depth, i+1)
	}
	fed := entryIDs(r.read(r.acquire("one").Feed(), 100))
	ids := each(admitted, func(res queue.Result) string { return res.ID })
	equal(r, "jobs in the log", slices.Sorted(slices.Values(fed)), slices.Sorted(slices.Values(ids)))
}

func keyDepth(r *rig) {
	bounds := queue.Bounds{Max: 100, PerKey: 2}
	first := r.enqueue(withKey(job("a1"), "a")) // counted although no bound was in force
	appended := r.append(bounds, submissions(
		withKey(job("a2"), "a"), withKey(job("a3"), "a"), withKey(job("b1"), "b"), job("n1"), job("n2"), job("n3"), withKey(job("a2"), "a"),
	)...)
	r.verdicts(appended, queue.Admitted, queue.KeyFull, queue.Admitted, queue.Admitted, queue.Admitted, queue.Admitted, queue.Duplicate)
	equal(r, "key depths", each(appended.Results, func(res queue.Result) int { return res.KeyDepth }), []int{2, 2, 1, 0, 0, 0, 2})

	r.restart()
	for i, state := range []queue.JobState{queue.Delivered, queue.Cancelled, queue.DeadLettered} {
		next := withKey(job(fmt.Sprint("next", i)), "a")
		r.verdicts(r.append(bounds, submissions(next)...), queue.KeyFull)
		r.finish(state, first...)
		r.finish(state, first...)
		equal(r, "key depth", r.append(bounds, submissions(next)...).Results[0].KeyDepth, 2)
		first = r.fetch(r.is(next.ID, queue.Queued).Position)
	}
}

func hysteresis(r *rig) {
	bounds := queue.Bounds{Max: 10, On: 5, Off: 3}
	pressed := func(want bool) {
		r.Helper()
		equal(r, "backpressure", r.state(bounds).Backpressure, want)
	}
	appended := r.append(bounds, submissions(numbered("j", 6)...)...)
	equal(r, "backpressure after each", each(appended.Results, func(res queue.Result) bool { return res.Backpressure }),
		[]bool{false, false, false, false, true, true})
	equal(r, "backpressure after all", appended.Backpressure, true)
	deliver := func(ids ...string) {
		for _, id := range ids {
			r.finish(queue.Delivered, r.fetch(r.is(id, queue.Queued).Position)...)
		}
	}
	deliver("j0", "j1", "j2")
	pressed(true)
	deliver("j3")
	pressed(false)
	equal(r, "backpressure at 4, rising", r.append(bounds, submissions(job("k0"), job("k1"))...).Backpressure, false)
	pressed(false)
	equal(r, "backpressure at 5", r.append(bounds, submissions(job("k2"))...).Backpressure, true)

	// With no look between the fall and the next job, it is that job which turns it off.
	deliver("j4", "j5", "k0")
	equal(r, "backpressure at 3, rising", r.append(bounds, submissions(job("k3"))...).Backpressure, false)
	equal(r, "backpressure with a lower threshold", r.state(queue.Bounds{Max: 10, On: 3, Off: 2}).Backpressure, true)
	equal(r, "backpressure when disabled", r.state(queue.Bounds{Max: 3}).Backpressure, false)
}

func shedSparesHighPriority(r *rig) {
	urgent := func(id string) queue.Job { j := job(id); j.Priority = queue.High; return j }
	bounds := queue.Bounds{Max: 4, On: 2, Off: 1, Shed: true}
	r.verdicts(r.append(bounds, submissions(job("a"), job("b"), job("c"), job("a"), urgent("d"), urgent("e"), urgent("f"), job("g"))...),
		queue.Admitted, queue.Admitted, queue.Shed, queue.Duplicate, queue.Admitted, queue.Admitted, queue.Full, queue.Full)
	r.is("c", forgotten)
	r.depthIs(4)
}
