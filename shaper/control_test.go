package shaper_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func TestCancel(t *testing.T) {
	for _, where := range []string{"on the owner", "on another node", "with no owner"} {
		t.Run(where, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				config := configOf("crm", "1/10s")
				owner := w.drainer("a", config)
				n := owner
				if where != "on the owner" {
					n = w.door("b", config)
				}
				n.submit(queue.Job{ID: "slow", Path: "/slow?delay=15s"}, queue.Job{ID: "waiting"})
				time.Sleep(time.Second)
				if where == "with no owner" {
					go owner.stop()
					time.Sleep(100 * time.Millisecond)
				}
				expect(t, "a waiting job", must(n.Cancel(t.Context(), "waiting")).State, queue.Cancelled)
				expect(t, "a job in flight", must(n.Cancel(t.Context(), "slow")), shaper.JobInfo{ID: "slow", State: queue.Queued, Cancelling: true})
				w.drainer("c", config)
				time.Sleep(time.Minute)
				expect(t, "a finished job", must(n.Cancel(t.Context(), "slow")).State, queue.Delivered)
				expect(t, "arrivals", w.partner.Count(), 1)
				_, err := n.Cancel(t.Context(), "nobody")
				expect(t, "an unknown id", errors.Is(err, shaper.ErrNotFound), true)
			})
		})
	}
}

func TestAwaitGivesTheOutcome(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		n := w.drainer("a", configOf("crm", "10/s"))
		n.submit(queue.Job{ID: "bad", Path: "/?status=404&reply=gone", Delay: 3 * time.Second})
		expect(t, "too short a wait", must(n.Await(t.Context(), "bad", time.Second)).State, queue.Queued)
		info := must(n.Await(t.Context(), "bad", time.Minute))
		expect(t, "outcome", fmt.Sprintf("%s %s %d %s", info.State, info.Reason, info.Status, info.Reply.Body), "dead_lettered rejected 404 gone")
	})
}

func TestPauseFromAnotherNodeHoldsThroughARestart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		config := configOf("crm", "1000/s")
		owner, door := w.drainer("a", config), w.door("b", config)
		door.submit(make([]queue.Job, 500)...)
		time.Sleep(100 * time.Millisecond)
		began := time.Now()
		expect(t, "pause", door.Pause(t.Context()), nil)
		expect(t, "it was confirmed, not waited out", time.Since(began) < time.Second, true)
		sent := w.partner.Count()
		owner.stop()
		w.drainer("c", config)
		expect(t, "arrivals while paused", w.partner.Count(), sent)
		expect(t, "held by", door.status().HeldBy, route.HoldPaused)
		expect(t, "resume", door.Resume(t.Context()), nil)
		time.Sleep(time.Second)
		expect(t, "arrivals", w.partner.Count(), 500)
	})
}

func TestStatusCoversTheDeployment(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		door := w.door("b", configOf("crm", "10/s"))
		door.submit(jobs("j", 30, queue.Job{Key: "k"})...)
		expect(t, "held by", door.status().HeldBy, route.HoldNoOwner)
		owner := w.drainer("a", configOf("crm", "2/s"))
		owner.submit(queue.Job{Path: "//host"})
		time.Sleep(4 * time.Second)
		s := door.status()
		expect(t, "owner", *s.Owner, queue.Owner{Node: "a", URL: "http://a"})
		expect(t, "rates", fmt.Sprintf("%s %s %v %s", s.Rate, s.ConfiguredRate, s.RatePerSecond, s.HeldBy), "2/s 10/s 2 rate")
		if len(s.Busiest) != 1 || s.Busiest[0].Key != "k" || s.OldestMillis < 4500 || s.Owned || !owner.status().Owned {
			t.Errorf("%+v", s)
		}
		time.Sleep(time.Hour)
		want := shaper.Totals{Accepted: 30, Refused: 1, Sent: 30}
		expect(t, "totals on a new node", w.door("c", configOf("crm", "2/s")).status().Totals, want)
		expect(t, "totals", door.status().Totals, want)
		owner.stop()
		time.Sleep(48 * time.Hour)
		expect(t, "totals long after a node has gone", door.status().Totals, want)
	})
}

func TestEventsReachEveryNodeOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		config := configOf("crm", "1/s", depth(10))
		owner, door := w.drainer("a", config), w.door("b", config)
		local, remote := owner.engine.Subscribe(t.Context()), door.engine.Subscribe(t.Context())
		step := func(do func()) { do(); time.Sleep(3 * time.Second) }
		step(func() {})
		step(func() { expect(t, "pause", door.Pause(t.Context()), nil) })
		step(func() { door.submit(make([]queue.Job, 9)...) })
		w.partner.Mode(partner.Reply{Status: 429, Headers: []string{"Retry-After: 5"}}, 2*time.Second)
		step(func() { expect(t, "resume", owner.Resume(t.Context()), nil) })
		time.Sleep(time.Minute)
		step(owner.stop)
		door.stop()
		const shared = "pause:true backpressure:true pause:false throttle:true throttle:false backpressure:false owner:false"
		for want, events := range map[string]<-chan observe.Event{shared: local, "owner:true " + shared: remote} {
			var got []string
			for event := range events {
				got = append(got, fmt.Sprintf("%s:%t", event.Kind, event.On))
			}
			expect(t, "events", strings.Join(got, " "), want)
		}
	})
}

func TestCall(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		config := configOf("crm", "1/min")
		call := shaper.Call{Job: &queue.Job{Path: "/?reply=hello", Headers: []queue.Header{{Name: "Authorization", Value: "x"}}}}
		door := w.door("b", config)
		_, err := door.Call(t.Context(), call)
		expect(t, "with no owner", err, shaper.ErrNoOwner)
		owner := w.drainer("a", config)
		_, err = door.Call(t.Context(), call)
		elsewhere, _ := errors.AsType[*shaper.NotOwnerError](err)
		expect(t, "on another node", elsewhere != nil && elsewhere.Owner.URL == "http://a", true)
		reply := must(owner.Call(t.Context(), call))
		expect(t, "reply", string(must(io.ReadAll(reply.Stream))), "hello")
		expect(t, "close", reply.Stream.Close(), nil)
		_, err = owner.Call(t.Context(), call)
		_, late := errors.AsType[*shaper.WaitError](err)
		expect(t, "a slot beyond the wait", late, true)
		_, err = owner.Call(t.Context(), shaper.Call{Job: &queue.Job{Path: "/../x"}})
		_, unfit := errors.AsType[*queue.FieldError](err)
		expect(t, "a path that leaves the target", unfit, true)
	})
}
