package queuetest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

const (
	// patience bounds a case, and so each wait in it. It is generous, since brokers share the machine.
	patience = 3 * time.Minute
	// settling bounds the wait for what should be true within a moment.
	settling = 30 * time.Second
	// quiet is how long a case watches for what must not happen.
	quiet = 300 * time.Millisecond
)

var (
	roomy        = queue.Bounds{Max: 1 << 30}
	roomyLetters = queue.LetterBounds{MaxEntries: 1 << 30, MaxBytes: 1 << 40}
)

// rig is one node's view of one route. Its methods fail the test on any error.
type rig struct {
	*testing.T
	ctx     context.Context
	factory Factory
	options queue.Options
	backend queue.Backend
	store   queue.Store
	// opened is what to close, last first, when the node stops.
	opened []func() error
}

func newRig(t *testing.T, f Factory) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, factory: f}
	r.options = queue.Options{Route: "t" + queue.NewID(), DedupeWindow: time.Hour, DedupeMaxIDs: 100_000}
	r.start()
	t.Cleanup(r.stop)
	return r
}

func (r *rig) start() {
	r.Helper()
	r.backend = r.factory.Open(r.T)
	r.opened = append(r.opened, r.backend.Close)
	r.reconfigure(func(*queue.Options) {})
}

func (r *rig) stop() {
	for ; len(r.opened) > 0; r.opened = r.opened[:len(r.opened)-1] {
		if err := r.opened[len(r.opened)-1](); err != nil {
			r.Errorf("closing: %v", err)
		}
	}
}

// restart closes all that the node has open, and connects again.
func (r *rig) restart() {
	r.Helper()
	r.stop()
	r.start()
}

// reconfigure opens the route again with changed options. The earlier Store stays open.
func (r *rig) reconfigure(change func(*queue.Options)) {
	r.Helper()
	change(&r.options)
	store, err := r.backend.Open(r.ctx, r.options)
	r.ok("Open", err)
	r.store, r.opened = store, append(r.opened, store.Close)
}

// sibling opens another Store through the same connection.
func (r *rig) sibling(change func(*queue.Options)) *rig {
	r.Helper()
	other := &rig{T: r.T, ctx: r.ctx, factory: r.factory, options: r.options, backend: r.backend}
	r.opened = append(r.opened, func() error { other.stop(); return nil })
	other.reconfigure(change)
	return other
}

// peer opens the route from another node or, where there can be none, again from this one.
func (r *rig) peer() *rig {
	r.Helper()
	if !r.factory.Shared {
		return r.sibling(func(*queue.Options) {})
	}
	other := &rig{T: r.T, ctx: r.ctx, factory: r.factory, options: r.options}
	r.Cleanup(other.stop)
	other.start()
	return other
}

func (r *rig) ok(doing string, err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%s: %v", doing, err)
	}
}

func (r *rig) that(holds bool, format string, args ...any) {
	r.Helper()
	if !holds {
		r.Fatalf(format, args...)
	}
}

// equal compares deeply, and takes an empty slice for a nil one.
func equal[T any](r *rig, what string, got, want T) {
	r.Helper()
	g, w := reflect.ValueOf(got), reflect.ValueOf(want)
	if !reflect.DeepEqual(got, want) && (g.Kind() != reflect.Slice || g.Len()+w.Len() > 0) {
		r.Fatalf("%s:\n got %.1500s\nwant %.1500s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func (r *rig) sameJob(got, want queue.Job) {
	r.Helper()
	equal(r, "job", string(got.AppendJSON(nil)), string(want.AppendJSON(nil)))
}

// dated checks that a time is the store's, from within the case. The store's clock is taken to be
// near the test's.
func (r *rig) dated(what string, at time.Time) {
	r.Helper()
	r.that(time.Since(at).Abs() < patience, "%s is %v, which is not now", what, at)
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(settling); !holds(); time.Sleep(20 * time.Millisecond) {
		r.that(time.Now().Before(deadline), "waited %v, in vain, until %s", settling, what)
	}
}

// job makes a job whose content follows from its id.
func job(id string) queue.Job {
	return queue.Job{ID: id, Path: "/things", Body: []byte("body of " + id), BodyKind: queue.BodyText}
}

func anonymous(content string) queue.Job { return withID(job(content), "") }

func withID(j queue.Job, id string) queue.Job { j.ID = id; return j }

func withKey(j queue.Job, key string) queue.Job { j.Key = key; return j }

func altered(j queue.Job) queue.Job { j.Path += "/other"; return j }

// numbered makes n jobs, with ids that start with prefix.
func numbered(prefix string, n int) []queue.Job {
	jobs := make([]queue.Job, n)
	for i := range jobs {
		jobs[i] = job(fmt.Sprint(prefix, i))
	}
	return jobs
}

func each[T, U any](items []T, pick func(T) U) []U {
	picked := make([]U, len(items))
	for i, item := range items {
		picked[i] = pick(item)
	}
	return picked
}

func submissions(jobs ...queue.Job) []queue.Submission {
	return each(jobs, func(j queue.Job) queue.Submission { return queue.Submission{Job: j} })
}

func entryIDs(entries []queue.Entry) []string {
	return each(entries, func(e queue.Entry) string { return e.Job.ID })
}

func positions(entries []queue.Entry) []queue.Position {
	return each(entries, func(e queue.Entry) queue.Position { return e.Position })
}

func (r *rig) append(bounds queue.Bounds, batch ...queue.Submission) queue.Appended {
	r.Helper()
	appended, err := r.store.Append(r.ctx, batch, bounds)
	r.ok("Append", err)
	equal(r, "number of results", len(appended.Results), len(batch))
	return appended
}

func (r *rig) verdicts(appended queue.Appended, want ...queue.Verdict) {
	r.Helper()
	equal(r, "verdicts", each(appended.Results, func(res queue.Result) queue.Verdict { return res.Verdict }), want)
}

// offer submits one job where there is room, and checks the verdict.
func (r *rig) offer(j queue.Job, want queue.Verdict) {
	r.Helper()
	r.verdicts(r.append(roomy, queue.Submission{Job: j}), want)
}

// admit queues jobs and returns their ids.
func (r *rig) admit(jobs ...queue.Job) []string {
	r.Helper()
	return each(r.append(roomy, submissions(jobs...)...).Results, func(res queue.Result) string {
		r.Helper()
		equal(r, "verdict on "+res.ID, res.Verdict, queue.Admitted)
		return res.ID
	})
}

// enqueue queues jobs and returns their entries, with no need of the lease.
func (r *rig) enqueue(jobs ...queue.Job) []queue.Entry {
	r.Helper()
	at := each(r.admit(jobs...), func(id string) queue.Position { return r.is(id, queue.Queued).Position })
	entries := r.fetch(at...)
	equal(r, "positions fetched", positions(entries), at)
	return entries
}

func (r *rig) fetch(at ...queue.Position) []queue.Entry {
	r.Helper()
	batch, err := r.store.Fetch(r.ctx, at)
	r.ok("Fetch", err)
	return batch.Entries
}

// settlement finishes an entry as an owner would.
func (r *rig) settlement(e queue.Entry, state queue.JobState) queue.Settlement {
	s := queue.Settlement{Position: e.Position, ID: e.Job.ID, Key: e.Job.Key, Fingerprint: e.Job.Fingerprint(), State: state}
	switch state {
	case queue.Delivered:
		s.Status = 201
	case queue.DeadLettered:
		s.Status = 400
		s.Letter = &queue.Letter{Route: r.options.Route, Reason: queue.Rejected, Class: queue.Failed, Job: e.Job, Attempts: 1}
	}
	return s
}

func (r *rig) settle(batch ...queue.Settlement) {
	r.Helper()
	r.ok("Settle", r.store.Settle(r.ctx, batch))
}

func (r *rig) finish(state queue.JobState, entries ...queue.Entry) {
	r.Helper()
	r.settle(each(entries, func(e queue.Entry) queue.Settlement { return r.settlement(e, state) })...)
}

// forgotten is the state of an id that Lookup does not find.
const forgotten queue.JobState = ""

func (r *rig) lookup(id string) queue.Found {
	r.Helper()
	found, err := r.store.Lookup(r.ctx, id)
	if errors.Is(err, queue.ErrNotFound) {
		return queue.Found{}
	}
	r.ok("Lookup", err)
	r.that(found.State != forgotten, "Lookup of %q gave neither a state nor ErrNotFound", id)
	return found
}

func (r *rig) is(id string, want queue.JobState) queue.Found {
	r.Helper()
	found := r.lookup(id)
	equal(r, "state of "+id, found.State, want)
	return found
}

func (r *rig) state(bounds queue.Bounds) queue.State {
	r.Helper()
	state, err := r.store.State(r.ctx, bounds)
	r.ok("State", err)
	return state
}

func (r *rig) depthIs(want int) {
	r.Helper()
	equal(r, "depth", r.state(roomy).Depth, want)
}
