package queuetest

import (
	"context"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

var noteCases = []testCase{
	{"Board", board},
	{"Checkpoint", checkpoint},
	{"BoardWakesTheOwner", boardWakesTheOwner},
}

func note(name, value string) queue.Note { return queue.Note{Name: name, Value: []byte(value)} }

func (r *rig) post(wake bool, notes ...queue.Note) {
	r.Helper()
	r.ok("Post", r.store.Post(r.ctx, notes, wake))
}

func (r *rig) save(lease queue.Lease, notes ...queue.Note) {
	r.Helper()
	r.ok("Save", lease.Save(r.ctx, notes))
}

func (r *rig) values(notes []queue.Note) map[string]string {
	r.Helper()
	values := map[string]string{}
	for _, n := range notes {
		r.dated("Note.At", n.At)
		values[n.Name] = string(n.Value)
	}
	equal(r, "number of names", len(values), len(notes))
	return values
}

func (r *rig) board() map[string]string {
	r.Helper()
	return r.values(r.state(roomy).Board)
}

func (r *rig) checkpoint(lease queue.Lease) map[string]string {
	r.Helper()
	notes, now, err := lease.Checkpoint(r.ctx)
	r.ok("Checkpoint", err)
	r.dated("the checkpoint's clock", now)
	return r.values(notes)
}

// keepsNotes checks what the board and the checkpoint have in common, and leaves one note, "kept".
func (r *rig) keepsNotes(write func(...queue.Note), read func() map[string]string) {
	r.Helper()
	const odd, binary = "cancel/1-2 {é}:\n", "\x00\xff\n"
	write(note("kept", "1"), note("gone", "1"), note(odd, binary), note("kept", "2"), note("absent", ""))
	equal(r, "notes", read(), map[string]string{"kept": "2", "gone": "1", odd: binary})

	const ttl = time.Second
	start := time.Now()
	write(queue.Note{Name: "kept", Value: []byte("3"), TTL: ttl}, queue.Note{Name: "long", Value: []byte("1"), TTL: time.Hour})
	write(queue.Note{Name: "kept", Value: []byte("4"), At: time.Unix(1, 0)}, note("gone", ""), queue.Note{Name: odd, Value: []byte("1"), TTL: ttl})
	r.eventually("a note expires", func() bool { return read()[odd] == "" })
	r.that(time.Since(start) > ttl-quiet, "a note expired after %v, and its TTL is %v", time.Since(start), ttl)
	equal(r, "notes", read(), map[string]string{"kept": "4", "long": "1"})
	write(note("long", ""))
}

func board(r *rig) {
	r.keepsNotes(func(notes ...queue.Note) { r.post(false, notes...) }, r.board)
	r.restart()
	equal(r, "board", r.board(), map[string]string{"kept": "4"})
}

func checkpoint(r *rig) {
	lease := r.acquire("one")
	equal(r, "notes at first", len(r.checkpoint(lease)), 0)
	r.save(lease)
	r.keepsNotes(func(notes ...queue.Note) { r.save(lease, notes...) }, func() map[string]string { return r.checkpoint(lease) })
	equal(r, "notes on the board", len(r.board()), 0)
	r.post(false, note("kept", "on the board"))

	// A successor works out from these dates how long ago the last send was.
	time.Sleep(quiet)
	r.restart()
	lease = r.acquire("two")
	notes, now, err := lease.Checkpoint(r.ctx)
	r.ok("Checkpoint", err)
	equal(r, "checkpoint", r.values(notes), map[string]string{"kept": "4"})
	r.that(now.Sub(notes[0].At) >= quiet, "a note saved over %v ago is dated %v, and the clock says %v", quiet, notes[0].At, now)
}

// wakes waits for Woken and, since a feed may wake for no reason, for the note that it announces.
func (r *rig) wakes(feed queue.Feed, limit int, name string) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.ctx, settling)
	defer cancel()
	for {
		batch, err := feed.Next(ctx, limit)
		r.ok("waiting to be woken for "+name, err)
		r.that(len(batch.Entries) <= limit, "Next gave %d entries, over its limit of %d", len(batch.Entries), limit)
		if batch.Woken && r.board()[name] != "" {
			return
		}
	}
}

func boardWakesTheOwner(r *rig) {
	feed := r.acquire("one").Feed()
	other := r.peer()
	r.ends(feed)
	for limit, name := range []string{"while waiting for the board", "while waiting for jobs"} {
		posted := make(chan error, 1)
		time.AfterFunc(quiet, func() { posted <- other.store.Post(r.ctx, []queue.Note{note(name, "1")}, true) })
		r.wakes(feed, limit, name)
		r.ok("Post", <-posted)
	}

	r.admit(job("a"))
	other.post(true, note("between calls", "1"))
	r.wakes(feed, 0, "between calls")
	equal(r, "the job that waited meanwhile", entryIDs(r.read(feed, 1)), []string{"a"})
}
