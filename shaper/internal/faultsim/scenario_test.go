package faultsim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/internal/history"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	ms = time.Millisecond
	// stormy is how long jobs and faults keep coming.
	stormy = 8 * time.Second
	// searchPath is what a limit with a match counts.
	searchPath = "/search"
)

// scenario is all that a seed fixes.
type scenario struct {
	seed   uint64
	config route.Config
	nodes  int
	scale  int
	keys   []string
	// storeDelay is the most that a healthy link adds each way, and jitter the same for the partner.
	storeDelay, jitter time.Duration
	latency, grace     time.Duration
	freezesAfterCheck  bool
	batches            []batch
	events             []event
}

type batch struct {
	at   time.Duration
	jobs []queue.Job
}

// event is an action at an instant. Its own choices come from its own seed.
type event struct {
	at     time.Duration
	action action
	seed   uint64
}

func between[T ~int | ~int64](r *rand.Rand, least, most T) T {
	return least + T(r.Int64N(int64(most-least)+1))
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func chance(r *rand.Rand, percent int) bool { return r.IntN(100) < percent }

func newScenario(seed uint64) *scenario {
	r := rand.New(rand.NewPCG(seed, 0))
	// A few runs are ten times as fast and as full, so that the owner works in batches.
	scale := 1
	if chance(r, 4) {
		scale = 10
	}
	s := &scenario{
		seed: seed, scale: scale, config: drawConfig(r, float64(scale)), nodes: between(r, 1, 3),
		keys:       oneOf(r, []string{""}, []string{"a", "b"}, []string{"", "a", "b", "c", "d"}),
		storeDelay: oneOf(r, 0, ms, 4*ms), latency: oneOf(r, 0, 5*ms, 80*ms, 400*ms) / time.Duration(scale), grace: oneOf(r, 300*ms, 5*time.Second),
		freezesAfterCheck: chance(r, 30),
	}
	if s.config.CountFrom == route.FromReply {
		s.jitter = oneOf(r, 0, 200*ms)
	}
	for at, count := time.Duration(0), 0; at < stormy; at += between(r, 0, stormy/2) {
		next := batch{at: at}
		for range between(r, 1, 30*scale) {
			count++
			next.jobs = append(next.jobs, s.drawJob(r, fmt.Sprint("j", count)))
		}
		s.batches = append(s.batches, next)
	}
	// Each run has only some kinds of fault, so that one kind does not always excuse what another does.
	kinds := slices.DeleteFunc(slices.Clone(actions), func(action) bool { return chance(r, 50) })
	var at time.Duration
	for i := between(r, 4, 14); i > 0 && len(kinds) > 0; i-- {
		// Faults come in clusters, since most bugs need one to strike during the recovery from another.
		at = oneOf(r, between(r, 0, stormy), at+between(r, 0, 20*ms), at+between(r, 0, 400*ms), at+term+between(r, -renewal, 200*ms)) % stormy
		s.events = append(s.events, event{at, oneOf(r, kinds...), r.Uint64()})
	}
	return s
}

func drawConfig(r *rand.Rand, scale float64) route.Config {
	c := route.Default()
	c.Name, c.Target, c.Timeout = "sim", "http://partner.test", oneOf(r, time.Second, 3*time.Second)
	own := drawLimit(r, scale*oneOf(r, 8., 15, 40))
	c.Rate, c.Algorithm, c.Burst = own.Rate, own.Algorithm, own.Burst
	for range oneOf(r, 0, 0, 1, 1, 2, 3) {
		unit, perSecond := route.Requests, oneOf(r, 4., 10)
		if chance(r, 35) {
			unit, perSecond = route.Cost, oneOf(r, 12., 30)
		}
		l := drawLimit(r, scale*perSecond)
		if l.Unit, l.Per = unit, oneOf(r, route.PerKey, route.PerKey, route.PerRoute); chance(r, 25) {
			l.Match = &route.Match{Path: searchPath + "/*"}
		}
		c.Limits = append(c.Limits, l)
	}
	c.DefaultCost, c.Ordered = &route.DefaultCost{Fixed: 1}, chance(r, 30)
	if chance(r, 35) {
		c.Delivery = route.AtMostOnce
	}
	if chance(r, 25) {
		c.CountFrom = route.FromReply
	}
	if c.MaxInFlight = oneOf(r, 0, 0, 0, 4); chance(r, 25) && !c.Ordered {
		c.MaxInFlightPerKey = 2
	}
	c.TTL, c.MaxQueueDepth = oneOf(r, 0, 0, 0, 6*time.Second), oneOf(r, 10_000, 10_000, 30*int(scale))
	if chance(r, 40) {
		c.OverflowAction, c.DeadLetterQueue.AutoReplay = route.DeadLetter, true
	}
	c.Retry = route.Retry{MaxAttempts: between(r, 2, 4), MinBackoff: oneOf(r, 20*ms, 300*ms), MaxBackoff: time.Second, MaxHold: 8 * time.Second}
	c.CircuitBreaker = route.CircuitBreaker{Enabled: chance(r, 80), Failures: oneOf(r, 2, 5), Cooldown: oneOf(r, 200*ms, time.Second)}
	c.Adaptive.Enabled = chance(r, 70)
	if chance(r, 10) {
		c.Adaptive.CruiseRate = limit.Rate{Count: 3, Period: time.Second}
	}
	return c
}

// drawLimit often picks a period longer than a lease, which only the saved limits can then keep.
func drawLimit(r *rand.Rand, perSecond float64) route.Limit {
	seconds := oneOf(r, 1., 1, 2, 5)
	l := route.Limit{
		Rate: limit.Rate{Count: perSecond * seconds, Period: time.Duration(seconds) * time.Second},
		Algorithm: oneOf(r, limit.LeakyBucket, limit.LeakyBucket, limit.TokenBucket, limit.FixedWindow,
			limit.SlidingWindowLog, limit.SlidingWindowCounter),
	}
	if l.Algorithm == limit.TokenBucket {
		l.Burst = oneOf(r, 6., 20)
	}
	return l
}

// drawJob gives a job a path that scripts the partner's replies to it.
func (s *scenario) drawJob(r *rand.Rand, id string) queue.Job {
	job := queue.Job{
		ID: id, Key: oneOf(r, s.keys...), Cost: oneOf(r, 1., 1, 2.5, 6), Body: []byte(id),
		Path:     oneOf(r, "/orders/", "/orders/", searchPath+"/") + id,
		Priority: oneOf(r, queue.Low, queue.Normal, queue.Normal, queue.Normal, queue.High),
	}
	if chance(r, 25/s.scale) {
		job.Path += "?" + oneOf(r, "status=400", "status=500", "status=500&times=1", "status=408&times=2", "drop&times=1",
			"status=429&times=1", "status=429&times=1&header=Retry-After:1", "delay=700ms", "delay=2s")
	}
	if chance(r, 8) {
		job.Delay = between(r, ms, 3*time.Second)
	}
	if chance(r, 8) {
		job.TTL = job.Delay + between(r, 50*ms, 4*time.Second)
	}
	return job
}

// capsOf says what docs/algorithms.md promises of a config. It does not ask the code under test.
func capsOf(c *route.Config, during *history.Span) (caps []history.Cap) {
	for i, l := range append([]route.Limit{{Rate: c.Rate, Algorithm: c.Algorithm, Burst: c.Burst}}, c.Limits...) {
		next := history.Cap{
			Name: fmt.Sprintf("limit %d (%s %s)", i, l.Algorithm, l.Rate), Count: l.Rate.Count, Period: l.Rate.Period, Burst: l.Burst,
			PerKey: l.Per == route.PerKey, ByCost: l.Unit == route.Cost, During: during,
		}
		if l.Match != nil {
			next.Prefix = strings.TrimSuffix(l.Match.Path, "*")
		}
		switch l.Algorithm {
		case limit.TokenBucket:
			next.Shape = history.Bucket
		case limit.FixedWindow:
			next.Shape = history.Calendar
		case limit.SlidingWindowCounter:
			next.Count *= 2
		}
		caps = append(caps, next)
	}
	return caps
}
