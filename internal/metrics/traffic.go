package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/observe"
)

var (
	refusals = []string{
		shaper.ReasonOverflow, shaper.ReasonBackpressure, shaper.ReasonIngress, shaper.ReasonInvalid,
		shaper.ReasonTooLarge, shaper.ReasonConflict, shaper.ReasonUnavailable, shaper.ReasonStoreFull,
	}
	outcomes = []observe.Outcome{observe.Delivered, observe.Throttled, observe.Failed, observe.Rejected, observe.Unreachable}

	waitBuckets   = []float64{.001, .01, .05, .25, 1, 2.5, 5, 10, 30, 60, 300, 1800, 7200, 86400}
	replyBuckets  = []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 120}
	pacingBuckets = []float64{.00001, .000025, .00005, .0001, .00025, .0005, .001, .0025, .005, .025, .1, 1}
)

// traffic counts what happens on one route in this process.
type traffic struct {
	observe.Nobody
	// served means that the engine has listed the route. Metrics.mu guards it.
	served bool

	accepted               prometheus.Counter
	refused, sent, letters *prometheus.CounterVec
	// sentBy spares the pacer a look-up by label.
	sentBy             map[observe.Outcome]prometheus.Counter
	waited, took, late prometheus.Histogram
}

// newTraffic starts every series at zero, or increase() would miss its first event.
func newTraffic(route string) *traffic {
	labels := prometheus.Labels{"route": route}
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}
	}
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, ConstLabels: labels, Buckets: buckets})
	}
	t := &traffic{
		accepted: prometheus.NewCounter(counter("shaper_jobs_accepted_total", "Jobs that this node accepted.")),
		refused:  prometheus.NewCounterVec(counter("shaper_jobs_refused_total", "Jobs that this node refused."), []string{"reason"}),
		sent:     prometheus.NewCounterVec(counter("shaper_requests_sent_total", "Attempts at the partner, retries and proxied calls included."), []string{"outcome"}),
		letters:  prometheus.NewCounterVec(counter("shaper_dead_letters_total", "Dead letters that this node made."), []string{"reason"}),
		sentBy:   map[observe.Outcome]prometheus.Counter{},
		waited:   histogram("shaper_queue_wait_seconds", "Time from a job's acceptance to a send.", waitBuckets),
		took:     histogram("shaper_request_duration_seconds", "Time from a send to the partner's reply.", replyBuckets),
		late:     histogram("shaper_pacing_error_seconds", "How long after its slot a request was written.", pacingBuckets),
	}
	for _, reason := range refusals {
		t.refused.WithLabelValues(reason)
	}
	for _, reason := range dlq.Reasons {
		t.letters.WithLabelValues(string(reason))
	}
	for _, outcome := range outcomes {
		t.sentBy[outcome] = t.sent.WithLabelValues(string(outcome))
	}
	return t
}

func (t *traffic) Accepted(jobs int) { t.accepted.Add(float64(jobs)) }

func (t *traffic) Refused(reason string, jobs int) {
	t.refused.WithLabelValues(reason).Add(float64(jobs))
}

func (t *traffic) DeadLettered(reason queue.Reason, jobs int) {
	t.letters.WithLabelValues(string(reason)).Add(float64(jobs))
}

func (t *traffic) Attempted(attempt observe.Attempt) {
	t.sentBy[attempt.Outcome].Inc()
	if attempt.Outcome != observe.Unreachable {
		t.waited.Observe(attempt.Waited.Seconds())
		t.took.Observe(attempt.Took.Seconds())
		t.late.Observe(attempt.Late.Seconds())
	}
}

func (t *traffic) collect(to chan<- prometheus.Metric) {
	for _, c := range []prometheus.Collector{t.accepted, t.refused, t.sent, t.letters, t.waited, t.took, t.late} {
		c.Collect(to)
	}
}
