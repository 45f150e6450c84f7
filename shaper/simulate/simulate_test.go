package simulate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const ms = time.Millisecond

func runProfile(t *testing.T, config route.Config, profile Profile, replyTime time.Duration) *Report {
	t.Helper()
	return must(Run(t.Context(), config, must(profile.Traffic(config)), replyTime))
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func noHeadroom(c *route.Config) { c.HeadroomPercent = 0 }

func TestJobsAtOneInstantLeaveAsArithmeticSays(t *testing.T) {
	traffic := readText(t, Reader{}, strings.Repeat(`{"time":"2026-01-01T00:00:00.000Z"}`+"\n", 150))
	report := must(Run(t.Context(), routeOf(10, 100, noHeadroom), traffic, 50*ms))
	equal(t, "outcome", report.Outcome, Outcome{
		Algorithm: limit.LeakyBucket, Sent: 100, Overflow: 50, PeakDepth: 100,
		Wait:     Wait{P50: Millis(4900 * ms), P90: Millis(8900 * ms), P99: Millis(9800 * ms), Max: Millis(9900 * ms)},
		Finished: Millis(9950 * ms), Fullest: [2]Window{{Millis(time.Second), 10}, {Millis(100 * ms), 1}},
		Backpressure: Millis(3000*ms + 50*ms + settleEvery), // until the 31st has left the depth
	})
	equal(t, "least depth", report.Advice.LeastDepth, 150)
	equal(t, "depth", report.Advice.Depth, 180) // 150 is 85% of 177
	equal(t, "longest wait then", report.Advice.Outcome.Wait.Max, Millis(14900*ms))
	equal(t, "overload", report.Advice.Overload, nil)
	equal(t, "step", report.Series.Step, Millis(200*ms))
	equal(t, "first steps", fmt.Sprint(report.Series.In[:3], report.Series.Out[:3], report.Series.Depth[:3]), "[150 0 0] [2 2 2] [100 98 96]")
}

func TestTheDefaultProfileShowsHowTheAlgorithmsDiffer(t *testing.T) {
	report := runProfile(t, routeOf(100, 10_000), Profile{}, 100*ms)
	equal(t, "load", report.Load, Load{Arrivals: 5600, Length: Millis(time.Minute), MeanPerSecond: 5600.0 / 60, BusiestSecond: 240})
	equal(t, "overload", report.Advice.Overload, nil)
	// The burst brings 1200 while 497 leave, and 11 more are in flight or not yet settled.
	if peak := report.Outcome.PeakDepth; peak < 712 || peak > 716 {
		t.Errorf("peak depth %d, want about 714", peak)
	}
	fullest := map[limit.Algorithm][2]int{
		limit.LeakyBucket: {100, 100}, limit.SlidingWindowLog: {100, 100},
		limit.TokenBucket: {190, 200}, limit.FixedWindow: {190, 200}, limit.SlidingWindowCounter: {101, 130},
	}
	for i, o := range report.Algorithms {
		equal(t, "algorithm", o.Algorithm, route.Algorithms[i])
		if got, want := o.Fullest[0].Requests, fullest[o.Algorithm]; got < want[0] || got > want[1] || o.Sent != 5600 {
			t.Errorf("%s sent %d, %d in its fullest second; want 5600, and %v", o.Algorithm, o.Sent, got, want)
		}
	}
	if again := runProfile(t, routeOf(100, 10_000), Profile{}, 100*ms); !reflect.DeepEqual(report, again) {
		t.Error("a second run gave another report")
	}
}

func TestTheDefaultProfileSuitsAnyRate(t *testing.T) {
	for _, rate := range []string{"2000/s", "1/s", "0.5/s", "7/min", "100/10s", "5000/h", "250000/day", "3/day"} {
		config := route.Default()
		config.Rate, config.MaxQueueDepth = must(limit.ParseRate(rate)), 100_000
		report := runProfile(t, config, Profile{}, 100*ms)
		drained := time.Duration(report.Outcome.Finished-report.Load.Length) < time.Second
		if report.Advice.Overload != nil || report.Outcome.PeakDepth < 50 || !drained {
			t.Errorf("%s: want a backlog that drains: %+v %+v", rate, report.Load, report.Outcome)
		}
	}
}

// randomTraffic is bursts of jobs with a few keys, costs and priorities.
func randomTraffic(t *testing.T, random *rand.Rand) *Traffic {
	var text strings.Builder
	at, keys := 1.7e9, random.IntN(4)
	for range 1 + random.IntN(5) {
		rate := 5 + 300*random.Float64()
		for range 1 + random.IntN(200) {
			at += random.ExpFloat64() / rate
			fmt.Fprintf(&text, `{"time":%.6f,"key":%q,"cost":%d,"priority":%q}`+"\n", at,
				[]string{"", "a", "b", "c"}[random.IntN(keys+1)], 1+random.IntN(5), []string{"low", "normal", "high"}[random.IntN(3)])
		}
	}
	return readText(t, Reader{}, text.String())
}

func TestEveryJobIsCountedAndTheAdviceHolds(t *testing.T) {
	changes := []func(*route.Config){
		func(c *route.Config) { c.Backpressure.Signal = route.Signal503 },
		func(c *route.Config) { c.Backpressure.Enabled = false },
		func(c *route.Config) { c.MaxQueueDepthPerKey = new(10) },
		func(c *route.Config) { c.TTL = 2 * time.Second },
		func(c *route.Config) { c.Ordered = true },
		func(c *route.Config) { c.MaxInFlight = 4 },
		func(c *route.Config) { c.CountFrom = route.FromReply },
		func(c *route.Config) { c.Adaptive.CruiseRate = perSecond(5) },
		func(c *route.Config) { c.IngressLimit = &route.IngressLimit{Rate: perSecond(80)} },
		func(c *route.Config) { c.Limits = append(c.Limits, route.Limit{Rate: perSecond(8), Per: route.PerKey}) },
		func(c *route.Config) {
			c.Limits = append(c.Limits, route.Limit{Rate: perSecond(60), Algorithm: limit.TokenBucket, Burst: 4, Unit: route.Cost})
		},
	}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			config, traffic := routeOf(30, 1+random.IntN(150)), randomTraffic(t, random)
			config.Algorithm = route.Algorithms[random.IntN(len(route.Algorithms))]
			for _, change := range changes {
				if random.IntN(4) == 0 {
					change(&config)
				}
			}
			replyTime := time.Duration(random.IntN(4)) * 70 * ms
			report := must(Run(t.Context(), config, traffic, replyTime))
			for _, o := range report.Algorithms {
				equal(t, "jobs counted", o.Sent+o.Overflow+o.KeyOverflow+o.Shed+o.IngressLimit+o.Invalid+o.Expired+o.Unsent, len(traffic.arrivals))
				strict := o.Algorithm == limit.LeakyBucket || o.Algorithm == limit.SlidingWindowLog
				if o.PeakDepth > config.MaxQueueDepth || strict && o.Fullest[0].Requests > 30 {
					t.Errorf("a bound is broken: %+v", o)
				}
			}
			equal(t, "drawn in", sum(report.Series.In), len(traffic.arrivals))
			equal(t, "drawn out", sum(report.Series.Out), report.Outcome.Sent)
			equal(t, "drawn depth", slices.Max(report.Series.Depth), report.Outcome.PeakDepth)

			advice := report.Advice
			if advice.DepthPerKey > 0 {
				config.MaxQueueDepthPerKey = &advice.DepthPerKey
			}
			at := func(depth int) (o Outcome, turnedAway int) {
				config.MaxQueueDepth = depth
				o = must(Run(t.Context(), config, traffic, replyTime)).Outcome
				return o, o.Overflow + o.KeyOverflow + o.Shed
			}
			followed, turnedAway := at(advice.Depth)
			equal(t, "the outcome of following the advice", followed, advice.Outcome)
			equal(t, "turned away at the advised depth", turnedAway, 0)
			if least := advice.LeastDepth; least > 1 {
				_, atLeast := at(least)
				if _, below := at(least - 1); atLeast > 0 || below == 0 && !config.Bounds().Shed {
					t.Errorf("the least depth, %d, turns away %d, and one less %d", least, atLeast, below)
				}
			}
		})
	}
}

func TestNoDepthWillDoOverALimit(t *testing.T) {
	steady := Profile{Steady: perSecond(80), BurstFactor: 1, Length: 10 * time.Second, Keys: 2, Cost: 3}
	for _, c := range []struct {
		change func(*route.Config)
		want   *Overload
	}{
		{func(*route.Config) {}, nil},
		{func(c *route.Config) { c.Rate = perSecond(50) }, &Overload{"rate", "", route.Requests, 80, 50}},
		{func(c *route.Config) { c.SharePercent = 40 }, &Overload{"rate", "", route.Requests, 80, 40}},
		{func(c *route.Config) { c.Rate, c.HeadroomPercent = perSecond(80), 25 }, &Overload{"rate", "", route.Requests, 80, 64}},
		{func(c *route.Config) { c.CountFrom = route.FromReply }, &Overload{"rate", "", route.Requests, 80, 100 / 1.5}},
		{func(c *route.Config) { c.MaxInFlight = 10 }, &Overload{"max_in_flight", "", route.Requests, 80, 20}},
		{func(c *route.Config) { c.Ordered = true }, &Overload{"ordered", "key-1", route.Requests, 40, 2}},
		{func(c *route.Config) {
			c.Limits = []route.Limit{{Rate: perSecond(70)}, {Rate: perSecond(100), Per: route.PerKey, Unit: route.Cost}}
		}, &Overload{"limits[1]", "key-1", route.Cost, 120, 100}},
		{func(c *route.Config) {
			c.Limits = []route.Limit{{Rate: perSecond(1), Match: &route.Match{Method: "GET"}}}
		}, nil},
		{func(c *route.Config) {
			c.Rate, c.IngressLimit = perSecond(50), &route.IngressLimit{Rate: perSecond(40), Burst: 1}
		}, nil},
	} {
		got := runProfile(t, routeOf(100, 1000, noHeadroom, c.change), steady, 500*ms).Advice.Overload
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("got %+v, want %+v", got, c.want)
		}
	}
}

func TestTheAdviceAllowsForBunchingWithinASecond(t *testing.T) {
	var whole, bunched strings.Builder
	for i := range 900 {
		fmt.Fprintf(&whole, `{"time":%d}`+"\n", 1_700_000_000+i/90)
		fmt.Fprintf(&bunched, `{"time":%d.0}`+"\n", 1_700_000_000+i/90)
	}
	spread := must(Run(t.Context(), routeOf(100, 1000), readText(t, Reader{}, whole.String()), 100*ms))
	equal(t, "longest wait when spread", spread.Outcome.Wait.Max, 0)
	worst := must(Run(t.Context(), routeOf(100, spread.Advice.Depth), readText(t, Reader{}, bunched.String()), 100*ms)).Outcome
	if worst.PeakDepth < 90 || worst.Overflow > 0 || worst.Backpressure > 0 {
		t.Errorf("at depth %d: %+v", spread.Advice.Depth, worst)
	}
}

func TestABacklogOfCenturiesEndsTheRun(t *testing.T) {
	config := routeOf(1, 20_000, noHeadroom)
	config.Rate.Period = 7 * 24 * time.Hour
	o := runProfile(t, config, Profile{Steady: perSecond(100), BurstFactor: 1, Length: 200 * time.Second}, ms).Outcome
	equal(t, "sent and unsent", [2]int{o.Sent, o.Unsent}, [2]int{1565, 20_000 - 1565})
}

func TestRunRefusesWhatItCannotDo(t *testing.T) {
	config := routeOf(100, 100)
	traffic := must(Profile{}.Traffic(config))
	costed := routeOf(100, 100, func(c *route.Config) { c.Limits = []route.Limit{{Rate: perSecond(9), Unit: route.Cost}} })
	run := func(config route.Config, replyTime time.Duration) error {
		_, err := Run(t.Context(), config, traffic, replyTime)
		return err
	}
	profile := func(p Profile) error {
		_, err := p.Traffic(config)
		return err
	}
	for want, err := range map[string]error{
		"rate":                                 run(route.Default(), ms),
		"max_queue_depth":                      run(routeOf(100, 0), ms),
		"less than the route's timeout (2m0s)": run(config, time.Hour),
		"refuses every arrival: cost":          run(costed, ms),
		"must be at least 1":                   profile(Profile{BurstFactor: math.NaN()}),
		"does not fit":                         profile(Profile{BurstLength: time.Minute, Length: time.Second}),
		"at most 20000000":                     profile(Profile{Length: MaxLength}),
		"cost: is -1":                          profile(Profile{Cost: -1}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, config, traffic, ms); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v", err)
	}
}
