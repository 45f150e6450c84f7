package owner

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/board"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func TestABurstLeavesAsAFlatLineInOrder(t *testing.T) {
	for _, query := range []string{"", "?delay=2s"} {
		t.Run(query, func(t *testing.T) {
			inRig(t, "100/s", nil, func(t *testing.T, r *rig) {
				r.start()
				r.add(600, query)
				time.Sleep(10 * time.Second)
				arrivals := r.partner.Arrivals("")
				equal(t, "arrivals", len(arrivals), 600)
				for i, gap := range arrivals.Gaps() {
					between(t, "gap", gap, 10*ms, 10100*time.Microsecond)
					equal(t, "uri", arrivals[i].URI, fmt.Sprint("/j", i+1, query))
				}
				equal(t, "depth", r.depth(), 0)
				equal(t, "state", r.lookup("j600").Status, 200)
			})
		})
	}
}

func TestTheReplyTable(t *testing.T) {
	inRig(t, "10/s", func(c *route.Config) { c.Retry.MaxAttempts, c.Timeout = 3, 5*time.Second }, func(t *testing.T, r *rig) {
		cases := []struct {
			query    string
			requests int
			reason   queue.Reason
		}{
			{"?status=204", 1, ""},
			{"?status=500&times=2", 3, ""},
			{"?status=429&header=Retry-After:3&times=5", 6, ""},
			{"?status=307&header=Location:/elsewhere", 1, queue.Rejected},
			{"?status=422&reply=no", 1, queue.Rejected},
			{"?status=401", 3, queue.Exhausted},
			{"?drop", 3, queue.Exhausted},
			{"?delay=6s", 3, queue.Exhausted},
		}
		for _, c := range cases {
			r.add(1, c.query)
		}
		r.start()
		time.Sleep(2 * time.Minute)
		letters := map[string]queue.Letter{}
		for _, letter := range r.letters() {
			letters[letter.Job.ID] = letter
		}
		for i, c := range cases {
			id := fmt.Sprint("j", i+1)
			equal(t, c.query+": requests", len(r.partner.Arrivals("/"+id)), c.requests)
			equal(t, c.query+": reason", letters[id].Reason, c.reason)
		}
		equal(t, "the letter's reply", string(letters["j5"].Reply.Body), "no")
		equal(t, "the letter's attempts", letters["j6"].Attempts, 3)
		equal(t, "fullest 100 ms", r.partner.Arrivals("").Worst(100*ms), 1)
		equal(t, "depth", r.depth(), 0)
	})
}

func TestABacklogStaysQueuedThroughAnOutage(t *testing.T) {
	for name, outage := range map[string]func(*rig){
		"down": func(r *rig) {
			r.partner.Close()
			time.AfterFunc(11*time.Minute, r.startPartner)
		},
		"401": func(r *rig) { r.partner.Mode(partner.Reply{Status: 401}, 11*time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, "100/s", nil, func(t *testing.T, r *rig) {
				outage(r)
				r.add(200, "")
				n := r.start()
				time.Sleep(10 * time.Minute)
				equal(t, "depth", r.depth(), 200)
				if report := n.Report(); report.HeldBy != route.HoldBreaker || report.LastError == "" {
					t.Errorf("report = %+v", report)
				}
				time.Sleep(70 * time.Second)
				equal(t, "depth afterwards", r.depth(), 0)
				equal(t, "letters", len(r.letters()), 0)
			})
		})
	}
}

func TestPauseAndCancel(t *testing.T) {
	inRig(t, "10/s", nil, func(t *testing.T, r *rig) {
		r.add(1, "?delay=5s")
		r.add(9, "")
		r.post(board.Cancel(r.lookup("j2").Position, true))
		n := r.start()
		time.Sleep(150 * ms)
		r.post(board.Pause(true))
		n.Poke()
		r.post(board.Cancel(r.lookup("j1").Position, true))
		r.post(board.Cancel(r.lookup("j4").Position, true))
		time.Sleep(10 * time.Second)
		equal(t, "arrivals while paused", r.partner.Count(), 2)
		equal(t, "hold", n.Report().HeldBy, route.HoldPaused)
		r.post(board.Pause(false))
		time.Sleep(10 * time.Second)
		equal(t, "arrivals", r.partner.Count(), 8)
		for id, want := range map[string]queue.JobState{"j1": queue.Delivered, "j2": queue.Cancelled, "j4": queue.Cancelled} {
			equal(t, id, r.lookup(id).State, want)
		}
		orders := board.Read(must(r.store.State(t.Context(), r.config.Bounds())))
		equal(t, "cancels left", len(orders.Cancels), 0)
		equal(t, "published count", orders.Report.Sent, 8)
	})
}

func TestAJobCancelledInFlightGetsNoFurtherAttempt(t *testing.T) {
	inRig(t, "100/s", func(c *route.Config) { c.Retry.MinBackoff = ms }, func(t *testing.T, r *rig) {
		r.add(1, "?status=500&delay=1020ms")
		r.start()
		time.Sleep(500 * ms)
		r.post(board.Cancel(r.lookup("j1").Position, true))
		time.Sleep(time.Minute)
		equal(t, "arrivals", r.partner.Count(), 1)
		equal(t, "state", r.lookup("j1").State, queue.Cancelled)
	})
}

func TestExpiredJobsBecomeLettersWhole(t *testing.T) {
	inRig(t, "1/min", nil, func(t *testing.T, r *rig) {
		r.add(1, "")
		r.submit(queue.Submission{Job: queue.Job{ID: "stale", Body: []byte("whole"), TTL: time.Second}})
		r.start()
		time.Sleep(2 * time.Second)
		letters := r.letters()
		if len(letters) != 1 || letters[0].Reason != queue.Expired || string(letters[0].Job.Body) != "whole" {
			t.Errorf("letters = %+v", letters)
		}
	})
}

func TestDirectEntriesMeetTheBoundAndTheRoutesChecks(t *testing.T) {
	inRig(t, "5/s", func(c *route.Config) { c.MaxQueueDepth, c.DeadLetterQueue.MaxEntries = 10, 7 }, func(t *testing.T, r *rig) {
		r.post(board.Pause(true))
		r.start().link.direct.Store(true)
		r.submit(queue.Submission{Job: queue.Job{ID: "secret", Headers: []queue.Header{{Name: "Authorization", Value: "x"}}}})
		time.Sleep(time.Second)
		r.add(20, "")
		time.Sleep(time.Second)
		var got []string
		for _, letter := range r.letters() {
			got = append(got, fmt.Sprint(letter.Job.ID, ":", letter.Reason))
		}
		equal(t, "letters", strings.Join(got, " "),
			"secret:invalid j11:overflow j12:overflow j13:overflow j14:overflow j15:overflow j16:overflow")
		equal(t, "depth, with those that found no room among the letters", r.depth(), 14)
	})
}

func TestFinishComesBeforeSettlingAndHoldsBackSending(t *testing.T) {
	inRig(t, "10/s", nil, func(t *testing.T, r *rig) {
		var broken atomic.Bool
		var finished atomic.Int64
		broken.Store(true)
		r.add(50, "?reply=hello")
		r.start(func(o *Options) {
			o.Finish = func(_ context.Context, jobs []observe.Finished) error {
				if broken.Load() {
					return errAway
				}
				equal(t, "reply", string(jobs[0].Reply.Body), "hello")
				finished.Add(int64(len(jobs)))
				return nil
			}
		})
		time.Sleep(4 * time.Second)
		equal(t, "depth", r.depth(), 50)
		between(t, "arrivals", r.partner.Count(), 1, 6)
		broken.Store(false)
		time.Sleep(10 * time.Second)
		equal(t, "finished", finished.Load(), 50)
		equal(t, "arrivals in all", r.partner.Count(), 50)
		var kept queue.Reply
		r.check(kept.UnmarshalBinary(r.lookup("j1").Reply))
		equal(t, "the reply that the store keeps", string(kept.Body), "hello")
	})
}

func TestAFailurePausesTheRouteOnlyIfItSaysThatNothingRemains(t *testing.T) {
	for headers, want := range map[string]int{
		"&header=Retry-After:30": 5,
		"&header=X-RateLimit-Remaining:0&header=X-RateLimit-Reset:30": 1,
	} {
		t.Run(headers, func(t *testing.T) {
			inRig(t, "10/s", nil, func(t *testing.T, r *rig) {
				r.add(1, "?status=500&times=1"+headers)
				r.add(4, "")
				r.start()
				time.Sleep(29 * time.Second)
				equal(t, "arrivals during the wait", r.partner.Count(), want)
				time.Sleep(2 * time.Second)
				equal(t, "depth afterwards", r.depth(), 0)
			})
		})
	}
}
