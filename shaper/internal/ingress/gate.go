// Package ingress holds a route's ingress_limit over all of its nodes, with no round trip per job.
//
// Each node keeps its own copy of the whole limit. It charges the copy for every job that it admits
// and, going by the demand that the others have posted, for the jobs that they admit meanwhile.
// When their counts arrive it charges whatever that guess fell short by. A node that is alone guesses
// nothing, and so is exact.
package ingress

import (
	"cmp"
	"math"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// maxProducers bounds the producers that have a limit each. Any more share one.
	maxProducers = 10_000
	// memory is the time constant of the moving mean of demand.
	memory = 500 * time.Millisecond
	// leastShare keeps one job of a quiet node from costing its copy a long debt.
	leastShare = 0.15
	// quiet is how long after its last job a producer is no longer posted.
	quiet = 10 * time.Second
)

// Gate is one route's ingress limit on one node. It is safe for concurrent use.
type Gate struct {
	name   string
	origin time.Time

	mu          sync.Mutex
	rule        limit.Rule
	perProducer bool
	now         limit.Time
	doors       map[string]*door
	changed     bool
}

// door is the limit of one producer, or of the whole route.
type door struct {
	limiter limit.Limiter
	// demand is the jobs a second asked for here, as of last.
	demand float64
	last   limit.Time
	// admitted counts from since, which starts anew after a quiet spell.
	admitted int64
	since    limit.Time

	// peers are the other nodes' latest figures. Those with a demand are rivals.
	peers  map[string]usage
	rivals float64
	others float64
	// credit is what was charged for other nodes and has not yet shown in their counts.
	credit float64
	// guessed is what was added to credit in this period and the one before, and so cannot have shown yet.
	guessed [2]float64
	// spare is credit that never showed. It is handed out again, as a limiter takes nothing back.
	spare float64
}

// New returns a gate for a valid limit. No other gate of the route may have the same name.
func New(name string, config *route.IngressLimit, now time.Time) *Gate {
	g := &Gate{name: notePrefix + name, origin: now}
	g.Reconfigure(config, now)
	return g
}

// Reconfigure changes the limit. What was used stays used, unless the limit's scope changes.
func (g *Gate) Reconfigure(config *route.IngressLimit, now time.Time) {
	zone, _ := time.LoadLocation(config.TimeZone) // Validate has loaded it once
	g.mu.Lock()
	defer g.mu.Unlock()
	g.rule = limit.Rule{
		Algorithm: cmp.Or(config.Algorithm, limit.TokenBucket),
		Rate:      config.Rate,
		Burst:     max(1, math.Floor(cmp.Or(config.Burst, config.Rate.Count))),
		Zone:      zone,
		Origin:    g.origin,
	}
	if per := config.Per == route.PerProducer; g.doors == nil || per != g.perProducer {
		g.perProducer, g.doors = per, map[string]*door{}
	}
	at := g.advance(now)
	for _, d := range g.doors {
		if next := limit.New(g.rule); next.Restore(d.limiter.AppendState(nil, at), at) == nil {
			d.limiter = next
		}
	}
}

// advance keeps time from going back between callers that read the clock before the lock.
func (g *Gate) advance(now time.Time) limit.Time {
	g.now = max(g.now, now.Sub(g.origin))
	return g.now
}

func (g *Gate) door(producer string) *door {
	if !g.perProducer || len(g.doors) >= maxProducers && g.doors[producer] == nil {
		producer = ""
	}
	d := g.doors[producer]
	if d == nil {
		d = &door{limiter: limit.New(g.rule), last: limit.Always}
		g.doors[producer] = d
	}
	return d
}

// Grant is the answer to some jobs at the door.
type Grant struct {
	// Admitted is how many of them, from the first, may pass.
	Admitted int
	// Limit and Remaining are in jobs, and Reset is the time until the limit is whole again.
	Limit, Remaining int
	Reset            time.Duration

	first, step time.Duration
}

// Wait returns when the nth of the refused jobs, from zero, could pass.
func (g *Grant) Wait(n int) time.Duration { return g.first + time.Duration(n)*g.step }

// Take asks to admit some jobs. With none it only reads the limit.
func (g *Gate) Take(now time.Time, producer string, jobs int) Grant {
	g.mu.Lock()
	defer g.mu.Unlock()
	at, d := g.advance(now), g.door(producer)
	if jobs > 0 {
		if at-d.last > quiet {
			d.since, d.admitted = at, 0
		}
		d.demand = decay(d.demand, at-d.last) + float64(jobs)/memory.Seconds()
		d.last, g.changed = at, true
	}
	cost := 1 / d.share(g.rule.Rate.PerSecond())
	grant := Grant{Limit: int(g.rule.Capacity())}
	if jobs > 0 {
		grant.Admitted = d.admit(at, jobs, cost)
	}
	if refused := jobs - grant.Admitted; refused > 0 {
		grant.first = d.limiter.Next(at, 0, 1) - at
		if refused > 1 {
			last := d.limiter.Next(at, float64(refused-1)*cost, 1) - at
			grant.step = (last - grant.first) / time.Duration(refused-1)
		}
	}
	grant.Remaining, grant.Reset = int(d.limiter.Room(at)+d.spare), max(at, d.limiter.Rested())-at
	return grant
}

// admit lets in as many of the jobs as there is room for, at a cost each, and returns how many.
func (d *door) admit(at limit.Time, jobs int, cost float64) int {
	if d.limiter.Rested() <= at {
		d.spare = 0
	}
	room := d.limiter.Room(at) + d.spare
	if room < 1 {
		return 0
	}
	n := min(float64(jobs), math.Floor((room-1)/cost)+1)
	reused := min(d.spare, n*cost)
	if d.spare -= reused; n*cost > reused {
		d.limiter.Take(at, n*cost-reused)
	}
	d.admitted += int64(n)
	d.credit += n * (cost - 1)
	d.guessed[0] += n * (cost - 1)
	return int(n)
}

// swing is the most that one node can admit before the others have heard of it.
func (g *Gate) swing() float64 { return g.rule.Capacity() + g.rule.Rate.PerSecond() }

// share is this node's part of the limit: its demand and an even part of what is left over, or,
// when the nodes together want more than there is, its part of their demand.
func (d *door) share(rate float64) float64 {
	if d.rivals == 0 {
		return 1
	}
	total := d.demand + d.others
	if total < rate {
		return max(leastShare, (d.demand+(rate-total)/(d.rivals+1))/rate)
	}
	return max(leastShare, d.demand/total)
}

func decay(demand float64, after time.Duration) float64 {
	return demand * math.Exp(-after.Seconds()/memory.Seconds())
}
