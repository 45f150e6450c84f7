package schedule

import (
	"time"

	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// These shape the search for a partner's real cap. The spans are in beats: the rate's period,
// but between a second and a minute.
const (
	// Two throttlings this close together are taken as a sign that the pace is too high.
	repeatBeats = 30
	// The pace then drops to cutTo of what it was, climbs to restAt within climbBeats, and creeps
	// on, ever faster, to pass the old pace after creepBeats.
	cutTo, restAt          = 0.8, 0.93
	climbBeats, creepBeats = 3, 40
	// leastPace is the lowest part of the route's rate that throttling can bring it to.
	leastPace = 0.01

	adjustEvery = 20 * time.Millisecond
)

// governor runs the route below its rate: for adaptive and for cruise_rate.
type governor struct {
	adaptive     bool
	rate, cruise float64 // a second
	fullAt       int     // the depth at which cruising reaches the rate
	beat         time.Duration

	ceiling       float64       // the pace at the latest repeated throttling; zero when there is none
	calm          time.Duration // spent sending since then
	lastThrottled Time
	delivered     bool // since then

	pace       float64
	hold       route.Hold // none while the pace is the rate
	pacer      *limit.Leaky
	lastStart  Time
	adjustedAt Time
}

func newGovernor(config *route.Config, rule limit.Rule) governor {
	g := governor{
		adaptive: config.Adaptive.Enabled, rate: rule.Rate.PerSecond(), pace: rule.Rate.PerSecond(),
		fullAt:        max(1, int(float64(config.MaxQueueDepth)*config.Backpressure.ThresholdPercent/100)),
		beat:          min(max(rule.Rate.Period, time.Second), time.Minute),
		lastThrottled: limit.Always, lastStart: limit.Always, adjustedAt: limit.Always,
		pacer: limit.NewLeaky(limit.Rule{Algorithm: limit.LeakyBucket, Rate: rule.Rate, Headroom: rule.Headroom}),
	}
	if cruise := config.Adaptive.CruiseRate; cruise.Count > 0 {
		g.cruise = cruise.PerSecond() * config.SharePercent / 100
	}
	return g
}

func (g *governor) restore(ceiling float64, calm time.Duration) {
	if g.adaptive {
		g.ceiling, g.calm = ceiling, calm
	}
}

// throttled hears that the partner has throttled the route anew. With no delivery since the last
// time, the pace is not what it objects to.
func (g *governor) throttled(now Time) {
	repeated := now-g.lastThrottled < repeatBeats*g.beat || g.ceiling > 0
	if g.adaptive && repeated && g.delivered {
		g.ceiling, g.calm, g.adjustedAt = max(g.pace, g.rate*leastPace), 0, limit.Always
	}
	g.lastThrottled, g.delivered = now, false
}

// adjust brings the pace up to date.
func (g *governor) adjust(now Time, depth int) {
	if g.ceiling == 0 && g.cruise == 0 || now-g.adjustedAt < adjustEvery {
		return
	}
	g.adjustedAt, g.pace, g.hold = now, g.rate, route.HoldNone
	if g.ceiling > 0 {
		beats := float64(g.calm) / float64(g.beat)
		crept := beats / creepBeats
		pace := g.ceiling * (cutTo + (restAt-cutTo)*min(beats/climbBeats, 1) + (1-restAt)*crept*crept*crept)
		if pace < g.rate {
			g.pace, g.hold = pace, route.HoldAdaptive
		} else {
			g.ceiling = 0
		}
	}
	if g.cruise > 0 {
		if pace := g.cruise + (g.rate-g.cruise)*float64(depth)/float64(g.fullAt); pace < g.pace {
			g.pace, g.hold = pace, route.HoldCruise
		}
	}
	g.pacer.SetRate(limit.Rate{Count: g.pace, Period: time.Second})
}

// next estimates when a request may leave, after ahead have.
func (g *governor) next(now Time, ahead float64) Time {
	if g.hold == route.HoldNone {
		return limit.Always
	}
	return g.pacer.Next(now, ahead, 1)
}

// opens returns exactly when a request may leave.
func (g *governor) opens(now Time) Time {
	if g.hold == route.HoldNone {
		return limit.Always
	}
	rule := limit.Rule{Algorithm: limit.LeakyBucket, Rate: limit.Rate{Count: g.pace, Period: time.Second}}
	return max(g.pacer.Next(now, 0, 1), g.lastStart+rule.MinGap())
}

func (g *governor) take(start, end Time) {
	if g.hold != route.HoldNone {
		g.pacer.Take(end, 1)
		// Only time spent sending at the pace shows that the partner accepts it.
		g.calm += min(start-g.lastStart, time.Duration(2*float64(time.Second)/g.pace))
	}
	g.lastStart = start
}
