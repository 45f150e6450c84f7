package simulate

import (
	"cmp"
	"slices"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Overload is the limit that the mean load is furthest over.
type Overload struct {
	// Limit is its key in the config, such as rate, limits[0] or max_in_flight.
	Limit string `json:"limit"`
	// Key is the busiest, for a limit that is per key.
	Key  string     `json:"key,omitempty"`
	Unit route.Unit `json:"unit"`
	// Load is what the limit is asked for, and Allowed what it lets out after the headroom.
	Load    float64 `json:"load_per_second"`
	Allowed float64 `json:"allowed_per_second"`
}

// overload compares the mean load that passes the door with each limit on what leaves.
func (s *simulation) overload() *Overload {
	if s.length == 0 || len(s.passed) < 2 {
		return nil
	}
	var worst *Overload
	weigh := func(name, key string, unit route.Unit, total, allowed float64) {
		load := total / s.length.Seconds()
		if load > allowed && (worst == nil || load/allowed > worst.Load/worst.Allowed) {
			worst = &Overload{Limit: name, Key: key, Unit: unit, Load: load, Allowed: allowed}
		}
	}
	var requests []float64 // of each key
	for i, c := range s.config.Caps() {
		totals, unit := s.totals(&c), route.Requests
		if i == 0 {
			requests = slices.Clone(totals)
		}
		if c.Rule.Weighted {
			unit = route.Cost
		}
		if !c.PerKey {
			for key := 1; key < len(totals); key++ {
				totals[0] += totals[key]
			}
			totals = totals[:1]
		}
		for key, total := range totals {
			if rule, limited := c.RuleFor(s.keys[key]); limited {
				weigh(c.Name, s.keys[key], unit, total, s.sustained(rule))
			}
		}
	}
	if s.replyTime == 0 {
		return worst
	}
	each := 1 / s.replyTime.Seconds() // the rate of one request at a time
	weigh("max_in_flight", "", route.Requests, float64(len(s.passed)), each*float64(cmp.Or(s.config.MaxInFlight, schedule.MaxInFlight)))
	for key, total := range requests {
		if s.config.Ordered {
			weigh("ordered", s.keys[key], route.Requests, total, each)
		} else if most := s.config.MaxInFlightPerKey; most > 0 {
			weigh("max_in_flight_per_key", s.keys[key], route.Requests, total, each*float64(most))
		}
	}
	return worst
}

// totals returns what each key's jobs take from a limit.
func (s *simulation) totals(c *route.Cap) []float64 {
	totals := make([]float64, len(s.keys))
	var job queue.Job
	for _, i := range s.passed {
		a := &s.arrivals[i]
		switch s.fill(&job, a); {
		case !c.Applies(&job):
		case c.Rule.Weighted:
			totals[a.key] += s.config.CostOf(&job)
		default:
			totals[a.key]++
		}
	}
	return totals
}

// sustained returns what a limit lets out in a second, in the long run.
func (s *simulation) sustained(rule limit.Rule) float64 {
	period := rule.Rate.Period.Seconds()
	cycle := period * (1 + rule.Headroom)
	if rule.Algorithm == limit.FixedWindow {
		cycle = period // its headroom is a pause at each edge, and takes nothing from the count
	} else if s.config.CountFrom == route.FromReply {
		cycle = max(cycle, period+s.replyTime.Seconds())
	}
	return rule.Rate.Count / cycle
}
