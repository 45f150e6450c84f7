package schedule

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func TestTheCapIsHeldAndUsed(t *testing.T) {
	for _, perSecond := range []int{10, 100, 1000, 5000} {
		for name, change := range map[string]func(*rig){
			"plain":        func(*rig) {},
			"slow replies": func(r *rig) { r.partner = func(sent) (Reply, time.Duration) { return delivered, 2 * time.Second } },
			"slow store":   func(r *rig) { r.saveTakes = 80 * ms },
			"slow dials":   func(r *rig) { r.readyAfter = func(string) time.Duration { return 150 * ms } },
		} {
			t.Run(fmt.Sprint(perSecond, "/s, ", name), func(t *testing.T) {
				r := newRig(t, fmt.Sprint(perSecond, "/s"), nil)
				change(r)
				r.add(12*perSecond, queue.Job{})
				r.run(time.Second)
				before := len(r.log)
				r.run(10 * time.Second)
				between(t, "fullest second", fullest(r.log, time.Second, false), 1, float64(perSecond))
				between(t, "sent in 10 s", len(r.log)-before, perSecond*99/10, perSecond*10)
			})
		}
	}
}

func TestIdleTimeAndStallsAreNeverMadeUp(t *testing.T) {
	for name, stop := range map[string]func(*rig){
		"idle":   func(r *rig) { r.run(5 * time.Second); r.add(50, queue.Job{}) },
		"frozen": func(r *rig) { r.add(50, queue.Job{}); r.run(50 * ms); r.now += 2 * time.Second },
		"paused": func(r *rig) {
			r.add(50, queue.Job{})
			r.SetPaused(r.now, true)
			r.run(5 * time.Second)
			r.SetPaused(r.now, false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "10/s", nil)
			r.add(1, queue.Job{})
			r.run(10 * ms)
			stop(r)
			resumed := r.now
			r.run(10 * time.Second)
			between(t, "sent", len(r.log), 51, 51)
			between(t, "wait of the first", r.log[1].at-resumed, 0, 2*ms)
			for i := 2; i < len(r.log); i++ {
				between(t, "gap", r.log[i].at-r.log[i-1].at, 100*ms, 101*ms)
			}
		})
	}
}

func TestNothingIsSentThatTheStoreDoesNotCover(t *testing.T) {
	r := newRig(t, "100/s", nil)
	r.add(1000, queue.Job{})
	r.run(time.Second)
	r.saveTakes = time.Hour
	r.run(5 * time.Second)
	between(t, "last send", r.log[len(r.log)-1].at, time.Second, 1500*ms)
}

func TestASlowRateKeepsItsGapsAndDrainsThroughACrashLoop(t *testing.T) {
	r := newRig(t, "1/10s", nil)
	r.add(10, queue.Job{})
	for range 60 {
		r.run(2 * time.Second)
		r.crash()
	}
	between(t, "delivered", r.count(queue.Delivered), 10, 10)
	between(t, "fullest 10 s", fullest(r.log, 10*time.Second, false), 1, 1)
}

func TestACrashWastesUnderOnePercentOfADailyQuota(t *testing.T) {
	for _, per := range []route.Scope{route.PerRoute, route.PerKey} {
		r := newRig(t, "1000/s", func(c *route.Config) {
			c.Limits = []route.Limit{{Rate: rate("1000/day"), Algorithm: limit.FixedWindow, Per: per}}
		})
		r.now = time.Hour
		r.add(2000, queue.Job{Key: "a"})
		r.run(400 * ms)
		between(t, "sent before the crash", len(r.log), 100, 400)
		r.crash()
		r.run(time.Hour)
		r.crash()
		r.run(time.Hour)
		between(t, "sent on the day", len(r.log), 991, 1000)
		if hold := r.Report(r.now).HeldBy; hold != "limits[0]" {
			t.Errorf("held by %q, want the quota", hold)
		}
		r.run(24 * time.Hour)
		between(t, "sent by the next", len(r.log), 1991, 2000)
	}
}

func TestACleanStopWastesNothing(t *testing.T) {
	r := newRig(t, "100/s", nil)
	r.add(200, queue.Job{})
	r.run(time.Second)
	r.store(r.Close(r.now, false))
	r.crash()
	r.run(500 * ms)
	for i := 1; i < len(r.log); i++ {
		between(t, "gap", r.log[i].at-r.log[i-1].at, 8*ms, 13*ms)
	}
}

func TestANewRateHoldsAtOnce(t *testing.T) {
	for _, c := range []struct {
		from, to string
		gap      time.Duration
	}{{"10/s", "2/s", 500 * ms}, {"1/h", "10/s", 100 * ms}} {
		r := newRig(t, c.from, nil)
		r.add(100, queue.Job{})
		r.run(20 * ms)
		r.store(r.Close(r.now, false))
		r.config.Rate = rate(c.to)
		r.crash()
		r.run(time.Second)
		between(t, c.from+" to "+c.to, r.log[1].at-r.log[0].at, c.gap, c.gap+10*ms)
	}
}

func TestATokenBucketLetsItsBurstThrough(t *testing.T) {
	r := newRig(t, "5/s", func(c *route.Config) { c.Algorithm, c.Burst = limit.TokenBucket, 10 })
	r.add(20, queue.Job{})
	r.run(5 * time.Second)
	between(t, "the tenth", r.log[9].at, 0, 5*ms)
	for i := 10; i < 20; i++ {
		between(t, "gap", r.log[i].at-r.log[i-1].at, 195*ms, 210*ms)
	}
}

func TestCountFromReplyHoldsTheCapBehindAJitteryLink(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	r := newRig(t, "50/s", func(c *route.Config) { c.CountFrom = route.FromReply })
	var arrivals timeline[sent]
	r.partner = func(s sent) (Reply, time.Duration) {
		delay := time.Duration(random.Int64N(int64(200 * ms)))
		arrivals.push(s.at+delay, sent{s.at + delay, s.job})
		return delivered, delay
	}
	r.add(5000, queue.Job{})
	for range 10 {
		r.run(6100 * ms)
		r.crash()
	}
	var log []sent
	for arrivals.next() < Never {
		log = append(log, arrivals.pop())
	}
	between(t, "fullest second at the partner", fullest(log, time.Second, false), 40, 50)
	between(t, "sent", len(log), 1800, 3050)
}

func TestCountFromReplyAllowsForARequestThatWasCutOffOnItsWay(t *testing.T) {
	for _, per := range []route.Scope{route.PerRoute, route.PerKey} {
		r := newRig(t, "100/s", func(c *route.Config) {
			c.CountFrom, c.Limits = route.FromReply, []route.Limit{{Rate: rate("1/2s"), Per: per}}
		})
		r.partner = func(sent) (Reply, time.Duration) { return Reply{Outcome: observe.Failed, Unanswered: true}, ms }
		r.add(2, queue.Job{Key: "a"})
		r.run(4 * time.Second)
		between(t, "sent", len(r.log), 2, 2)
		between(t, "gap", r.log[1].at-r.log[0].at, 2*time.Second+transit, 2100*ms+transit)
	}
}

func TestAdaptiveFindsThePartnersRealCap(t *testing.T) {
	r := newRig(t, "200/s", nil)
	var admitted []Time
	throttled := 0
	r.partner = func(s sent) (Reply, time.Duration) {
		if len(admitted) >= 100 && s.at-admitted[len(admitted)-100] < time.Second {
			throttled++
			return Reply{Outcome: observe.Throttled, Pause: time.Second}, 20 * ms
		}
		admitted = append(admitted, s.at)
		return delivered, 20 * ms
	}
	r.add(40_000, queue.Job{})
	r.run(30 * time.Second)
	for range 10 {
		admittedBefore, throttledBefore := len(admitted), throttled
		r.run(30 * time.Second)
		between(t, "delivered in 30 s", len(admitted)-admittedBefore, 2550, 3000)
		between(t, "throttled in 30 s", throttled-throttledBefore, 0, 50)
	}

	r.partner = func(sent) (Reply, time.Duration) { return delivered, 20 * ms }
	r.add(40_000, queue.Job{})
	r.run(3 * time.Minute)
	between(t, "pace once the partner relents", r.Report(r.now).Pace, 200, 200)
	between(t, "fullest second", fullest(r.log, time.Second, false), 190, 200)
}

func TestCruiseRateSpeedsUpAsTheQueueFills(t *testing.T) {
	for depth, want := range map[int]int{30: 12, 500: 60, 1000: 100} {
		r := newRig(t, "100/s", func(c *route.Config) { c.MaxQueueDepth, c.Adaptive.CruiseRate = 1000, rate("10/s") })
		r.add(depth, queue.Job{})
		r.run(time.Second)
		between(t, fmt.Sprint("sent in a second at depth ", depth), len(r.log), want-3, want+2)
	}
}

func TestADamagedNoteCountsAsUsedUp(t *testing.T) {
	r := newRig(t, "10/s", func(c *route.Config) { c.Algorithm = limit.SlidingWindowLog })
	if err := r.Restore(0, queue.Note{Name: RouteNote, Value: []byte{noteVersion, 200}}, 0); err == nil {
		t.Fatal("a damaged note gave no error")
	}
	r.add(1, queue.Job{})
	r.run(2 * time.Second)
	between(t, "first send", r.log[0].at, time.Second, 1100*ms)
}

// Whatever the jobs, the replies and the crashes, every limit holds and every job is finished.
func TestEveryLimitHoldsThroughAnything(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		span := func(most time.Duration) time.Duration { return time.Duration(random.Int64N(int64(most))) }
		algorithm := func() limit.Algorithm {
			return []limit.Algorithm{limit.LeakyBucket, limit.SlidingWindowLog}[random.IntN(2)]
		}
		r := newRig(t, "40/s", func(c *route.Config) {
			c.Algorithm, c.Ordered, c.MaxInFlight = algorithm(), random.IntN(3) == 0, random.IntN(6)
			c.CountFrom = []route.CountFrom{route.FromSend, route.FromReply}[random.IntN(2)]
			c.Retry.MaxAttempts, c.Retry.MaxBackoff = 3, 2*time.Second
			c.Limits = []route.Limit{
				{Rate: rate("7/s"), Per: route.PerKey, Algorithm: algorithm()},
				{Rate: rate("60/2s"), Unit: route.Cost, Per: route.PerKey, Algorithm: algorithm()},
				{Rate: rate("150/s"), Unit: route.Cost, Algorithm: algorithm()},
				{Rate: rate("5/s"), Match: &route.Match{Path: "/search/*"}, Algorithm: algorithm()},
			}
		})
		r.readyAfter = func(string) time.Duration { return span(1 + span(300*ms)) }
		r.partner = func(sent) (Reply, time.Duration) {
			outcomes := []observe.Outcome{observe.Throttled, observe.Failed, observe.Failed, observe.Rejected}
			if n := random.IntN(30); n < len(outcomes) {
				return Reply{Outcome: outcomes[n], Pause: span(time.Second), Global: random.IntN(4) == 0}, span(300 * ms)
			}
			return delivered, span(300 * ms)
		}
		for range 300 {
			position := r.add(1, queue.Job{
				Key: fmt.Sprint(random.IntN(8)), Cost: 0.5 + float64(random.IntN(1+random.IntN(50))),
				Path: []string{"/a", "/a", "/search/x"}[random.IntN(3)], Priority: queue.Priority(random.IntN(3) - 1),
				Delay: span(time.Second) * time.Duration(random.IntN(2)), TTL: span(time.Minute) * time.Duration(random.IntN(2)),
			})
			r.saveTakes = span(100 * ms)
			switch r.run(span(80 * ms)); random.IntN(40) {
			case 0:
				r.crash()
			case 1:
				r.now += span(3 * time.Second)
			case 2, 3:
				position.Major = 1 + random.Uint64N(position.Major)
				if r.Cancel(r.now, position, r.jobs[position].Key) {
					r.fates[position] = Fate{State: queue.Cancelled}
				}
			}
		}
		r.run(time.Hour)

		between(t, "the route's second", fullest(r.log, time.Second, false), 1, 40)
		between(t, "the route's cost", fullest(r.log, time.Second, true), 1, 150)
		between(t, "searches", fullest(r.sentWhere(func(j *queue.Job) bool { return j.Path != "/a" }), time.Second, false), 1, 5)
		for key := range 8 {
			between(t, "a key's second", fullest(r.sentFor(fmt.Sprint(key)), time.Second, false), 1, 7)
			between(t, "a key's cost", fullest(r.sentFor(fmt.Sprint(key)), 2*time.Second, true), 1, 60)
		}
		between(t, "finished", len(r.fates), 300, 300)
		report := r.Report(r.now)
		between(t, "left over", r.Depth()+report.High+report.Normal+report.Low+report.InFlight+report.Later+r.size+len(r.roll)-1, 0, 0)
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}
