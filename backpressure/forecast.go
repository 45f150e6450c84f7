package backpressure

import (
	"math"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// View is what a node knows about a route at one moment.
type View struct {
	Now time.Time
	// Depth is the store's, so it is exact where the report is a moment old.
	Depth int
	// Report is nil when the route has no owner, or none that is known.
	Report *route.Report
	// Recent is what this node admitted last: the Recent of its previous forecast. Jobs that the
	// report has not seen are taken to be these, and beyond them to be plain jobs.
	Recent Backlog
}

// Forecast estimates waits from one View. It is for one goroutine.
type Forecast struct {
	model  *Model
	report *route.Report
	now    time.Time
	depth  float64
	// peak is the depth that the jobs being added will bring the queue to, where that is known.
	peak float64
	// seen are the waiting jobs that the report knows, and unseen those that came after it.
	seen, unseen Backlog
	// strangers are due jobs about which nothing is known.
	strangers float64
	// hold is how long nothing at all can leave.
	hold   time.Duration
	gauges []gauge
	// run counts the jobs just added with the same delay, which will fall due together.
	delay time.Duration
	run   float64
}

var noReport route.Report

// Forecast starts a forecast.
func (m *Model) Forecast(view *View) Forecast {
	f := Forecast{model: m, report: view.Report, now: view.Now, depth: float64(view.Depth), unseen: view.Recent}
	if f.report == nil {
		f.report = &noReport
	}
	waiting := max(0, f.depth-float64(f.report.InFlight))
	f.seen = reported(f.report)
	f.seen.shrink(waiting)
	f.unseen.shrink(waiting - f.seen.jobs())
	f.strangers = max(0, waiting-f.seen.jobs()-f.unseen.jobs())
	f.hold = f.report.ThrottledFor
	if f.report.BreakerOpen {
		f.hold = max(f.hold, f.report.NextProbe)
	}
	f.gauges = make([]gauge, len(m.caps))
	for i := range m.caps {
		if c := &m.caps[i]; c.Rule.Rate.Count > 0 {
			var seen *route.CapReport
			if !c.PerKey && len(f.report.Caps) == len(m.caps) {
				seen = &f.report.Caps[i]
			}
			rule := f.inForce(i, c.Rule)
			f.gauges[i] = newGauge(rule, f.now, seen)
			if seen != nil && seen.Room >= 1 && !rule.Paced() && rule.Algorithm != limit.TokenBucket {
				// The jobs that have left since the report took room in the window.
				if gone := min(seen.Waiting-f.seen.load[i], seen.Room); gone > 0 {
					f.gauges[i].limiter.Take(0, math.Round(gone))
				}
			}
		}
	}
	return f
}

// inForce returns a cap's rule as the owner keeps it now.
func (f *Forecast) inForce(i int, rule limit.Rule) limit.Rule {
	config, pace := f.model.config, f.report.Pace
	cruising := config.Adaptive.CruiseRate.Count > 0 && f.report.HeldBy != route.HoldAdaptive
	if i == 0 && pace > 0 && !cruising && math.Abs(pace/rule.Rate.PerSecond()-1) > 0.02+rule.Headroom {
		// Adaptive has slowed the route, or the owner's config is not this node's.
		rule.Algorithm, rule.Rate = limit.LeakyBucket, limit.Rate{Count: pace, Period: time.Second}
	}
	if config.CountFrom == route.FromReply && rule.Algorithm != limit.FixedWindow {
		rule.Rate.Period += f.report.ReplyTime
	}
	return rule
}

// Expect says how deep the queue is with the jobs that are about to be added. Under cruise_rate
// the later ones speed the earlier ones up.
func (f *Forecast) Expect(depth int) { f.peak = float64(depth) }

// Recent returns the jobs that the report has not seen, for the next View.
func (f *Forecast) Recent() Backlog { return f.unseen }

// Add returns the place in line and the wait of a job that was just admitted, and counts it as
// waiting. keyDepth is the depth of its key, itself included.
func (f *Forecast) Add(job *queue.Job, keyDepth int) (position int, wait time.Duration) {
	ahead, own := f.ahead(job, keyDepth)
	wait = f.wait(job, ahead, own)
	switch {
	case job.Key == "":
		f.unseen.keyless++
	case keyDepth == 1:
		f.unseen.keys++
	}
	f.depth++
	if job.Delay > 0 {
		if job.Delay != f.delay {
			f.delay, f.run = job.Delay, 0
		}
		together := f.wait(job, f.run, min(f.run, float64(max(0, keyDepth-1))))
		wait = max(wait, min(job.Delay, MaxWait)+together-f.wait(job, 0, 0))
		ahead += f.run
		f.run++
		f.unseen.later++
	} else {
		f.unseen.due[rank(job.Priority)]++
		for i := range f.model.caps {
			f.unseen.load[i] += f.takes(i, job)
		}
	}
	return int(math.Round(ahead)) + 1, wait
}

// Wait returns how long a job of normal priority and no key would wait if it came now.
func (f *Forecast) Wait() time.Duration {
	var plain queue.Job
	ahead, own := f.ahead(&plain, 0)
	return f.wait(&plain, ahead, own)
}

// ahead returns how many jobs will leave before this one, and how many of them have its key.
func (f *Forecast) ahead(job *queue.Job, keyDepth int) (all, own float64) {
	due := func(rank int) float64 { return f.seen.due[rank] + f.unseen.due[rank] }
	counts := [3]float64{due(0), due(1) + f.strangers, due(2) + float64(f.report.Calls)}
	for _, count := range counts[rank(job.Priority)+1:] {
		all += count
	}
	peers := counts[rank(job.Priority)]
	own = float64(keyDepth - 1)
	if job.Key == "" {
		own = f.keyless()
	}
	own = min(max(own, 0), peers)
	return all + own + min(peers-own, f.turns(job.Key, own)), own
}

// keyless estimates the jobs with no key, which the store does not count.
func (f *Forecast) keyless() float64 {
	jobs, keys := f.seen.jobs(), float64(f.report.Keys)
	for i := range f.report.Busiest {
		k := &f.report.Busiest[i]
		if k.Key == "" {
			jobs, keys = float64(k.Depth), 1
			break
		}
		jobs, keys = jobs-float64(k.Depth), keys-1
	}
	return max(0, jobs)/max(keys, 1) + f.unseen.keyless + f.strangers
}

// turns returns how many jobs of other keys leave while a key has its next own+1 turns.
func (f *Forecast) turns(key string, own float64) (others float64) {
	jobs, keys := f.seen.jobs()+f.unseen.jobs()+f.strangers-own, float64(f.report.Keys)+f.unseen.keys
	if own > 0 && key != "" {
		keys--
	}
	for i := range f.report.Busiest {
		if k := &f.report.Busiest[i]; k.Key != key {
			others += min(float64(k.Depth), own+1)
			jobs, keys = jobs-float64(k.Depth), keys-1
		}
	}
	return others + min(max(jobs, 0), max(keys, 1)*(own+1))
}

// takes returns what a job takes from a cap.
func (f *Forecast) takes(i int, job *queue.Job) float64 {
	switch c := &f.model.caps[i]; {
	case !c.Applies(job):
		return 0
	case c.Rule.Weighted:
		return f.model.config.CostOf(job)
	}
	return 1
}

// mean returns what the average due job takes from a cap. Strangers are taken to take so much.
func (f *Forecast) mean(i int, stranger float64) float64 {
	if c := &f.model.caps[i]; c.Match == nil && !c.Rule.Weighted {
		return 1
	}
	known := f.seen.dueJobs() + f.unseen.dueJobs()
	if known < 1 {
		return stranger
	}
	return (f.seen.load[i] + f.unseen.load[i]) / known
}

// wait is the longest that any limit makes a job wait, behind so many jobs and so many of its key.
func (f *Forecast) wait(job *queue.Job, ahead, own float64) time.Duration {
	ahead = f.overtake(job, ahead)
	key := f.key(job.Key)
	wait := max(f.paced(ahead), f.flight(own, key))
	for i := range f.model.caps {
		c, cost := &f.model.caps[i], f.takes(i, job)
		switch {
		case cost == 0:
		case c.PerKey:
			wait = max(wait, f.keyWait(i, job.Key, key, own*f.mean(i, cost), cost))
		default:
			wait = max(wait, f.gauges[i].wait(f.hold, ahead*f.mean(i, cost), cost))
		}
	}
	return wait
}

// overtake discounts the jobs ahead that a slower limit holds back, where it does not hold this job.
func (f *Forecast) overtake(job *queue.Job, ahead float64) float64 {
	for i := range f.model.caps {
		if c := &f.model.caps[i]; c.Match != nil && !c.PerKey && !c.Rule.Weighted && !c.Applies(job) {
			if spare := 1 - c.Rule.Rate.PerSecond()/f.model.Rate(); spare > 0 {
				ahead = min(ahead, ahead*max(0, 1-f.mean(i, 0))/spare)
			}
		}
	}
	return ahead
}

// paced is the wait behind so many jobs that is not a cap's: for cruise_rate and max_in_flight.
func (f *Forecast) paced(ahead float64) (wait time.Duration) {
	config := f.model.config
	if config.Adaptive.CruiseRate.Count > 0 {
		wait = f.model.cruise(max(f.depth, f.peak), ahead)
	}
	if config.MaxInFlight > 0 {
		rounds := math.Floor((ahead + float64(f.report.InFlight)) / float64(config.MaxInFlight))
		wait = max(wait, duration(rounds*f.report.ReplyTime.Seconds()))
	}
	return f.hold + wait
}

// key returns the owner's account of a key, which is empty unless it is among the busiest.
func (f *Forecast) key(name string) route.KeyReport {
	for i := range f.report.Busiest {
		if f.report.Busiest[i].Key == name {
			return f.report.Busiest[i]
		}
	}
	return route.KeyReport{}
}

// flight is the wait for the replies to a key's earlier jobs, and for the end of its own hold.
func (f *Forecast) flight(own float64, key route.KeyReport) time.Duration {
	start, width := max(f.hold, key.Wait), f.model.config.MaxInFlightPerKey
	if f.model.config.Ordered {
		width = 1
	}
	if width == 0 {
		return start
	}
	return start + duration(math.Floor(own/float64(width))*f.report.ReplyTime.Seconds())
}

func (f *Forecast) keyWait(i int, name string, key route.KeyReport, ahead, cost float64) time.Duration {
	c, g := &f.model.caps[i], f.gauges[i]
	rule, limited := c.RuleFor(name)
	switch {
	case !limited:
		return 0
	case key.HeldBy == route.Hold(c.Name) && key.Wait > 0:
		g = newGauge(f.inForce(i, rule), f.now, &route.CapReport{Wait: key.Wait})
	case rule.Rate != c.Rule.Rate:
		g = newGauge(f.inForce(i, rule), f.now, nil)
	}
	return g.wait(max(f.hold, key.Wait), ahead, cost)
}
