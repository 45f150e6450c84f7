package simulate

import "time"

// MaxSteps is the most steps of a Series, which then fits a terminal of 80 columns.
const MaxSteps = 70

// Series is the run in steps of equal length, from the start of the traffic.
type Series struct {
	Step Millis `json:"step_ms"`
	// In counts the arrivals of each step, admitted or not, and Out the requests sent.
	In  []int `json:"in"`
	Out []int `json:"out"`
	// Depth is the greatest in each step.
	Depth []int `json:"depth"`
}

// series sums up a run that kept its history.
func (r *run) series() Series {
	end := max(r.now, r.arrivals[len(r.arrivals)-1].at)
	step := roundTime(end/MaxSteps + 1)
	steps := int(end/step) + 1
	s := Series{Step: Millis(step), In: make([]int, steps), Out: make([]int, steps), Depth: make([]int, steps)}
	for i := range r.arrivals {
		s.In[r.arrivals[i].at/step]++
	}
	for _, at := range r.sent {
		s.Out[at/step]++
	}
	history, depth := r.store.history, 0
	for i := range s.Depth {
		for s.Depth[i] = depth; len(history) > 0 && history[0].at < time.Duration(i+1)*step; history = history[1:] {
			depth = history[0].depth
			s.Depth[i] = max(s.Depth[i], depth)
		}
	}
	return s
}

// roundTime rounds up to a time that a person would put on an axis.
func roundTime(d time.Duration) time.Duration {
	const day = 24 * time.Hour
	for _, scale := range []struct {
		unit   time.Duration
		counts []int
	}{
		{time.Millisecond, []int{1, 2, 5, 10, 20, 50, 100, 200, 250, 500}},
		{time.Second, []int{1, 2, 3, 5, 10, 15, 20, 30}},
		{time.Minute, []int{1, 2, 3, 5, 10, 15, 20, 30}},
		{time.Hour, []int{1, 2, 3, 4, 6, 12}},
	} {
		for _, count := range scale.counts {
			if round := time.Duration(count) * scale.unit; round >= d {
				return round
			}
		}
	}
	return (d + day - 1).Truncate(day)
}
