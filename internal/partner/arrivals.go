package partner

import (
	"math"
	"net/http"
	"slices"
	"time"
)

// Arrival is one request that reached the partner.
type Arrival struct {
	// At is when its first bytes came, in Unix nanoseconds.
	At     int64  `json:"at_ns"`
	Method string `json:"method"`
	URI    string `json:"uri"`
	// Status is that of the reply, or zero where the connection was dropped.
	Status int `json:"status"`
	// Headers and Body are kept only with Options.Detail.
	Headers http.Header `json:"headers,omitempty"`
	Body    []byte      `json:"body_base64,omitempty"`
}

// Time is At as a time.
func (a Arrival) Time() time.Time { return time.Unix(0, a.At) }

// Arrivals are in order of time.
type Arrivals []Arrival

// Where gives a copy of the arrivals that keep accepts.
func (as Arrivals) Where(keep func(Arrival) bool) Arrivals {
	kept := Arrivals{}
	for _, a := range as {
		if keep(a) {
			kept = append(kept, a)
		}
	}
	return kept
}

// ByURI counts the arrivals of each URI.
func (as Arrivals) ByURI() map[string]int {
	counts := make(map[string]int, len(as))
	for _, a := range as {
		counts[a.URI]++
	}
	return counts
}

// Gaps are the times between neighbours.
func (as Arrivals) Gaps() []time.Duration {
	var gaps []time.Duration
	for i := 1; i < len(as); i++ {
		gaps = append(gaps, time.Duration(as[i].At-as[i-1].At))
	}
	return gaps
}

// Worst is the most arrivals in any half-open window of the given width, which must be positive.
func (as Arrivals) Worst(width time.Duration) int {
	worst, first := 0, 0
	for i, a := range as {
		for a.At-as[first].At >= int64(width) {
			first++
		}
		worst = max(worst, i-first+1)
	}
	return worst
}

// Report is the judgement of some arrivals.
type Report struct {
	Arrivals int `json:"arrivals"`
	// Distinct counts URIs.
	Distinct int `json:"distinct"`
	// Throttled counts the replies with status 429.
	Throttled int `json:"throttled"`
	// PerSecond is the mean rate from the first arrival to the last, and UseOfCap its share of the cap.
	PerSecond float64 `json:"per_second"`
	UseOfCap  float64 `json:"use_of_cap"`
	// Worst1s, Worst100ms and Worst10ms are the fullest windows of those widths.
	Worst1s    int `json:"worst_1s"`
	Worst100ms int `json:"worst_100ms"`
	Worst10ms  int `json:"worst_10ms"`
	// GapErrorP50us and GapErrorP99us are how far gaps are from one over the cap, in microseconds.
	GapErrorP50us float64 `json:"gap_error_p50_us"`
	GapErrorP99us float64 `json:"gap_error_p99_us"`
	MinGapMs      float64 `json:"min_gap_ms"`
	MaxGapMs      float64 `json:"max_gap_ms"`
}

// Report judges the arrivals against a cap of rate a second. With a rate of zero it leaves out
// the figures that need one.
func (as Arrivals) Report(rate float64) Report {
	r := Report{
		Arrivals:   len(as),
		Distinct:   len(as.ByURI()),
		Throttled:  len(as.Where(func(a Arrival) bool { return a.Status == http.StatusTooManyRequests })),
		Worst1s:    as.Worst(time.Second),
		Worst100ms: as.Worst(100 * time.Millisecond),
		Worst10ms:  as.Worst(10 * time.Millisecond),
	}
	gaps := as.Gaps()
	if len(gaps) == 0 {
		return r
	}
	r.PerSecond = float64(len(gaps)) * 1e9 / float64(max(1, as[len(gaps)].At-as[0].At))
	r.MinGapMs, r.MaxGapMs = float64(slices.Min(gaps))/1e6, float64(slices.Max(gaps))/1e6
	if rate <= 0 {
		return r
	}
	r.UseOfCap = r.PerSecond / rate
	misses := make([]float64, len(gaps))
	for i, gap := range gaps {
		misses[i] = math.Abs(float64(gap)-1e9/rate) / 1e3
	}
	slices.Sort(misses)
	r.GapErrorP50us, r.GapErrorP99us = misses[len(misses)/2], misses[len(misses)*99/100]
	return r
}
