package simulate

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/embedded"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/internal/memnet"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// TestARealEngineAgrees sends the same traffic through a whole engine, with its store, its HTTP
// client and a partner, in virtual time. Events at one instant may come in either order there,
// which moves a few jobs.
func TestARealEngineAgrees(t *testing.T) {
	burst := Profile{BurstLength: 2 * time.Second, Length: 10 * time.Second}
	keyed := burst
	keyed.Keys, keyed.Cost = 3, 2
	type trial struct {
		profile Profile
		change  func(*route.Config)
	}
	trials := map[string]trial{
		"backpressure sheds": {burst, func(c *route.Config) { c.Backpressure.Signal = route.Signal503 }},
		"ingress limit":      {burst, func(c *route.Config) { c.IngressLimit = &route.IngressLimit{Rate: perSecond(60), Burst: 20} }},
		"ttl":                {burst, func(c *route.Config) { c.TTL = 900 * time.Millisecond }},
		"in flight":          {burst, func(c *route.Config) { c.MaxInFlight = 5 }},
		"count from reply":   {burst, func(c *route.Config) { c.CountFrom = route.FromReply }},
		"cruise":             {burst, func(c *route.Config) { c.Adaptive.CruiseRate = perSecond(20) }},
		"keys and costs": {keyed, func(c *route.Config) {
			c.MaxQueueDepthPerKey = new(20)
			c.Limits = []route.Limit{{Rate: perSecond(30), Per: route.PerKey, Unit: route.Cost}}
		}},
	}
	for _, algorithm := range route.Algorithms {
		trials[string(algorithm)] = trial{burst, func(c *route.Config) { c.Algorithm = algorithm }}
	}
	for name, trial := range trials {
		t.Run(name, func(t *testing.T) {
			const replyTime = 133 * time.Millisecond
			config := routeOf(50, 80, trial.change)
			traffic := must(trial.profile.Traffic(config))
			var want Outcome
			synctest.Test(t, func(t *testing.T) { want = runEngine(t, config, traffic, replyTime) })
			got := must(Run(t.Context(), config, traffic, replyTime)).Outcome
			if want.Sent == len(traffic.arrivals) {
				t.Error("the trial turns nothing away, so it shows little")
			}
			const jobs, wait = 3, float64(60 * time.Millisecond) // three slots
			for _, c := range []struct {
				what              string
				got, want, within float64
			}{
				{"sent", float64(got.Sent), float64(want.Sent), jobs},
				{"overflow", float64(got.Overflow), float64(want.Overflow), jobs},
				{"overflow of keys", float64(got.KeyOverflow), float64(want.KeyOverflow), jobs},
				{"shed", float64(got.Shed), float64(want.Shed), jobs},
				{"over the ingress limit", float64(got.IngressLimit), float64(want.IngressLimit), 0},
				{"expired", float64(got.Expired), float64(want.Expired), jobs},
				{"peak depth", float64(got.PeakDepth), float64(want.PeakDepth), jobs},
				{"fullest second", float64(got.Fullest[0].Requests), float64(want.Fullest[0].Requests), jobs},
				{"median wait", float64(got.Wait.P50), float64(want.Wait.P50), wait},
				{"longest wait", float64(got.Wait.Max), float64(want.Wait.Max), wait},
			} {
				if math.Abs(c.got-c.want) > c.within {
					t.Errorf("%s: simulated %v, real %v", c.what, c.got, c.want)
				}
			}
		})
	}
}

// runEngine measures a real run from its receipts and from what the partner saw. It dates the
// traffic by that run, so that a simulation's windows align alike.
func runEngine(t *testing.T, config route.Config, traffic *Traffic, replyTime time.Duration) (o Outcome) {
	quiet, network := slog.New(slog.DiscardHandler), new(memnet.Network)
	backend := must(embedded.Open(t.TempDir(), quiet, embedded.NoSync()))
	defer backend.Close()
	p := partner.Serve(network.Listen("partner.test:80"), partner.Options{Latency: replyTime})
	defer p.Close()
	config.Target = "http://partner.test"
	ctx, stop := context.WithCancel(t.Context())
	engine := must(shaper.New(ctx, shaper.Options{Backend: backend, Routes: []route.Config{config}, Log: quiet, Dial: network.Dial}))
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() {
		if err := engine.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	time.Sleep(time.Minute) // for an owner

	start, queued := time.Now(), 0
	traffic.start = start
	for i := range traffic.arrivals {
		var job queue.Job
		traffic.fill(&job, &traffic.arrivals[i])
		job.Path = "/" + strconv.Itoa(i)
		time.Sleep(time.Until(start.Add(traffic.arrivals[i].at)))
		synctest.Wait()
		receipts, level, err := engine.Routes()[0].Submit(ctx, "", []queue.Job{job})
		if err != nil {
			t.Fatal(err)
		}
		switch r := receipts[0]; {
		case r.State == shaper.Queued:
			queued, o.PeakDepth = queued+1, max(o.PeakDepth, level.Depth)
		case r.Reason == shaper.ReasonOverflow && r.Field == "key":
			o.KeyOverflow++
		case r.Reason == shaper.ReasonOverflow:
			o.Overflow++
		case r.Reason == shaper.ReasonBackpressure:
			o.Shed++
		case r.Reason == shaper.ReasonIngress:
			o.IngressLimit++
		default:
			t.Fatalf("job %d: %+v", i, r)
		}
	}
	time.Sleep(20 * time.Second)

	seen := p.Arrivals("/")
	var waits []time.Duration
	for _, a := range seen {
		i := must(strconv.Atoi(strings.TrimPrefix(a.URI, "/")))
		waits = append(waits, a.Time().Sub(start)-traffic.arrivals[i].at)
	}
	slices.Sort(waits)
	o.Sent, o.Expired, o.Fullest[0].Requests = len(seen), queued-len(seen), seen.Worst(time.Second)
	o.Wait = Wait{P50: Millis(waits[(len(waits)-1)/2]), Max: Millis(waits[len(waits)-1])}
	return o
}

func routeOf(rate float64, depth int, changes ...func(*route.Config)) route.Config {
	config := route.Default()
	config.Rate, config.MaxQueueDepth = perSecond(rate), depth
	for _, change := range changes {
		change(&config)
	}
	return config
}

func perSecond(count float64) limit.Rate { return limit.Rate{Count: count, Period: time.Second} }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
