package schedule

import (
	"fmt"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

var failed = Reply{Outcome: observe.Failed}

func TestAnOutageHoldsTheBacklog(t *testing.T) {
	for _, keys := range []int{1, 3, 500} {
		for _, jobs := range []int{12, 500} {
			t.Run(fmt.Sprint(jobs, " jobs of ", keys, " keys"), func(t *testing.T) {
				r := newRig(t, "100/s", nil)
				r.partner = func(sent) (Reply, time.Duration) { return failed, 20 * ms }
				for n := range jobs {
					r.add(1, queue.Job{Key: fmt.Sprint(n % keys)})
				}
				r.run(time.Hour)
				between(t, "depth", r.Depth(), jobs, jobs)
				between(t, "requests", len(r.log), 700, 20+min(keys, 3)*720)
				if report := r.Report(r.now); !report.BreakerOpen || report.HeldBy != route.HoldBreaker {
					t.Errorf("report = %+v", report)
				}
				r.partner = func(sent) (Reply, time.Duration) { return delivered, 20 * ms }
				r.run(16 * time.Second)
				between(t, "delivered", r.count(queue.Delivered), jobs, jobs)
			})
		}
	}
}

func TestPoisonJobsDoNotSlowTheRest(t *testing.T) {
	r := newRig(t, "100/s", nil)
	r.partner = func(s sent) (Reply, time.Duration) {
		return map[string]Reply{"/bad": failed, "": delivered}[s.job.Path], ms
	}
	r.add(5, queue.Job{Path: "/bad"})
	r.add(1000, queue.Job{})
	r.run(10300 * ms)
	between(t, "delivered", r.count(queue.Delivered), 1000, 1000)
	r.run(20 * time.Minute)
	between(t, "dead letters", r.count(queue.DeadLettered), 5, 5)
	between(t, "requests", len(r.log), 1050, 1050)
}

func TestAProbeIsAnUntriedJob(t *testing.T) {
	r := newRig(t, "100/s", nil)
	r.partner = func(s sent) (Reply, time.Duration) {
		return map[string]Reply{"/bad": failed, "": delivered}[s.job.Path], ms
	}
	r.add(10, queue.Job{Path: "/bad"})
	r.add(100, queue.Job{})
	r.run(7 * time.Second)
	between(t, "delivered", r.count(queue.Delivered), 100, 100)
	r.run(20 * time.Minute)
	between(t, "dead letters", r.count(queue.DeadLettered), 10, 10)
}

func TestAThrottledJobKeepsItsPlaceAndItsAttempts(t *testing.T) {
	r := newRig(t, "10/s", func(c *route.Config) { c.Retry.MaxAttempts = 1 })
	r.partner = func(s sent) (Reply, time.Duration) {
		if s.at < time.Minute {
			return Reply{Outcome: observe.Throttled, Pause: 30 * time.Second}, ms
		}
		return delivered, ms
	}
	r.add(3, queue.Job{})
	r.run(10 * time.Second)
	r.crash()
	r.run(time.Minute)
	var order string
	for _, s := range r.log {
		order += s.job.ID[:1]
	}
	if order != "11123" {
		t.Errorf("order = %s, want 11123", order)
	}
	between(t, "the pause, through a crash", r.log[1].at, 30*time.Second, 30100*ms)
}

func TestAReplyThatSaysNothingRemainsPausesBeforeAny429(t *testing.T) {
	r := newRig(t, "10/s", nil)
	r.partner = func(sent) (Reply, time.Duration) { return Reply{Outcome: observe.Delivered, Pause: time.Minute}, ms }
	r.add(3, queue.Job{})
	r.run(90 * time.Second)
	between(t, "delivered", r.count(queue.Delivered), 2, 2)
}

func TestNothingIsHeldForEver(t *testing.T) {
	for name, reply := range map[string]Reply{"throttled": {Outcome: observe.Throttled}, "probed": failed} {
		r := newRig(t, "10/s", func(c *route.Config) { c.Retry.MaxHold, c.CircuitBreaker.Failures = time.Hour, 1 })
		r.partner = func(sent) (Reply, time.Duration) { return reply, ms }
		job := r.add(1, queue.Job{})
		r.run(59 * time.Minute)
		between(t, name+": depth", r.Depth(), 1, 1)
		if r.run(10 * time.Minute); r.fates[job].Reason != queue.Exhausted {
			t.Errorf("%s: fate = %+v", name, r.fates[job])
		}
	}
}

func TestAtMostOnceRepeatsOnlyWhatWasPlainlyRefused(t *testing.T) {
	r := newRig(t, "10/s", func(c *route.Config) { c.Delivery, c.Retry.MaxAttempts = route.AtMostOnce, 2 })
	r.partner = func(s sent) (Reply, time.Duration) {
		return Reply{Outcome: observe.Failed, Unclear: s.job.Path == "/timeout"}, ms
	}
	unclear, refused := r.add(1, queue.Job{Path: "/timeout"}), r.add(1, queue.Job{Path: "/401"})
	r.run(time.Minute)
	if r.fates[unclear].Reason != queue.Unknown || r.fates[refused].Reason != queue.Exhausted || len(r.log) != 3 {
		t.Errorf("fates = %+v after %d requests", r.fates, len(r.log))
	}
}
