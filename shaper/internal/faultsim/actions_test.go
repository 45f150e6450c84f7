package faultsim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/internal/history"
	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
)

// action is a fault, or something that a user does. It returns when it is over.
type action struct {
	name string
	do   func(*world, *rand.Rand)
}

var actions = []action{
	{"crash", (*world).crash}, {"stop", (*world).restart}, {"freeze", (*world).freeze}, {"yield", (*world).yield},
	{"bad link", (*world).badLink}, {"clock step", (*world).stepClock}, {"reload", (*world).reload},
	{"pause", (*world).pause}, {"cancels", (*world).cancels}, {"replay", (*world).replay}, {"calls", (*world).calls},
	{"bad partner", (*world).badPartner}, {"no partner", (*world).noPartner},
}

func (w *world) crash(r *rand.Rand) {
	// A process that is stopping can crash too, and it has been replaced already.
	p := w.victim(r)
	if stopping := w.stopping(); stopping != nil && chance(r, 50) {
		p = stopping
	}
	w.fault(history.Crash, p, 0)
	p.kill()
	w.replace(p, oneOf(r, 0, 500*ms, 3*time.Second))
}

func (w *world) restart(r *rand.Rand) {
	p := w.victim(r)
	over := w.fault(history.Stop, p, history.Forever)
	p.stop()
	w.tasks.Go(func() { w.replace(p, oneOf(r, 0, 0, time.Second)) })
	<-p.gone.Done()
	over()
}

func (w *world) freeze(r *rand.Rand) {
	p, span := w.victim(r), oneOf(r, between(r, 10*ms, term), between(r, term, 2*term))
	p.link.locked(func() {
		if time.Now().Before(p.link.frozenUntil) {
			span = 0
		} else {
			p.link.frozenUntil = time.Now().Add(span)
		}
	})
	if span > 0 {
		w.fault(history.Freeze, p, span)
		time.Sleep(span)
	}
}

// yield has the store ask for the lease back, as it does to spread routes over drainers.
func (w *world) yield(r *rand.Rand) {
	p := w.victim(r)
	if lease := p.lease.Load(); lease != nil {
		w.fault(history.Handover, p, term)
		lease.end()
	}
}

func (w *world) badLink(r *rand.Rand) {
	storm := oneOf(r,
		weather{losesRequest: 1}, weather{losesRequest: 1, silence: time.Second}, weather{losesReply: 1, silence: 300 * ms},
		weather{delay: 5 * ms, losesRequest: 0.1, losesReply: 0.3}, weather{delay: 150 * ms}, weather{delay: 1500 * ms},
	)
	span, victims := between(r, 20*ms, 2*term), []*process{w.victim(r)}
	if chance(r, 30) {
		victims = w.running()
	}
	for _, p := range victims {
		p.link.locked(func() { p.link.storm, p.link.stormUntil = storm, time.Now().Add(span) })
		w.fault(history.Store, p, span+2*storm.delay+storm.silence+term)
	}
	time.Sleep(span + 2*storm.delay + storm.silence)
}

func (w *world) stepClock(r *rand.Rand) {
	by, kind := oneOf(r, 300*ms, 5*time.Second, time.Hour), history.ClockForward
	if chance(r, 60) {
		by, kind = -by, history.ClockBack
	}
	w.fault(kind, nil, 0)
	w.clock.step(by)
}

// reload changes every node's config. The route's rate never passes the first config's, so that
// one's caps hold throughout; the new one's hold from when every node has it.
func (w *world) reload(r *rand.Rand) {
	next := w.config
	next.Rate.Count = float64(int(next.Rate.Count * oneOf(r, 0.5, 0.75, 1)))
	next.MaxWaiting = between(r, 5, 1000)
	next.DedupeWindow = oneOf(r, time.Hour, time.Hour, 2*time.Hour) // another one needs another store, and lease
	w.check(next.Validate())
	defer w.fault(history.Handover, nil, history.Forever)()
	inForce := &history.Span{From: history.Forever, To: history.Forever}
	w.record(func(h *history.History) {
		w.inForce.To, w.inForce = w.now()-1, inForce
		h.Caps = append(h.Caps, capsOf(&next, inForce)[0])
		w.latest.Store(&next)
	})
	for _, p := range w.running() {
		select {
		case p.reload <- struct{}{}:
		default:
		}
	}
	stale := func(p *process) bool { return p.config.Load() != &next }
	for w.latest.Load() == &next && slices.ContainsFunc(w.running(), stale) {
		time.Sleep(20 * ms)
	}
	w.record(func(*history.History) { inForce.From = w.now() + w.jitter })
}

func (w *world) pause(r *rand.Rand) {
	if !w.pausing.CompareAndSwap(false, true) {
		return
	}
	defer w.pausing.Store(false)
	err := w.door(r).Pause(context.Background()) // after an error it may have been stored all the same
	began := w.now()
	if time.Sleep(between(r, 0, 2*time.Second)); err == nil {
		w.record(func(h *history.History) { h.Pauses = append(h.Pauses, history.Span{From: began, To: w.now()}) })
	}
	for w.door(r).Resume(context.Background()) != nil {
		time.Sleep(100 * ms)
	}
}

// cancels takes back a few of the jobs that are next to leave.
func (w *world) cancels(r *rand.Rand) {
	var ids []string
	w.record(func(h *history.History) {
		for i := range h.Jobs {
			job := &h.Jobs[i]
			if found, _ := w.store.Lookup(context.Background(), job.ID); len(ids) < 5 && job.Cancel == nil &&
				found.State == queue.Queued && chance(r, 50) {
				ids, job.Cancel = append(ids, job.ID), &history.Span{From: w.now(), To: history.Forever}
			}
		}
	})
	for _, id := range ids {
		door := w.door(r)
		w.tasks.Go(func() {
			if info, err := door.Cancel(context.Background(), id); err == nil && info.State == queue.Cancelled {
				w.amend(id, func(job *history.Job) { job.Cancel.To = w.now() })
			}
		})
	}
}

func (w *world) replay(r *rand.Rand) {
	door, filter := w.door(r), dlq.Filter{}
	page, _ := door.Letters(context.Background(), filter, "", 10)
	for _, letter := range page.Letters {
		if letter.Class == queue.Failed {
			filter.IDs = append(filter.IDs, letter.Job.ID)
		}
	}
	if len(filter.IDs) == 0 {
		return
	}
	for _, id := range filter.IDs {
		w.requeued(id, w.now())
	}
	_, _ = door.Replay(context.Background(), filter) // it may have been stored all the same
}

// calls makes proxied calls, some of whose callers hang up.
func (w *world) calls(r *rand.Rand) {
	for range between(r, 1, 12) {
		job := w.drawJob(r, fmt.Sprint("call", r.Uint32()))
		job.ID, job.Delay, job.TTL = "", 0, 0
		w.expect(job)
		maxWait, patience, p := oneOf(r, 200*ms, 3*time.Second), oneOf(r, time.Hour, between(r, 0, 300*ms)), w.victim(r)
		w.tasks.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			defer cancel()
			if door := p.route.Load(); door != nil {
				if reply, err := door.Call(ctx, shaper.Call{Job: &job, MaxWait: maxWait}); err == nil {
					reply.Stream.Close()
				}
			}
		})
		time.Sleep(between(r, 0, 100*ms))
	}
}

func (w *world) badPartner(r *rand.Rand) {
	span, reply := between(r, 50*ms, 3*time.Second), oneOf(r,
		partner.Reply{Status: http.StatusInternalServerError}, partner.Reply{Status: http.StatusUnauthorized},
		partner.Reply{Status: http.StatusTooManyRequests}, partner.Reply{Drop: true},
		partner.Reply{Status: http.StatusTooManyRequests, Headers: []string{"Retry-After: 2"}},
		partner.Reply{Headers: []string{"RateLimit-Remaining: 0", "RateLimit-Reset: 1"}},
		partner.Reply{Delay: 600 * ms}, partner.Reply{Delay: 4 * time.Second},
	)
	w.record(func(*history.History) {
		w.slowSpells = append(w.slowSpells, slowSpell{history.Span{From: w.now(), To: w.now() + span}, reply.Delay})
		w.partner.Mode(reply, span)
	})
	time.Sleep(span)
}

func (w *world) noPartner(r *rand.Rand) {
	w.unreachable.Add(1)
	defer w.unreachable.Add(-1)
	w.fault(history.Network, nil, 0)
	for _, p := range w.running() {
		p.hangUp()
	}
	time.Sleep(between(r, 0, 3*time.Second))
}
