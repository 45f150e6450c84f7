package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"route"}, labels...), nil)
}

var (
	storeUp = prometheus.NewDesc("shaper_store_up", "1 if the store answers this node.", nil, nil)

	maxDepth = gauge("shaper_queue_max_depth", "The route's max_queue_depth.")
	rate     = gauge("shaper_rate_limit_per_second", "This deployment's share of the rate in force.")
	owned    = gauge("shaper_route_owned", "1 if this node drains the route.")

	depth        = gauge("shaper_queue_depth", "Jobs accepted and not finished.")
	backpressure = gauge("shaper_backpressure_active", "1 while backpressure is on.")
	pace         = gauge("shaper_pace_per_second", "What adaptive and cruise_rate leave of the rate.")
	oldestJob    = gauge("shaper_oldest_job_age_seconds", "Age of the oldest job that waits.")
	expectedWait = gauge("shaper_expected_wait_seconds", "How long a job would wait if it came now.")
	inFlight     = gauge("shaper_in_flight", "Requests that await the partner's reply.")
	calls        = gauge("shaper_waiting_calls", "Proxied calls that wait for a slot.")
	breakerOpen  = gauge("shaper_breaker_open", "1 while the circuit breaker is open.")
	throttled    = gauge("shaper_throttled_seconds", "What remains of a pause that the partner asked for.")
	paused       = gauge("shaper_route_paused", "1 while an operator has paused the route.")
	hasOwner     = gauge("shaper_route_has_owner", "1 if any node drains the route.")
	lettersHeld  = gauge("shaper_dead_letters_held", "Dead letters in the store.", "class")
	letterBytes  = gauge("shaper_dead_letters_held_bytes", "Stored size of the dead letters.")
	oldestLetter = gauge("shaper_oldest_dead_letter_age_seconds", "Age of the oldest dead letter.")
	letterExpiry = gauge("shaper_dead_letter_expiry_seconds", "Time until the oldest dead letter expires. Absent if it never does.")
)

// reading is the routes as one scrape found them.
type reading struct {
	up     bool
	routes []watched
	// statuses has a nil for each route that could not be read.
	statuses []*shaper.Status
}

func read(ctx context.Context, engine *shaper.Engine, routes []watched) *reading {
	r := &reading{routes: routes, statuses: make([]*shaper.Status, len(routes))}
	var group errgroup.Group
	group.SetLimit(32)
	group.Go(func() error {
		r.up = engine.Ready(ctx) == nil
		return nil
	})
	for i, one := range routes {
		group.Go(func() error {
			if status, err := one.route.Status(ctx); err == nil {
				r.statuses[i] = &status
			}
			return nil
		})
	}
	_ = group.Wait() // one route's failure must not hide the others, so none is returned
	return r
}

// Describe describes nothing, which leaves the set of routes free to change.
func (r *reading) Describe(chan<- *prometheus.Desc) {}

func (r *reading) Collect(to chan<- prometheus.Metric) {
	to <- prometheus.MustNewConstMetric(storeUp, prometheus.GaugeValue, flag(r.up))
	for i, one := range r.routes {
		set := func(desc *prometheus.Desc, value float64, labels ...string) {
			to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{one.route.Name()}, labels...)...)
		}
		one.traffic.collect(to)
		config, s := one.route.Config(), r.statuses[i]
		set(maxDepth, float64(config.MaxQueueDepth))
		if s == nil {
			// A depth of zero would be a lie, so what only the store knows is left out.
			set(rate, config.Rate.PerSecond()*config.SharePercent/100)
			set(owned, 0)
			continue
		}
		set(rate, s.RatePerSecond)
		set(owned, flag(s.Owned))
		set(depth, float64(s.Depth))
		set(backpressure, flag(s.Backpressure))
		set(pace, s.Pace)
		set(oldestJob, seconds(s.OldestMillis))
		set(expectedWait, seconds(s.WaitMillis))
		set(inFlight, float64(s.InFlight))
		set(calls, float64(s.Calls))
		set(breakerOpen, flag(s.BreakerOpen))
		set(throttled, seconds(s.ThrottledMillis))
		set(paused, flag(s.Paused))
		set(hasOwner, flag(s.Owner != nil))
		for _, class := range []queue.Class{queue.Refused, queue.Deferred, queue.Failed} {
			set(lettersHeld, float64(s.LettersByClass[class]), string(class))
		}
		set(letterBytes, float64(s.DeadLetterBytes))
		set(oldestLetter, seconds(s.OldestLetterMillis))
		if s.NextExpiryMillis != nil {
			set(letterExpiry, seconds(*s.NextExpiryMillis))
		}
	}
}

func seconds(millis int64) float64 { return float64(millis) / 1000 }
