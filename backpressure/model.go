// Package backpressure works out the waits that a route advertises: when an accepted job will
// leave, and when a refused one should come back. It reads no clock and no store.
//
// A forecast assumes that no more jobs arrive, and that the partner goes on as it does now.
package backpressure

import (
	"math"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// MaxWait bounds every estimate, so that sums of them cannot overflow.
const MaxWait = 10 * 365 * 24 * time.Hour

// Model is what forecasts need from a route's config. It is safe for concurrent use.
type Model struct {
	config *route.Config
	caps   []route.Cap
	bounds queue.Bounds
}

// NewModel prepares a config, which must be valid and stay unchanged.
func NewModel(config *route.Config) *Model {
	return &Model{config: config, caps: config.Caps(), bounds: config.Bounds()}
}

// Rate returns this deployment's share of the route's rate, in requests a second.
func (m *Model) Rate() float64 { return m.caps[0].Rule.Rate.PerSecond() }

// Seconds rounds a wait up to the whole seconds of an HTTP header.
func Seconds(wait time.Duration) int { return int((wait + time.Second - 1) / time.Second) }

func duration(seconds float64) time.Duration {
	return time.Duration(min(max(seconds, 0), MaxWait.Seconds()) * float64(time.Second))
}

// gauge is a limit as its owner last saw it, rebuilt so that the limit's own arithmetic can be asked.
type gauge struct {
	limiter limit.Limiter
	// opens is when the owner said that one more could be taken, and first is when the copy says so.
	opens, first time.Duration
}

func newGauge(rule limit.Rule, now time.Time, seen *route.CapReport) gauge {
	rule.Origin = now
	g := gauge{limiter: limit.New(rule)}
	if seen == nil {
		return g
	}
	// A wait that has run out since the report has brought new room, but not for a backlog that uses
	// each slot as it comes.
	spent := seen.Wait > 0 || seen.Room < 1 && seen.Waiting > 0 && rule.Algorithm != limit.FixedWindow
	if !spent && (seen.Room < 1 || rule.Paced()) {
		return g
	}
	if used := g.limiter.Room(0) - seen.Room; used > 0 {
		g.limiter.Take(0, used)
	}
	if spent {
		g.opens, g.first = seen.Wait, g.limiter.Next(0, 0, 1)
	}
	return g
}

// wait is the time until cost can be taken behind the amount ahead, if nothing leaves before hold.
func (g *gauge) wait(hold time.Duration, ahead, cost float64) time.Duration {
	return max(hold, g.opens) + min(max(0, g.limiter.Next(0, ahead, cost)-g.first), MaxWait)
}

// cruise is how long the jobs ahead take to leave a queue of some depth under cruise_rate, where
// the pace falls in a straight line from the rate at the threshold to cruise_rate when empty.
func (m *Model) cruise(depth, ahead float64) time.Duration {
	top, floor := m.Rate(), m.config.Adaptive.CruiseRate.PerSecond()*m.config.SharePercent/100
	knee := float64(m.bounds.On)
	if knee == 0 {
		knee = float64(m.bounds.Max)
	}
	if floor >= top {
		return 0
	}
	slope := (top - floor) / knee
	toEmpty := func(d float64) float64 { return max(0, d-knee)/top + math.Log1p(slope*min(d, knee)/floor)/slope }
	return duration(toEmpty(max(depth, ahead)) - toEmpty(max(0, depth-ahead)))
}
