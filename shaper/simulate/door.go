package simulate

import (
	"fmt"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/ingress"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// door is the part of admission that does not look at the queue: the route's checks and its
// ingress limit. It is the same under every algorithm and depth, so it is worked out once.
type door struct {
	*Traffic
	// passed holds the indexes of the arrivals that reach the queue.
	passed           []int32
	invalid, ingress int
	firstInvalid     error
}

func newDoor(config *route.Config, traffic *Traffic) (*door, error) {
	d := &door{Traffic: traffic, passed: make([]int32, 0, len(traffic.arrivals))}
	checker := config.Checker()
	var gate *ingress.Gate
	if config.IngressLimit != nil {
		gate = ingress.New("simulate", config.IngressLimit, traffic.start)
	}
	var job queue.Job
	for i := range traffic.arrivals {
		a := &traffic.arrivals[i]
		traffic.fill(&job, a)
		switch err := checker.Check(&job); {
		case err != nil:
			if d.invalid++; d.invalid == 1 {
				d.firstInvalid = err
			}
		case gate != nil && gate.Take(traffic.start.Add(a.at), "", 1).Admitted == 0:
			d.ingress++
		default:
			d.passed = append(d.passed, int32(i))
		}
	}
	if d.invalid == len(traffic.arrivals) {
		return nil, fmt.Errorf("route %s refuses every arrival: %w", config.Name, d.firstInvalid)
	}
	return d, nil
}
