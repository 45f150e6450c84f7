package backpressure_test

import (
	"slices"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/backpressure"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

func per(count float64, period time.Duration) limit.Rate {
	return limit.Rate{Count: count, Period: period}
}

// model is a route of 10/s with no headroom, so that the right answers are round.
func model(t *testing.T, change func(*route.Config)) *backpressure.Model {
	t.Helper()
	config := route.Default()
	config.Name, config.Target, config.Rate = "crm", "http://partner.test", per(10, time.Second)
	if change != nil {
		change(&config)
	}
	if err := config.Validate(); err != nil {
		t.Fatal(err)
	}
	config.HeadroomPercent = 0
	return backpressure.NewModel(&config)
}

func near(got, want time.Duration) bool { return (got - want).Abs() <= want/50+time.Millisecond }

func TestWait(t *testing.T) {
	const s = time.Second
	limits := func(l route.Limit) func(*route.Config) {
		return func(c *route.Config) { c.Limits = []route.Limit{l} }
	}
	search := limits(route.Limit{Rate: per(1, time.Minute), Match: &route.Match{Path: "/search"}})
	bucket := func(c *route.Config) { c.Algorithm, c.Burst = limit.TokenBucket, 50 }
	tenants := []route.KeyReport{{Key: "big", Depth: 900}, {Key: "small", Depth: 4}}
	for name, c := range map[string]struct {
		config   func(*route.Config)
		depth    int
		report   *route.Report
		job      queue.Job
		keyDepth int
		position int
		wait     time.Duration
	}{
		"empty":              {position: 1},
		"no report":          {depth: 100, position: 101, wait: 10 * s},
		"in flight are gone": {depth: 100, report: &route.Report{Normal: 80, InFlight: 20, Keys: 1}, position: 81, wait: 8 * s},
		"old report":         {depth: 30, report: &route.Report{Normal: 80, Keys: 1}, position: 31, wait: 3 * s},
		"high overtakes":     {depth: 105, report: &route.Report{High: 5, Normal: 100, Keys: 1}, job: queue.Job{Priority: queue.High}, position: 6, wait: s / 2},
		"low is overtaken":   {depth: 110, report: &route.Report{Normal: 10, Low: 100, Keys: 1}, position: 11, wait: s},
		"delayed are aside":  {depth: 110, report: &route.Report{Normal: 10, Later: 100, Keys: 1}, position: 11, wait: s},
		"own delay":          {depth: 10, job: queue.Job{Delay: time.Minute}, position: 11, wait: time.Minute},
		"calls go first":     {report: &route.Report{Calls: 20}, position: 21, wait: 2 * s},
		"throttled":          {depth: 10, report: &route.Report{Normal: 10, Keys: 1, ThrottledFor: 30 * s}, position: 11, wait: 31 * s},
		"adaptive":           {depth: 10, report: &route.Report{Normal: 10, Keys: 1, Pace: 2}, position: 11, wait: 5 * s},
		"share":              {config: func(c *route.Config) { c.SharePercent = 50 }, depth: 10, position: 11, wait: 2 * s},
		"new key":            {depth: 904, report: &route.Report{Normal: 904, Keys: 2, Busiest: tenants}, job: queue.Job{Key: "new"}, keyDepth: 1, position: 3, wait: s / 5},
		"small key":          {depth: 904, report: &route.Report{Normal: 904, Keys: 2, Busiest: tenants}, job: queue.Job{Key: "small"}, keyDepth: 5, position: 10, wait: 900 * time.Millisecond},
		"big key":            {depth: 904, report: &route.Report{Normal: 904, Keys: 2, Busiest: tenants}, job: queue.Job{Key: "big"}, keyDepth: 901, position: 905, wait: 90400 * time.Millisecond},
		"per key limit":      {config: limits(route.Limit{Rate: per(1, s), Per: route.PerKey}), depth: 20, job: queue.Job{Key: "a"}, keyDepth: 21, position: 21, wait: 20 * s},
		"ordered": {
			config: func(c *route.Config) { c.Ordered = true }, depth: 20, report: &route.Report{Normal: 20, Keys: 1, ReplyTime: 2 * s},
			job: queue.Job{Key: "a"}, keyDepth: 21, position: 21, wait: 40 * s,
		},
		"max in flight": {
			config: func(c *route.Config) { c.MaxInFlight = 2 }, depth: 20, report: &route.Report{Normal: 20, Keys: 1, ReplyTime: 2 * s}, position: 21, wait: 20 * s,
		},
		"cost": {
			config: limits(route.Limit{Rate: per(100, s), Algorithm: limit.TokenBucket, Unit: route.Cost}), depth: 10,
			report: &route.Report{Normal: 10, Keys: 1, Caps: []route.CapReport{{Waiting: 10, Room: 1}, {Waiting: 900, Room: 100}}},
			job:    queue.Job{Cost: 100}, position: 11, wait: 9 * s,
		},
		"spent quota": {
			config: limits(route.Limit{Rate: per(1000, 24*time.Hour), Algorithm: limit.FixedWindow}), depth: 10,
			report: &route.Report{Normal: 10, Keys: 1, Caps: []route.CapReport{{Waiting: 10, Room: 1}, {Waiting: 10, Room: 5}}}, position: 11, wait: 12 * time.Hour,
		},
		"matched": {
			config: search, depth: 10, report: &route.Report{Normal: 10, Keys: 1, Caps: []route.CapReport{{Waiting: 10, Room: 1}, {Waiting: 10, Wait: 20 * s}}},
			job: queue.Job{Path: "/search"}, position: 11, wait: 620 * s,
		},
		"not matched": {
			config: search, depth: 10, report: &route.Report{Normal: 10, Keys: 1, Caps: []route.CapReport{{Waiting: 10, Room: 1}, {Waiting: 10, Wait: 20 * s}}},
			job: queue.Job{Path: "/other"}, position: 11,
		},
		"full bucket":  {config: bucket, depth: 59, position: 60, wait: s},
		"spent bucket": {config: bucket, depth: 60, report: &route.Report{Normal: 60, Keys: 1, Caps: []route.CapReport{{Waiting: 60}}}, position: 61, wait: 6 * s},
		// The pace is 1 + 9d/85 at depth d, so 85 jobs take 85/9 x ln 10 seconds.
		"cruise": {config: func(c *route.Config) { c.MaxQueueDepth, c.Adaptive.CruiseRate = 100, per(1, s) }, depth: 85, position: 86, wait: 21746 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			forecast := model(t, c.config).Forecast(&backpressure.View{Now: noon, Depth: c.depth, Report: c.report})
			if position, wait := forecast.Add(&c.job, c.keyDepth); position != c.position || !near(wait, c.wait) {
				t.Errorf("position %d in %v, want %d in %v", position, wait, c.position, c.wait)
			}
		})
	}
}

func TestJobsThatTheReportHasNotSeen(t *testing.T) {
	m := model(t, nil)
	first := m.Forecast(&backpressure.View{Now: noon, Report: &route.Report{}})
	var wait time.Duration
	for range 101 {
		_, wait = first.Add(&queue.Job{Delay: time.Minute}, 0)
	}
	if !near(wait, 70*time.Second) {
		t.Errorf("the last of 101 that fall due together waits %v", wait)
	}
	for n := range 500 {
		first.Add(&queue.Job{Key: "a"}, n+1)
	}
	next := m.Forecast(&backpressure.View{Now: noon, Depth: 601, Report: &route.Report{}, Recent: first.Recent()})
	if position, _ := next.Add(&queue.Job{Key: "b"}, 1); position != 2 {
		t.Errorf("a new key is at %d behind 500 of another, want 2", position)
	}
}

func TestRetryAfterIsSpreadAtThePace(t *testing.T) {
	m := model(t, func(c *route.Config) { c.MaxQueueDepth = 50 })
	forecast := m.Forecast(&backpressure.View{Now: noon, Depth: 50})
	var line backpressure.Line
	returns := map[int]int{}
	for range 5000 {
		returns[line.Join(noon, forecast.Overflow())]++
	}
	for second := 1; second <= 5; second++ {
		if n := returns[second]; n < 850 || n > 1150 {
			t.Errorf("%d of 5000 return after %d s, want a fifth: %v", n, second, returns)
		}
	}
	if alone := line.Join(noon.Add(time.Minute), forecast.Overflow()); alone != 1 {
		t.Errorf("a job refused alone waits %d s", alone)
	}
}

func TestRoom(t *testing.T) {
	slow := func(c *route.Config) { c.MaxQueueDepth, c.Rate = 100, per(1, time.Minute) }
	view := &backpressure.View{Now: noon, Depth: 100, Report: &route.Report{Normal: 100, Keys: 1, Caps: []route.CapReport{{Waiting: 100, Wait: 20 * time.Second}}}}
	forecast := model(t, slow).Forecast(view)
	if room := forecast.Overflow(); room.First != 20*time.Second || !near(room.Step, time.Minute) {
		t.Errorf("overflow: %+v", room)
	}
	if room := forecast.Relief(); !near(room.First, 30*time.Minute+20*time.Second) {
		t.Errorf("31 jobs must leave before backpressure goes off, but: %+v", room)
	}
	paused := model(t, nil).Forecast(&backpressure.View{Now: noon, Depth: 10000, Report: &route.Report{HeldBy: route.HoldPaused}})
	if room := paused.Overflow(); room.First != backpressure.Stalled {
		t.Errorf("paused: %+v", room)
	}
	fixed := model(t, func(c *route.Config) { slow(c); c.RetryAfter = route.RetryAfter(7 * time.Second) }).Forecast(view)
	var line backpressure.Line
	if got := []int{line.Join(noon, fixed.Overflow()), line.Join(noon, fixed.Relief())}; !slices.Equal(got, []int{7, 7}) {
		t.Errorf("a fixed retry_after_header gave %v", got)
	}
}

func TestVastWaitsDoNotOverflow(t *testing.T) {
	forecast := model(t, func(c *route.Config) { c.Rate = per(1, 24*time.Hour) }).Forecast(&backpressure.View{Now: noon, Depth: 1e9})
	if wait := forecast.Wait(); wait != backpressure.MaxWait {
		t.Errorf("wait %v", wait)
	}
}
