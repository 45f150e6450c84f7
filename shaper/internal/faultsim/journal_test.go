package faultsim

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/url"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/internal/history"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// journal is the history while it is being written. The world's lock guards it.
type journal struct {
	history    history.History
	byPath     map[string]queue.Job
	requeues   map[string][]time.Duration
	slowSpells []slowSpell
	inForce    *history.Span // of the latest config
}

// slowSpell is a time in which the partner delayed every reply.
type slowSpell struct {
	history.Span
	delay time.Duration
}

func newJournal(s *scenario) journal {
	return journal{
		byPath: map[string]queue.Job{}, requeues: map[string][]time.Duration{}, inForce: &history.Span{},
		history: history.History{Promises: history.Promises{
			Caps: capsOf(&s.config, nil), Ordered: s.config.Ordered, AtMostOnce: s.config.Delivery == route.AtMostOnce,
			Timeout: s.config.Timeout, Grace: s.grace, Transit: s.jitter, Patience: patience,
		}},
	}
}

func (w *world) record(write func(*history.History)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	write(&w.history)
}

func (w *world) amend(id string, write func(*history.Job)) {
	w.record(func(h *history.History) {
		write(&h.Jobs[slices.IndexFunc(h.Jobs, func(job history.Job) bool { return job.ID == id })])
	})
}

func (w *world) requeued(id string, when time.Duration) {
	w.record(func(*history.History) { w.requeues[id] = append(w.requeues[id], when) })
}

// expect notes a job or a call, so that its requests can be recognised.
func (w *world) expect(job queue.Job) {
	w.check(job.Validate())
	w.record(func(*history.History) { w.byPath[job.Path] = job })
}

// fault records a fault that begins now, on one process or with nil on all. over ends it early.
func (w *world) fault(kind history.Kind, p *process, lasts time.Duration) (over func()) {
	f := history.Fault{Kind: kind, Span: history.Span{From: w.now(), To: w.now() + lasts}}
	if p != nil {
		f.Node = p.name
	}
	var at int
	w.record(func(h *history.History) { at, h.Faults = len(h.Faults), append(h.Faults, f) })
	return func() { w.record(func(h *history.History) { h.Faults[at].To = w.now() }) }
}

// produce submits the batches in order, through any node, and each job until it is accepted.
func (w *world) produce() {
	r, unanswered := rand.New(rand.NewPCG(w.seed, 1)), map[string]bool{}
	for _, b := range w.batches {
		time.Sleep(b.at - w.now())
		for _, job := range b.jobs {
			w.expect(job)
		}
		// A queue that never drains must end the run too.
		for left, began := b.jobs, w.now(); len(left) > 0 && w.now()-began < 4*patience; time.Sleep(300 * ms) {
			left = w.submit(w.door(r), left, unanswered)
		}
	}
}

// submit returns the jobs that were refused.
func (w *world) submit(door *shaper.Route, jobs []queue.Job, unanswered map[string]bool) (refused []queue.Job) {
	began := w.now()
	receipts, _, _ := door.Submit(context.Background(), "producer", jobs) // the receipts tell of errors too
	for i, receipt := range receipts {
		job := jobs[i]
		// An offer that got no answer may have been stored, and be a letter by now.
		if unanswered[job.ID] && receipt.State != shaper.Duplicate {
			w.requeued(job.ID, began)
		}
		if !receipt.Accepted() {
			refused, unanswered[job.ID] = append(refused, job), unanswered[job.ID] || receipt.Reason == shaper.ReasonUnavailable
			continue
		}
		lettered := receipt.State == shaper.DeadLettered || unanswered[job.ID] && w.config.OverflowAction == route.DeadLetter
		w.record(func(h *history.History) {
			accepted := history.Job{ID: job.ID, Key: job.Key, Unordered: job.Delay > 0 || lettered}
			if !lettered && !unanswered[job.ID] {
				accepted.Due = w.due(&job, began)
			}
			h.Jobs = append(h.Jobs, accepted)
		})
	}
	return refused
}

// due returns when a job may leave that was offered at an earlier instant and is accepted now.
func (w *world) due(job *queue.Job, offered time.Duration) *history.Span {
	due := &history.Span{From: offered + job.Delay, To: history.Forever}
	if accepted := w.now() + 2*w.storeDelay; job.TTL > 0 {
		due.To = accepted + job.TTL
	} else if w.config.TTL > 0 {
		due.To = accepted + job.Delay + w.config.TTL
	}
	return due
}

// conclude adds what the partner received, and what the store holds.
func (w *world) conclude() history.History {
	w.mu.Lock()
	defer w.mu.Unlock()
	h := w.history
	h.Jobs = slices.Clone(h.Jobs)
	for i := range h.Jobs {
		h.Jobs[i].Requeued = w.requeues[h.Jobs[i].ID]
		w.lookUp(&h.Jobs[i])
	}
	for _, a := range w.partner.Arrivals("") {
		job, known := w.byPath[a.URI]
		if !known || a.Headers.Get("Idempotency-Key") != job.ID || string(a.Body) != string(job.Body) {
			w.t.Errorf("%s arrived with the id %q and the body %q", a.URI, a.Headers.Get("Idempotency-Key"), a.Body)
		}
		at := a.Time().Sub(w.start)
		h.Requests = append(h.Requests, history.Request{
			Span: history.Span{From: at, To: at + w.replyTime(at, a.URI)}, Status: a.Status,
			Job: job.ID, Key: job.Key, Path: a.URI, Cost: job.Cost, Node: a.Headers.Get(senderHeader),
		})
	}
	return h
}

func (w *world) lookUp(job *history.Job) {
	found, err := w.store.Lookup(context.Background(), job.ID)
	if errors.Is(err, queue.ErrNotFound) {
		return
	}
	w.check(err)
	if job.State = found.State; found.State != queue.DeadLettered {
		return
	}
	letter, err := dlq.At(context.Background(), w.store, found.Position)
	w.check(err)
	if job.Reason = letter.Reason; letter.Class == queue.Deferred {
		job.State = queue.Queued // auto_replay owes it a place
	}
}

// replyTime works out how long the partner took over a request.
func (w *world) replyTime(at time.Duration, uri string) time.Duration {
	for _, spell := range slices.Backward(w.slowSpells) {
		if spell.From <= at && at < spell.To {
			return w.latency + spell.delay
		} else if spell.From <= at {
			break // it replaced the earlier ones
		}
	}
	parsed, err := url.Parse(uri)
	w.check(err)
	delay, _ := time.ParseDuration(parsed.Query().Get("delay"))
	return w.latency + delay
}
