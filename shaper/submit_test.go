package shaper_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func TestABatchOfTwentyAtDepthTen(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		n := w.drainer("a", configOf("crm", "5/s", depth(10)))
		receipts, level, _ := n.Submit(t.Context(), "p", jobs("j", 20, queue.Job{}))
		expect(t, "receipts", tally(receipts), "[202/queued/:10 429/refused/overflow:10]")
		expect(t, "level", level, shaper.Level{Depth: 10, Backpressure: true, RetryAfter: 1, Limit: 10, Reset: 2})
		expect(t, "waits of the first and last refused", [2]int{receipts[10].RetryAfter, receipts[19].RetryAfter}, [2]int{1, 2})
		expect(t, "letters", n.status().LettersByClass[queue.Refused], 10)
		time.Sleep(5 * time.Second)
		expect(t, "arrivals", w.partner.Count(), 10)
		expect(t, "sent again", tally(n.submit(jobs("j", 20, queue.Job{})...)), "[200/duplicate/:10 202/queued/:10]")
		expect(t, "letters once their jobs are accepted", n.status().DeadLetters, 0)
	})
}

func TestBadJobsLeaveTheirNeighboursAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		n := w.door("a", configOf("crm", "5/s", func(c *route.Config) { c.MaxJobBytes = 1000 }))
		batch := []queue.Job{
			{ID: "a", Method: "put"},
			{ID: "b", Path: "/../admin"},
			{Body: make([]byte, 1001)},
			{Headers: []queue.Header{{Name: "Authorization", Value: "x"}}},
			{ID: "a", Method: "PUT"},
			{ID: "a", Path: "/other"},
			{Priority: 9},
			{},
		}
		var got []string
		receipts := n.submit(batch...)
		for _, r := range receipts {
			if got = append(got, fmt.Sprint(r.Status, r.Field)); !strings.Contains(r.Detail, r.Field) {
				t.Errorf("%q does not name %s", r.Detail, r.Field)
			}
		}
		expect(t, "answers", strings.Join(got, " "), "202 400path 413body 400headers 200 422id 400priority 202")
		expect(t, "ids", receipts[1].ID == "b" && receipts[7].ID != "", true)
		expect(t, "the caller's job", batch[0].Method, "put")
		expect(t, "totals", n.status().Totals, shaper.Totals{Accepted: 2, Refused: 5})
	})
}

func TestOverflow(t *testing.T) {
	deadLetter := func(c *route.Config) { c.OverflowAction = route.DeadLetter }
	for name, c := range map[string]struct {
		config  func(*route.Config)
		job     queue.Job
		want    string
		letters int
	}{
		"dead_letter": {deadLetter, queue.Job{}, "[202/dead_lettered/overflow:10 202/queued/:20]", 10},
		"no room among the letters": {
			func(c *route.Config) { deadLetter(c); c.DeadLetterQueue.MaxEntries = 4 }, queue.Job{},
			"[202/dead_lettered/overflow:4 202/queued/:20 429/refused/overflow:6]", 4,
		},
		"letters off": {func(c *route.Config) { c.DeadLetterQueue.Enabled = false }, queue.Job{}, "[202/queued/:20 429/refused/overflow:10]", 0},
		"one key":     {depth(20), queue.Job{Key: "k"}, "[202/queued/:10 429/refused/overflow:20]", 20},
		"http_503": {
			func(c *route.Config) { deadLetter(c); c.Backpressure.Signal = route.Signal503 }, queue.Job{},
			"[202/queued/:17 503/refused/backpressure:13]", 13,
		},
		"http_503, priority high": {
			func(c *route.Config) { c.Backpressure.Signal = route.Signal503 }, queue.Job{Priority: queue.High},
			"[202/queued/:20 429/refused/overflow:10]", 10,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				n := w.door("a", configOf("crm", "1/s", depth(20), c.config))
				receipts := n.submit(jobs("j", 30, c.job)...)
				expect(t, "receipts", tally(receipts), c.want)
				expect(t, "letters", n.status().DeadLetters, c.letters)
				for _, r := range receipts {
					_, err := n.Letter(t.Context(), r.ID)
					if refused := !r.Accepted(); r.Lettered != (err == nil) || refused != (r.RetryAfter > 0) ||
						strings.Contains(r.Detail, "not stored") != (refused && !r.Lettered) {
						t.Errorf("%+v, and its letter: %v", r, err)
					}
				}
			})
		})
	}
}

func TestRefusalsOfOneAnonymousJobMakeOneLetter(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		n := w.door("a", configOf("crm", "1/s", depth(1)))
		n.submit(queue.Job{})
		first, second := n.submit(queue.Job{Path: "/x"})[0], n.submit(queue.Job{Path: "/x"})[0]
		expect(t, "the same id", first.ID != "" && first.ID == second.ID, true)
		offered, _, _ := n.Offer(t.Context(), "p", []queue.Job{{Path: "/y"}})
		expect(t, "an offer", fmt.Sprint(offered[0].Status, offered[0].ID, offered[0].Lettered), fmt.Sprint(429, "", false))
		expect(t, "letters", n.status().DeadLetters, 1)
	})
}

func TestAStoreThatIsAwayOrFull(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		n := w.door("a", configOf("crm", "1/s"))
		for _, c := range []struct {
			cause, want error
			reason      string
		}{{errors.New("connection refused"), shaper.ErrUnavailable, "unavailable"}, {queue.ErrNoSpace, shaper.ErrStoreFull, "store_full"}} {
			w.fault.Store(&c.cause)
			receipts, _, err := n.Submit(t.Context(), "p", []queue.Job{{}, {Path: "//host"}})
			expect(t, "receipts", tally(receipts), "[400/refused/invalid:1 503/refused/"+c.reason+":1]")
			expect(t, "error", errors.Is(err, c.want), true)
		}
	})
}

// Each case queues a backlog and, later and on another node, more jobs. The partner judges their eta_ms.
func TestTheWaitIsHonest(t *testing.T) {
	limits := func(l route.Limit) func(*route.Config) {
		return func(c *route.Config) { c.Limits = []route.Limit{l} }
	}
	twice := limit.Rate{Count: 2, Period: time.Second}
	for name, c := range map[string]struct {
		config        func(*route.Config)
		backlog, late queue.Job
	}{
		"plain":     {config: depth(1000)},
		"priority":  {config: depth(1000), late: queue.Job{Priority: queue.High}},
		"delay":     {config: depth(1000), late: queue.Job{Delay: time.Minute}},
		"key turns": {config: depth(1000), backlog: queue.Job{Key: "a"}, late: queue.Job{Key: "b"}},
		"per key":   {config: limits(route.Limit{Rate: twice, Per: route.PerKey}), backlog: queue.Job{Key: "a"}, late: queue.Job{Key: "a"}},
		"bucket":    {config: func(c *route.Config) { c.Algorithm, c.Burst = limit.TokenBucket, 50 }},
		"window":    {config: limits(route.Limit{Rate: limit.Rate{Count: 70, Period: time.Minute}, Algorithm: limit.FixedWindow})},
		"cruise":    {config: func(c *route.Config) { c.MaxQueueDepth, c.Adaptive.CruiseRate = 400, twice }},
		"cost": {
			config:  limits(route.Limit{Rate: limit.Rate{Count: 100, Period: time.Second}, Algorithm: limit.TokenBucket, Unit: route.Cost}),
			backlog: queue.Job{Cost: 50}, late: queue.Job{Cost: 80},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				config := configOf("crm", "10/s", c.config)
				w.drainer("a", config).submit(jobs("early", 200, c.backlog)...)
				door := w.door("b", config)
				time.Sleep(3 * time.Second)
				door.status()
				accepted, receipts := time.Now(), door.submit(jobs("late", 40, c.late)...)
				time.Sleep(10 * time.Minute)
				arrivals := w.partner.Arrivals("/crm/late")
				expect(t, "arrivals", len(arrivals), 40)
				for i, arrival := range arrivals {
					took, told := arrival.Time().Sub(accepted), time.Duration(receipts[i].ETAMillis)*time.Millisecond
					if (took - told).Abs() > took/10+time.Second {
						t.Fatalf("job %d was told %v and took %v", i, told, took)
					}
				}
			})
		})
	}
}

func TestIngressLimitOverNodes(t *testing.T) {
	config := configOf("crm", "1/s", depth(100_000), func(c *route.Config) {
		c.IngressLimit = &route.IngressLimit{Rate: limit.Rate{Count: 100, Period: time.Second}}
	})
	for name, loads := range map[string][]int{"one": {15}, "even": {15, 15, 15}, "uneven": {40, 4, 1}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				var nodes []*node
				for i := range loads {
					nodes = append(nodes, w.door(fmt.Sprint("n", i), config))
				}
				var admitted atomic.Int64
				var producers sync.WaitGroup
				for i, n := range nodes {
					producers.Go(func() {
						for range 201 {
							receipts, level, _ := n.Submit(t.Context(), "p", make([]queue.Job, loads[i]))
							for _, r := range receipts {
								if r.Accepted() {
									admitted.Add(1)
								} else if r.Status != 429 || r.Reason != shaper.ReasonIngress || r.RetryAfter < 1 || level.Limit != 100 {
									t.Errorf("%+v at %+v", r, level)
								}
							}
							time.Sleep(50 * time.Millisecond)
						}
					})
				}
				producers.Wait()
				if got := admitted.Load(); got < 990 || got > 1210 || len(nodes) == 1 && got != 1100 {
					t.Errorf("admitted %d in 10 s, of a burst of 100 and 100/s", got)
				}
			})
		})
	}
}

func TestDeferredJobsAreAllDeliveredOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		n := w.drainer("a", configOf("crm", "50/s", depth(20), func(c *route.Config) {
			c.OverflowAction, c.DeadLetterQueue.AutoReplay = route.DeadLetter, true
		}))
		n.submit(jobs("j", 200, queue.Job{})...)
		time.Sleep(4500 * time.Millisecond)
		report := w.partner.Report("", 50)
		expect(t, "arrivals and distinct ones", [2]int{report.Arrivals, report.Distinct}, [2]int{200, 200})
	})
}

func TestAReplayOutlivesARestart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		config := configOf("crm", "10/s", depth(10))
		door := w.door("a", config)
		door.submit(jobs("j", 50, queue.Job{TTL: time.Minute})...)
		expect(t, "a plain replay", must(door.Replay(t.Context(), dlq.Filter{})).Skipped, 40)
		expect(t, "by reason", must(door.Replay(t.Context(), dlq.Filter{Reason: queue.Overflow})).Letters, 40)
		door.stop()
		time.Sleep(time.Hour)
		w.drainer("b", config).stop()
		n := w.drainer("c", config)
		time.Sleep(10 * time.Second)
		expect(t, "replayed jobs, whose TTL began again", w.partner.Count(), 40)
		page := must(n.Letters(t.Context(), dlq.Filter{}, "", 0))
		expired := !slices.ContainsFunc(page.Letters, func(l queue.Letter) bool { return l.Reason != queue.Expired })
		expect(t, "only the ten that were queued have expired", len(page.Letters) == 10 && expired, true)
	})
}

func TestStoreTraffic(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		n := w.door("a", configOf("crm", "1/s"))
		during := func(work func()) int64 {
			before := w.calls.Load()
			work()
			return w.calls.Load() - before
		}
		expect(t, "calls in an idle hour", during(func() { time.Sleep(time.Hour) }), 0)
		if calls := during(func() {
			for range 1000 {
				n.submit(queue.Job{})
				time.Sleep(time.Millisecond)
			}
		}); calls > 1006 {
			t.Errorf("1000 submissions made %d calls", calls)
		}
		if calls := during(func() {
			for range 1000 {
				expect(t, "depth", must(n.Level(t.Context())).Depth, 1000)
			}
		}); calls > 2 {
			t.Errorf("1000 polls for backpressure made %d calls", calls)
		}
	})
}
