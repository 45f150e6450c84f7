package schedule

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func TestAnotherKeyGetsTheNextSlot(t *testing.T) {
	only := func(reply Reply, takes time.Duration) func(*rig) {
		return func(r *rig) {
			r.partner = func(s sent) (Reply, time.Duration) {
				if s.job.Key == "a" {
					return reply, takes
				}
				return delivered, ms
			}
		}
	}
	for name, c := range map[string]struct {
		keyRate string
		change  func(*rig)
	}{
		"busy":      {"", func(*rig) {}},
		"limited":   {"1/s", func(*rig) {}},
		"throttled": {"1000/s", only(Reply{Outcome: observe.Throttled, Pause: time.Minute}, ms)},
		"failing":   {"", only(Reply{Outcome: observe.Failed}, ms)},
		"hanging":   {"", only(delivered, time.Hour)},
		"never connecting": {"", func(r *rig) {
			r.readyAfter = func(key string) time.Duration { return map[string]time.Duration{"a": time.Hour}[key] }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "100/s", func(config *route.Config) {
				if c.keyRate != "" {
					config.Limits = []route.Limit{{Rate: rate(c.keyRate), Per: route.PerKey}}
				}
			})
			c.change(r)
			r.add(100_000, queue.Job{Key: "a"})
			r.run(5*time.Minute + 3*ms)
			added := r.now
			r.add(1, queue.Job{Key: "b"})
			r.run(time.Second)
			between(t, "wait of the other key", r.sentFor("b")[0].at-added, 0, 12*ms)
		})
	}
}

func TestKeysTakeTurnsAndEachKeepsItsOrder(t *testing.T) {
	r := newRig(t, "1000/s", nil)
	for _, key := range []string{"a", "b", "c"} {
		r.add(500, queue.Job{Key: key})
	}
	r.run(900 * ms)
	for _, key := range []string{"a", "b", "c"} {
		log := r.sentFor(key)
		between(t, "sent for "+key, len(log), 295, 302)
		if !slices.IsSortedFunc(log, func(x, y sent) int { return position(x).Compare(position(y)) }) {
			t.Errorf("key %s is out of order", key)
		}
	}
}

func position(s sent) queue.Position {
	p, _ := queue.ParsePosition(s.job.ID)
	return p
}

func TestAHundredThousandKeysDrainAndAreForgotten(t *testing.T) {
	r := newRig(t, "5000/s", func(c *route.Config) { c.Limits = []route.Limit{{Rate: rate("2/s"), Per: route.PerKey}} })
	for key := range 100_000 {
		r.add(1, queue.Job{Key: fmt.Sprint(key)})
	}
	r.run(20200 * ms)
	between(t, "delivered", r.count(queue.Delivered), 100_000, 100_000)
	r.run(time.Minute)
	between(t, "keys in memory", len(r.flows), 1, 1+maxResting)
	between(t, "keys on the roll", len(r.roll), 1, 1)
	between(t, "notes in the store", len(r.stored), 1, 1)
	between(t, "next wake-up", r.step(), Never, Never)
}

func TestAKeysOwnRateReplacesTheRoutes(t *testing.T) {
	r := newRig(t, "100/s", func(c *route.Config) {
		c.Limits = []route.Limit{{Rate: rate("2/s"), Per: route.PerKey}}
		c.Keys = map[string]route.Key{"plus": {Rate: rate("20/s")}}
	})
	r.add(500, queue.Job{Key: "plus"})
	r.add(500, queue.Job{Key: "basic"})
	r.run(10 * time.Second)
	between(t, "plus", len(r.sentFor("plus")), 190, 200)
	between(t, "basic", len(r.sentFor("basic")), 19, 20)
}

func TestAMatchedLimitHoldsOnlyItsOwnJobs(t *testing.T) {
	r := newRig(t, "100/s", func(c *route.Config) {
		c.Limits = []route.Limit{{Rate: rate("30/min"), Match: &route.Match{Method: "GET", Path: "/search/*"}}}
	})
	r.add(100, queue.Job{Method: "GET", Path: "/search/a/b?q=1"})
	r.add(2000, queue.Job{Path: "/search/a"})
	r.run(10 * time.Second)
	between(t, "searches", len(r.sentWhere(func(j *queue.Job) bool { return j.Method == http.MethodGet })), 5, 5)
	between(t, "all", len(r.log), 990, 1000)
}

func TestACostlyJobIsNotStarved(t *testing.T) {
	for name, c := range map[string]struct {
		per    route.Scope
		costly queue.Job
	}{
		"another key":      {route.PerRoute, queue.Job{Key: "b", Cost: 100}},
		"another lane":     {route.PerRoute, queue.Job{Key: "a", Cost: 100, Path: "/big"}},
		"within its limit": {route.PerKey, queue.Job{Key: "a", Cost: 100, Path: "/big"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "1000/s", func(config *route.Config) {
				config.Limits = []route.Limit{
					{Rate: rate("100/s"), Algorithm: limit.TokenBucket, Burst: 100, Unit: route.Cost, Per: c.per},
					{Rate: rate("100/s"), Match: &route.Match{Path: "/big"}},
				}
			})
			r.add(10_000, queue.Job{Key: "a", Cost: 1})
			r.run(3 * time.Second)
			added := r.now
			r.add(1, c.costly)
			r.run(10 * time.Second)
			costly := r.sentWhere(func(j *queue.Job) bool { return j.Cost == 100 })
			if len(costly) != 1 {
				t.Fatalf("the costly job was sent %d times", len(costly))
			}
			between(t, "its wait", costly[0].at-added, 900*ms, 1300*ms)
			between(t, "sent in all", len(r.log), 1270, 1301)
		})
	}
}

func TestPriorityDelayAndTTL(t *testing.T) {
	r := newRig(t, "10/s", nil)
	r.add(3, queue.Job{Path: "/low", Priority: queue.Low})
	r.add(1, queue.Job{Path: "/delayed", Delay: 2 * time.Second})
	r.add(3, queue.Job{Path: "/normal"})
	stale := r.add(1, queue.Job{Path: "/stale", TTL: 150 * ms})
	r.run(50 * ms)
	r.add(1, queue.Job{Path: "/high", Priority: queue.High})
	r.run(3 * time.Second)
	var order string
	for _, s := range r.log {
		order += s.job.Path
	}
	if want := "/normal/high/normal/normal/low/low/low/delayed"; order != want {
		t.Errorf("order = %s, want %s", order, want)
	}
	between(t, "the last low job, with no slot spent on the stale one", r.log[6].at, 600*ms, 610*ms)
	between(t, "the delayed job", r.log[7].at, 2000*ms, 2005*ms)
	if r.fates[stale].Reason != queue.Expired {
		t.Errorf("the stale job's fate is %+v", r.fates[stale])
	}
}

func TestJobsExpireWhileNothingCanBeSent(t *testing.T) {
	r := newRig(t, "10/s", func(c *route.Config) { c.TTL = time.Minute })
	r.SetPaused(0, true)
	r.add(5000, queue.Job{})
	r.add(1, queue.Job{TTL: time.Hour})
	r.add(1, queue.Job{Delay: 10 * time.Minute})
	r.run(59 * time.Second)
	between(t, "depth before", r.Depth(), 5002, 5002)
	r.run(2 * time.Second)
	between(t, "depth after", r.Depth(), 2, 2)
}

func TestOrderedKeepsOrderThroughRetries(t *testing.T) {
	r := newRig(t, "100/s", func(c *route.Config) { c.Ordered = true })
	tries := map[string]int{}
	r.partner = func(s sent) (Reply, time.Duration) {
		if tries[s.job.ID]++; s.job.ID == "2-0" && tries[s.job.ID] < 3 {
			return Reply{Outcome: observe.Failed}, 50 * ms
		}
		return delivered, 50 * ms
	}
	r.add(3, queue.Job{Key: "a"})
	r.add(1, queue.Job{Key: "a", Priority: queue.High})
	r.add(3, queue.Job{Key: "b"})
	r.run(time.Minute)
	var order string
	for i, s := range r.sentFor("a") {
		if order += s.job.ID[:1]; i > 0 {
			between(t, "gap", s.at-r.sentFor("a")[i-1].at, 50*ms, time.Minute)
		}
	}
	if order != "122234" {
		t.Errorf("order = %s, want 122234", order)
	}
	between(t, "the other key's last", r.sentFor("b")[2].at, 0, 200*ms)
}

func TestInFlightBounds(t *testing.T) {
	r := newRig(t, "1000/s", func(c *route.Config) { c.MaxInFlight, c.MaxInFlightPerKey = 7, 5 })
	r.partner = func(sent) (Reply, time.Duration) { return delivered, time.Second }
	r.add(100, queue.Job{Key: "a"})
	r.run(500 * ms)
	between(t, "one key", len(r.log), 5, 5)
	r.add(100, queue.Job{Key: "b"})
	r.run(400 * ms)
	between(t, "two keys", len(r.log), 7, 7)
	if hold := r.Report(r.now).HeldBy; hold != route.HoldInFlight {
		t.Errorf("held by %q", hold)
	}
}

func TestCancelFindsAJobAnywhereButInFlight(t *testing.T) {
	r := newRig(t, "10/s", nil)
	r.partner = func(s sent) (Reply, time.Duration) {
		return Reply{Outcome: observe.Failed}, map[string]time.Duration{"/flying": time.Hour}[s.job.Path]
	}
	flying, backingOff := r.add(1, queue.Job{Path: "/flying"}), r.add(1, queue.Job{})
	staged, deep, delayed := r.add(1, queue.Job{}), r.add(3000, queue.Job{}), r.add(1, queue.Job{Delay: time.Hour})
	r.run(150 * ms)
	if r.Cancel(r.now, flying, "") {
		t.Error("a job in flight was cancelled")
	}
	for _, p := range []queue.Position{backingOff, staged, deep, delayed} {
		if !r.Cancel(r.now, p, "") || r.Cancel(r.now, p, "") {
			t.Errorf("job %s was not cancelled exactly once", p)
		}
	}
	between(t, "depth", r.Depth(), 3000, 3000)
}
