package history

import (
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// rounding absorbs the error of summing fractions.
	rounding = 1e-6
	// reservedFor is the longest after it was saved that a note of the limits covers sends.
	reservedFor = 7 * time.Second
)

// Shape is how a partner counts.
type Shape uint8

// The shapes.
const (
	// Rolling allows Count in any window of one Period.
	Rolling Shape = iota
	// Calendar allows Count in each window that begins a whole number of Periods after time zero.
	Calendar
	// Bucket allows Burst at once, and refills by Count in each Period.
	Bucket
)

// Cap is a bound that the partner must never see passed.
type Cap struct {
	Name         string
	Shape        Shape
	Count, Burst float64
	Period       time.Duration
	// PerKey counts each key apart, and ByCost counts cost and not requests.
	PerKey, ByCost bool
	// Prefix, unless empty, counts only the paths that begin with it.
	Prefix string
	// During, unless nil, is when the cap was in force.
	During *Span
}

func (c *checker) checkCap(limit Cap) {
	for _, span := range c.remembered(limit) {
		groups := map[string][]Request{}
		for _, r := range c.Requests {
			if span.holds(r.From) && strings.HasPrefix(r.Path, limit.Prefix) && !c.strays[r] {
				key := ""
				if limit.PerKey {
					key = r.Key
				}
				groups[key] = append(groups[key], r)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(groups)) {
			if at, used, allowed := limit.firstExcess(groups[key]); used > allowed {
				c.report(CapHolds, "%s, key %q: %.6g where %.6g is allowed, at %s", limit.Name, key, used, allowed, at)
			}
		}
	}
}

// remembered returns the spans within which a cap must hold. An owner takes a forward step of the
// store's clock since a note was saved as time that has passed, so no span has both a note from
// before such a step and a change of owner after it.
func (c *checker) remembered(limit Cap) []Span {
	spans := []Span{{-Forever, Forever}}
	if limit.During != nil {
		spans[0] = *limit.During
	}
	for _, step := range c.Faults {
		if step.Kind != ClockForward {
			continue
		}
		change := Forever
		for _, f := range c.Faults {
			// The change of owner that a fault began is over once the next owner is seen to send.
			over := slices.ContainsFunc(c.Requests, func(r Request) bool { return r.From > f.To+c.Transit && r.From < step.From })
			if !over && slices.Contains([]Kind{Crash, Freeze, Store, Stop, Handover}, f.Kind) {
				change = min(change, f.From)
			}
		}
		for i, span := range spans {
			if change < span.To {
				spans[i].To = change
				spans = append(spans, Span{max(span.From, step.To+reservedFor+c.Transit), span.To})
			}
		}
	}
	return spans
}

// firstExcess finds the first request that passes the cap. With none, its results are zero.
func (limit Cap) firstExcess(requests []Request) (at time.Duration, used, allowed float64) {
	allowed, first := limit.Count, 0
	if limit.Shape == Bucket {
		allowed = limit.Burst
	}
	for i, r := range requests {
		if limit.Shape != Bucket {
			for ; !limit.together(requests[first].From, r.From); first++ {
				used -= limit.amount(requests[first])
			}
		} else if i > 0 {
			used = max(0, used-limit.Count*float64(r.From-requests[i-1].From)/float64(limit.Period))
		}
		if used += limit.amount(r); used > allowed+rounding {
			return r.From, used, allowed
		}
	}
	return 0, 0, 0
}

// together reports whether two instants share a window.
func (limit Cap) together(earlier, later time.Duration) bool {
	if limit.Shape == Calendar {
		return earlier/limit.Period == later/limit.Period
	}
	return later-earlier < limit.Period
}

func (limit Cap) amount(r Request) float64 {
	if limit.ByCost {
		return r.Cost
	}
	return 1
}
