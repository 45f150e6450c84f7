package queuetest

import (
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

var letterCases = []testCase{
	{"LettersComeBackWhole", lettersComeBackWhole},
	{"LetterPages", letterPages},
	{"LetterEntryBound", letterEntryBound},
	{"LetterByteBound", letterByteBound},
	{"RefusedTwins", refusedTwins},
	{"AnonymousTwins", anonymousTwins},
	{"DeferredTwins", deferredTwins},
	{"FailedLettersHaveNoTwins", failedLettersHaveNoTwins},
	{"RoutingKey", routingKey},
}

// letter makes the letter of a job that overflowed.
func (r *rig) letter(class queue.Class, j queue.Job) queue.Letter {
	l := queue.Letter{Route: r.options.Route, Reason: queue.Overflow, Class: class, Job: j}
	if j.ID == "" {
		l.Job.ID, l.Anonymous = queue.NewID(), class == queue.Refused
	}
	return l
}

func (r *rig) addLetters(bounds queue.LetterBounds, letters ...queue.Letter) []string {
	r.Helper()
	ids, err := r.store.AddLetters(r.ctx, letters, bounds)
	r.ok("AddLetters", err)
	equal(r, "number of ids", len(ids), len(letters))
	return ids
}

func (r *rig) removeLetters(at ...queue.Position) int {
	r.Helper()
	n, err := r.store.RemoveLetters(r.ctx, at)
	r.ok("RemoveLetters", err)
	return n
}

// letters lists all letters after a position, and checks each page.
func (r *rig) letters(after queue.Position, limit int) (all []queue.Letter) {
	r.Helper()
	for {
		page, err := r.store.Letters(r.ctx, after, limit)
		r.ok("Letters", err)
		r.dated("LetterPage.Now", page.Now)
		r.that(len(page.Letters) <= limit, "a page has %d letters, over its limit of %d", len(page.Letters), limit)
		if len(page.Letters) == 0 {
			return all
		}
		for _, l := range page.Letters {
			r.that(l.Position.Compare(after) > 0, "letter %v is listed after %v", l.Position, after)
			after = l.Position
		}
		all = append(all, page.Letters...)
	}
}

func letterIDs(letters []queue.Letter) []string {
	return each(letters, func(l queue.Letter) string { return l.Job.ID })
}

func letterPositions(letters []queue.Letter) []queue.Position {
	return each(letters, func(l queue.Letter) queue.Position { return l.Position })
}

// lettersAre checks the ids of all letters, and that State counts just those.
func (r *rig) lettersAre(ids ...string) []queue.Letter {
	r.Helper()
	letters, state := r.letters(queue.Position{}, 1000), r.state(roomy)
	equal(r, "letters", letterIDs(letters), ids)
	listed := map[queue.Class]int{}
	for _, l := range letters {
		listed[l.Class]++
	}
	for _, class := range []queue.Class{queue.Refused, queue.Deferred, queue.Failed} {
		equal(r, "count of "+string(class)+" letters", state.Letters[class], listed[class])
	}
	r.that(state.LetterBytes >= 0 && (state.LetterBytes == 0) == (len(ids) == 0), "%d letters take %d bytes", len(ids), state.LetterBytes)
	return letters
}

func (r *rig) sameLetter(got, want queue.Letter) {
	r.Helper()
	r.dated("Letter.At", got.At)
	want.At = got.At
	equal(r, "letter", string(got.AppendJSON(nil)), string(want.AppendJSON(nil)))
}

func lettersComeBackWhole(r *rig) {
	e := r.enqueue(richJob("failed"), job("garbage"))
	failed, garbage := r.settlement(e[0], queue.DeadLettered), r.settlement(e[1], queue.DeadLettered)
	failed.Letter.Reason, failed.Letter.Attempts, failed.Letter.Error = queue.Exhausted, 10, "status 500:\n\"no\""
	failed.Letter.Reply = &queue.Reply{Status: 500, Headers: richJob("").Headers, Body: []byte("\x1f\x8b\x00\xff"), Truncated: true}
	garbage.Letter.Reason, garbage.Letter.Unreadable, garbage.Letter.Job.Body = queue.Invalid, true, []byte("{\xff")
	r.settle(failed, garbage)
	refused := r.letter(queue.Refused, richJob(""))
	refused.At, refused.Position = time.Unix(1, 0), queue.Position{Major: 1} // the store sets both
	r.addLetters(roomyLetters, refused)

	letters := r.lettersAre("failed", "garbage", refused.Job.ID)
	for i, want := range []queue.Letter{*failed.Letter, *garbage.Letter, refused} {
		r.sameLetter(letters[i], want)
		equal(r, "position", r.is(want.Job.ID, queue.DeadLettered).Position, letters[i].Position)
	}
	r.depthIs(0)
}

func letterPages(r *rig) {
	jobs := numbered("l", 25)
	ids := r.addLetters(roomyLetters, each(jobs, func(j queue.Job) queue.Letter { return r.letter(queue.Deferred, j) })...)
	at := letterPositions(r.lettersAre(ids...))
	equal(r, "pages of 7", letterIDs(r.letters(queue.Position{}, 7)), ids)
	equal(r, "after the tenth", letterIDs(r.letters(at[9], 4)), ids[10:])
	below := queue.Position{Major: at[9].Major, Minor: at[9].Minor - 1}
	if at[9].Minor == 0 {
		below.Major--
	}
	equal(r, "after a position just below the tenth", letterIDs(r.letters(below, 4)), ids[9:])

	equal(r, "removed", r.removeLetters(at[:20]...), 20)
	equal(r, "removed again", r.removeLetters(at[0], at[22], at[22]), 1)
	equal(r, "after a removed letter", letterIDs(r.letters(at[3], 1)), []string{"l20", "l21", "l23", "l24"})
	r.is("l0", forgotten)
	r.removeLetters(at...)
	r.lettersAre()
}

func letterEntryBound(r *rig) {
	refused := func(j queue.Job) queue.Letter { return r.letter(queue.Refused, j) }
	equal(r, "ids with no room at all", r.addLetters(queue.LetterBounds{}, refused(job("a"))), []string{""})
	bounds := queue.LetterBounds{MaxEntries: 3, MaxBytes: 1 << 30}
	e := r.enqueue(job("f1"), job("f2"))
	r.finish(queue.DeadLettered, e[0])
	equal(r, "ids", r.addLetters(bounds, refused(job("a")), r.letter(queue.Deferred, job("b")), refused(job("c"))), []string{"a", "b", ""})
	r.is("c", forgotten)
	equal(r, "ids of twins when full", r.addLetters(bounds, refused(job("a")), refused(altered(job("a")))), []string{"a", "a"})
	r.finish(queue.DeadLettered, e[1])
	r.lettersAre("f1", "b", "a", "f2")
}

func letterByteBound(r *rig) {
	sized := func(id string, size int) queue.Letter {
		j := job(id)
		j.Body = []byte(strings.Repeat("x", size))
		return r.letter(queue.Refused, j)
	}
	bounds := queue.LetterBounds{MaxEntries: 100, MaxBytes: 29_000}
	equal(r, "ids", r.addLetters(bounds, sized("a", 10_000), sized("b", 10_000), sized("c", 10_000), sized("d", 10)), []string{"a", "b", "", "d"})
	size := r.state(roomy).LetterBytes
	r.that(size >= 20_000 && size <= bounds.MaxBytes, "the letters take %d bytes", size)
	equal(r, "id of a twin that does not fit", r.addLetters(bounds, sized("d", 10_000)), []string{""})
	r.removeLetters(r.lettersAre("a", "b", "d")[0].Position)
	equal(r, "id once there is room", r.addLetters(bounds, sized("c", 10_000)), []string{"c"})
}

func refusedTwins(r *rig) {
	a := r.letter(queue.Refused, job("a"))
	equal(r, "ids", r.addLetters(roomyLetters, a, a, r.letter(queue.Refused, withID(job("a"), "b"))), []string{"a", "a", "b"})
	before := letterPositions(r.lettersAre("a", "b"))
	r.addLetters(roomyLetters, a)
	equal(r, "positions after a repeat", letterPositions(r.lettersAre("a", "b")), before)
	r.addLetters(roomyLetters, r.letter(queue.Refused, altered(job("a"))))
	r.sameJob(r.lettersAre("b", "a")[1].Job, altered(job("a")))

	r.verdicts(r.append(queue.Bounds{}, submissions(job("a"))...), queue.Full)
	r.admit(anonymous("a"))
	r.lettersAre("b", "a")
	r.admit(job("a"))
	r.is("a", queue.Queued)

	r.removeLetters(r.lettersAre("b")[0].Position)
	r.addLetters(roomyLetters, r.letter(queue.Refused, withID(job("a"), "b")))
	r.lettersAre("b")
}

func anonymousTwins(r *rig) {
	refused := func(content string) queue.Letter { return r.letter(queue.Refused, anonymous(content)) }
	ids := r.addLetters(roomyLetters, refused("x"), refused("y"), refused("x"))
	equal(r, "id of the same content, in one batch", ids[2], ids[0])
	equal(r, "id of the same content, later", r.addLetters(roomyLetters, refused("y"))[0], ids[1])
	equal(r, "id when sent back and refused again", r.addLetters(roomyLetters, r.letter(queue.Refused, withID(job("y"), ids[1])))[0], ids[1])
	r.admit(job("x"))
	r.lettersAre(ids[0], ids[1])

	r.admit(anonymous("x"))
	r.lettersAre(ids[1])
	r.is(ids[0], forgotten)
	r.admit(withID(job("y"), ids[1]))
	r.lettersAre()

	// Retired under one of its names, a letter is gone under the other too.
	again := r.addLetters(roomyLetters, refused("x"), refused("y"))
	r.that(again[0] != ids[0] && again[1] != ids[1], "new letters were taken for retired ones")
	r.lettersAre(again...)
}

func deferredTwins(r *rig) {
	deferred := func(j queue.Job) queue.Letter { return r.letter(queue.Deferred, j) }
	ids := r.addLetters(roomyLetters, deferred(job("a")), deferred(job("a")), deferred(altered(job("a"))), deferred(anonymous("x")), deferred(anonymous("x")))
	r.lettersAre("a", "a", ids[3], ids[4])
	r.admit(job("a"), anonymous("x"))
	r.sameJob(r.lettersAre("a", ids[3], ids[4])[0].Job, altered(job("a")))

	// An owner defers what overflows after it was written straight to the broker.
	s := r.settlement(r.enqueue(job("b"))[0], queue.DeadLettered)
	s.Letter.Reason, s.Letter.Class = queue.Overflow, queue.Deferred
	r.settle(s)
	r.addLetters(roomyLetters, deferred(job("b")))
	r.lettersAre("a", ids[3], ids[4], "b")
	r.admit(job("b"))
	r.lettersAre("a", ids[3], ids[4])
}

func failedLettersHaveNoTwins(r *rig) {
	for range 2 {
		r.finish(queue.DeadLettered, r.enqueue(job("a"))...)
	}
	r.addLetters(roomyLetters, r.letter(queue.Refused, job("a")))
	at := letterPositions(r.lettersAre("a", "a", "a"))
	equal(r, "the newest letter", r.is("a", queue.DeadLettered).Position, at[2])
	r.removeLetters(at[0])
	equal(r, "the newest letter, after an older one went", r.is("a", queue.DeadLettered).Position, at[2])
	r.admit(job("a"))
	equal(r, "the letter left", r.lettersAre("a")[0].Position, at[1])
}

func routingKey(r *rig) {
	keyed := r.sibling(func(o *queue.Options) { o.Route += "-b"; o.RoutingKey = "dlq.overflow." + o.Route })
	keyed.finish(queue.DeadLettered, keyed.enqueue(job("a"))...)
	keyed.addLetters(roomyLetters, keyed.letter(queue.Refused, job("b")))
	keyed.verdicts(keyed.append(roomy, replays(keyed.lettersAre("a", "b")[0])...), queue.Admitted)
	keyed.lettersAre("b")
	r.lettersAre()
}
