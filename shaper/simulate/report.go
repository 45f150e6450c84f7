package simulate

import (
	"slices"
	"strconv"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Millis is a duration that JSON gives in milliseconds.
type Millis time.Duration

// MarshalJSON keeps microseconds as decimals.
func (m Millis) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(time.Duration(m).Microseconds())/1000, 'f', -1, 64), nil
}

// Report is what a simulation found.
type Report struct {
	Route string `json:"route"`
	// Rate is the route's own, after its share_percent.
	Rate          string  `json:"rate"`
	RatePerSecond float64 `json:"rate_per_second"`
	MaxQueueDepth int     `json:"max_queue_depth"`
	// BackpressureDepth is zero where backpressure is off.
	BackpressureDepth int                  `json:"backpressure_depth"`
	OverflowAction    route.OverflowAction `json:"overflow_action"`
	ReplyTime         Millis               `json:"reply_time_ms"`

	Load Load `json:"load"`
	// Outcome is under the route's own algorithm, and Algorithms under each of the five.
	Outcome    Outcome   `json:"outcome"`
	Algorithms []Outcome `json:"algorithms"`
	Advice     Advice    `json:"advice"`
	Series     Series    `json:"series"`
	// Notes say how the traffic was made or read, and what of the config was left out.
	Notes []string `json:"notes"`
}

// Load describes the traffic.
type Load struct {
	Arrivals int    `json:"arrivals"`
	Keys     int    `json:"keys"`
	Length   Millis `json:"length_ms"`
	// MeanPerSecond is zero where everything arrives at one instant.
	MeanPerSecond float64 `json:"mean_per_second"`
	BusiestSecond int     `json:"busiest_second"`
}

// Outcome is what became of the traffic under one algorithm. Its counts add up to the arrivals.
type Outcome struct {
	Algorithm limit.Algorithm `json:"algorithm"`
	Sent      int             `json:"sent"`
	// Overflow met max_queue_depth, and KeyOverflow max_queue_depth_per_key.
	Overflow    int `json:"overflow"`
	KeyOverflow int `json:"key_overflow"`
	// Shed was refused by backpressure, under signal: http_503.
	Shed         int `json:"shed"`
	IngressLimit int `json:"ingress_limit"`
	Invalid      int `json:"invalid"`
	Expired      int `json:"expired"`
	// Unsent was still queued after 30 years.
	Unsent int `json:"unsent"`

	Wait         Wait `json:"wait_ms"`
	PeakDepth    int  `json:"peak_depth"`
	PeakKeyDepth int  `json:"peak_key_depth"`
	// Backpressure is for how long in all it was on.
	Backpressure Millis `json:"backpressure_ms"`
	// Finished is when the last job was, from the start of the traffic.
	Finished Millis `json:"finished_ms"`
	// Fullest is for the rate's period, and then for a tenth of it.
	Fullest [2]Window `json:"fullest_windows"`
}

// Wait is the time from arriving to being sent, over the jobs that were.
type Wait struct {
	P50 Millis `json:"p50"`
	P90 Millis `json:"p90"`
	P99 Millis `json:"p99"`
	Max Millis `json:"max"`
}

// Window is the most requests that the partner saw in any window of a length.
type Window struct {
	Length   Millis `json:"length_ms"`
	Requests int    `json:"requests"`
}

// outcome sums up a run that has been played.
func (r *run) outcome() Outcome {
	slices.Sort(r.waits)
	percentile := func(percent int) Millis {
		if len(r.waits) == 0 {
			return 0
		}
		return Millis(r.waits[(len(r.waits)*percent+99)/100-1])
	}
	s, period := &r.store, r.config.Rate.Period
	return Outcome{
		Algorithm: r.config.Algorithm, Sent: len(r.sent),
		Overflow: s.verdicts[queue.Full], KeyOverflow: s.verdicts[queue.KeyFull], Shed: s.verdicts[queue.Shed],
		IngressLimit: r.ingress, Invalid: r.invalid, Expired: r.expired, Unsent: r.scheduler.Depth() - len(r.flying),
		Wait:      Wait{P50: percentile(50), P90: percentile(90), P99: percentile(99), Max: percentile(100)},
		PeakDepth: s.peak, PeakKeyDepth: s.keyPeak, Backpressure: Millis(s.pressedFor), Finished: Millis(r.now),
		Fullest: [2]Window{{Millis(period), r.fullest(period)}, {Millis(period / 10), r.fullest(period / 10)}},
	}
}

func (r *run) fullest(width time.Duration) int {
	return fullest(len(r.sent), func(i int) time.Duration { return r.sent[i] }, width)
}
