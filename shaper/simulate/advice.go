package simulate

import (
	"context"
	"math"
	"sort"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// keptFull is the part of a bound that the advice fills where no backpressure threshold says.
const keptFull = 0.85

// Advice is the depth to set, under the route's own algorithm.
type Advice struct {
	// Overload, unless nil, means that no depth will do for traffic that keeps up like this.
	// The depths are then for this stretch of it alone.
	Overload *Overload `json:"overload"`
	// Depth is a round max_queue_depth that takes every job with room to spare.
	Depth int `json:"max_queue_depth"`
	// DepthPerKey is zero unless the route sets max_queue_depth_per_key, and too low.
	DepthPerKey int `json:"max_queue_depth_per_key,omitempty"`
	// LeastDepth is the least that takes every job. It is zero under cruise_rate, where the pace
	// changes with the depth that is set.
	LeastDepth int `json:"least_depth,omitempty"`
	// Outcome is that at Depth.
	Outcome Outcome `json:"outcome"`
}

// unbounded plays the traffic with nothing turned away for want of room.
func (s *simulation) unbounded(ctx context.Context, config route.Config) (*run, error) {
	bounds := config.Bounds()
	r := newRun(s.door, config, queue.Bounds{Max: math.MaxInt, On: bounds.On, Off: bounds.Off}, s.replyTime)
	return r, r.play(ctx)
}

// advise finds a depth from the run under the route's own algorithm and depth.
func (s *simulation) advise(ctx context.Context, r *run) (Advice, error) {
	config, cruising := s.config, s.config.Adaptive.CruiseRate.Count > 0
	var err error
	if r.store.turnedAway() > 0 {
		if r, err = s.unbounded(ctx, config); err != nil {
			return Advice{}, err
		}
	}
	advice := Advice{Overload: s.overload()}
	for {
		peak, keyPeak := r.store.peak, r.store.keyPeak
		if !cruising {
			advice.LeastDepth = leastDepth(config, peak, keyPeak, config.Bounds().Shed)
		}
		if s.spread {
			// Had a second's arrivals all come at its start, what left in that second would have waited too.
			more := min(s.busiestSecond(), r.fullest(time.Second))
			peak, keyPeak = peak+more, keyPeak+min(keyPeak, more)
		}
		if perKey := s.config.MaxQueueDepthPerKey; perKey != nil && *perKey > 0 && *perKey < r.store.keyPeak {
			advice.DepthPerKey = roundCount(withRoom(keyPeak))
		}
		advice.Depth = roundCount(leastDepth(config, peak, withRoom(keyPeak), true))
		if on := config.Bounds().On; on == 0 || config.Backpressure.ThresholdPercent > 100*keptFull {
			advice.Depth = max(advice.Depth, roundCount(withRoom(peak)))
		}
		if !cruising {
			break
		}
		// A deeper queue cruises for longer, so the depth found must be tried in its turn.
		config.MaxQueueDepth = advice.Depth
		if r, err = s.unbounded(ctx, config); err != nil {
			return Advice{}, err
		}
		if leastDepth(config, r.store.peak, r.store.keyPeak, config.Bounds().Shed) <= advice.Depth || advice.Depth == route.MaxDepth {
			break
		}
	}
	if advice.Outcome = r.outcome(); !cruising {
		advice.Outcome.Backpressure = 0 // the run had the old threshold, and the new one is above its peak
	}
	return advice, nil
}

// leastDepth returns the least max_queue_depth whose bounds let the depths reach these peaks and,
// with calm, leave backpressure off. It leaves aside a max_queue_depth_per_key that is set.
func leastDepth(config route.Config, peak, keyPeak int, calm bool) int {
	return 1 + sort.Search(route.MaxDepth-1, func(n int) bool {
		config.MaxQueueDepth = n + 1
		b := config.Bounds()
		return b.Max >= peak && (config.MaxQueueDepthPerKey != nil || b.PerKey >= keyPeak) && (!calm || !b.Pressed(false, peak))
	})
}

func withRoom(depth int) int { return int(math.Ceil(float64(depth) / keptFull)) }

// roundCount rounds a depth up to two digits and zeros.
func roundCount(depth int) int {
	unit := 1
	for depth > 100*unit {
		unit *= 10
	}
	return min((depth+unit-1)/unit*unit, route.MaxDepth)
}
