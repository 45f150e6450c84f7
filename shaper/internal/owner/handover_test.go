package owner

import (
	"slices"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/board"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func TestACleanStopHandsOverAtOnceAndRepeatsNothing(t *testing.T) {
	inRig(t, "100/s", nil, func(t *testing.T, r *rig) {
		r.add(1000, "?delay=2s")
		for n := r.start(); r.depth() > 0; {
			standby := r.start()
			time.Sleep(1505 * ms)
			n.stop()
			n = standby
		}
		arrivals := r.partner.Arrivals("")
		equal(t, "arrivals", len(arrivals), 1000)
		equal(t, "fullest second", arrivals.Worst(time.Second), 100)
		between(t, "longest gap", slices.Max(arrivals.Gaps()), 10*ms, 20*ms)
	})
}

func TestAStopGivesUpOnAHangingRequestWithoutSpendingAnAttempt(t *testing.T) {
	inRig(t, "10/s", func(c *route.Config) { c.Retry.MaxAttempts = 1 }, func(t *testing.T, r *rig) {
		r.add(1, "?delay=20s&times=1")
		n := r.start()
		time.Sleep(time.Second)
		began := time.Now()
		n.stop()
		<-n.done
		between(t, "time to stop", time.Since(began), 10*time.Second, 11*time.Second)
		r.start()
		time.Sleep(time.Minute)
		equal(t, "state", r.lookup("j1").State, queue.Delivered)
	})
}

func TestACrashRepeatsOnlyWhatWasInFlightOrJustFinished(t *testing.T) {
	inRig(t, "100/s", nil, func(t *testing.T, r *rig) {
		r.add(1, "?delay=30s&times=1")
		r.add(499, "")
		n := r.start()
		time.Sleep(2 * time.Second)
		n.kill()
		r.start()
		time.Sleep(time.Minute)
		equal(t, "depth", r.depth(), 0)
		equal(t, "the hanging job", len(r.partner.Arrivals("/j1?")), 2)
		between(t, "arrivals", r.partner.Count(), 501, 503)
		equal(t, "fullest second", r.partner.Arrivals("").Worst(time.Second), 100)
	})
}

func TestAttemptsAndBackoffOutliveTheOwner(t *testing.T) {
	inRig(t, "10/s", func(c *route.Config) { c.Retry.MaxAttempts, c.Retry.MinBackoff = 3, 20*time.Second }, func(t *testing.T, r *rig) {
		r.add(1, "?status=500")
		for range 30 {
			n := r.start()
			time.Sleep(5 * time.Second)
			n.kill()
		}
		equal(t, "arrivals", r.partner.Count(), 3)
		equal(t, "fullest 20 s", r.partner.Arrivals("").Worst(20*time.Second), 1)
		equal(t, "state", r.lookup("j1").State, queue.DeadLettered)
	})
}

func TestAtMostOnceNeverRepeats(t *testing.T) {
	inRig(t, "50/s", func(c *route.Config) { c.Delivery, c.Timeout = route.AtMostOnce, time.Second }, func(t *testing.T, r *rig) {
		r.add(1, "?delay=2s")
		r.add(1, "?status=500")
		r.add(298, "?delay=100ms")
		for turn := 0; r.depth() > 0; turn++ {
			n := r.start()
			if time.Sleep(1310 * ms); turn%2 == 0 {
				n.kill()
			}
			n.stop()
			<-n.done
		}
		for uri, count := range r.partner.Arrivals("").ByURI() {
			equal(t, "arrivals of "+uri, count, 1)
		}
		for _, letter := range r.letters() {
			equal(t, "reason", letter.Reason, queue.Unknown)
		}
		between(t, "letters", len(r.letters()), 3, 30)
		between(t, "arrivals", r.partner.Count(), 290, 300)
	})
}

func TestAnEarlierOwnersRetryCannotHideASendFromAtMostOnce(t *testing.T) {
	inRig(t, "50/s", func(c *route.Config) { c.Delivery = route.AtMostOnce }, func(t *testing.T, r *rig) {
		r.partner.Mode(partner.Reply{Status: 429, Delay: 50 * ms}, 10*ms)
		r.add(1, "?delay=30s")
		first := r.start()
		time.Sleep(20 * ms)
		first.link.mute.Store(true)
		time.Sleep(100 * ms)
		first.stop()
		second := r.start()
		<-first.done
		time.Sleep(3 * time.Second)
		equal(t, "arrivals before the crash", r.partner.Count(), 2)
		second.kill()
		r.start()
		time.Sleep(time.Minute)
		equal(t, "arrivals", r.partner.Count(), 2)
		equal(t, "state", r.lookup("j1").State, queue.DeadLettered)
	})
}

func TestAStepBackOfTheStoresClockDoesNotHoldAnInheritedJob(t *testing.T) {
	inRig(t, "10/s", nil, func(t *testing.T, r *rig) {
		r.add(1, "?delay=5s&times=1")
		first, second := r.start(), r.start()
		second.link.behind.Store(true)
		time.Sleep(time.Second)
		first.stop()
		time.Sleep(time.Second)
		first.kill()
		time.Sleep(time.Minute)
		equal(t, "state", r.lookup("j1").State, queue.Delivered)
	})
}

func TestNoStoreNoSendsAndNoRepeatsWhenItReturns(t *testing.T) {
	inRig(t, "100/s", nil, func(t *testing.T, r *rig) {
		r.add(500, "?delay=1s")
		n := r.start()
		time.Sleep(2 * time.Second)
		n.link.cut.Store(true)
		time.Sleep(time.Minute)
		between(t, "arrivals while the store was away", r.partner.Count(), 199, 240)
		n.link.cut.Store(false)
		time.Sleep(10 * time.Second)
		equal(t, "arrivals", r.partner.Count(), 500)
		equal(t, "depth", r.depth(), 0)
	})
}

func TestAQuotaOutlivesALostCheckpoint(t *testing.T) {
	quota := func(c *route.Config) {
		c.Limits = []route.Limit{{Rate: limit.Rate{Count: 300, Period: time.Hour}, Algorithm: limit.SlidingWindowLog}}
	}
	inRig(t, "100/s", quota, func(t *testing.T, r *rig) {
		r.add(1000, "")
		n := r.start()
		time.Sleep(2 * time.Second)
		n.link.cut.Store(true)
		n.link.amnesia.Store(true)
		time.Sleep(10 * time.Second)
		n.link.cut.Store(false)
		time.Sleep(time.Minute)
		between(t, "arrivals", r.partner.Count(), 298, 300)
	})
}

func TestAnOwnerThatLearnsLateOfItsLostLeaseKeepsToWhatItsSuccessorUsed(t *testing.T) {
	quota := func(c *route.Config) {
		c.Limits = []route.Limit{{Rate: limit.Rate{Count: 10, Period: time.Hour}, Algorithm: limit.SlidingWindowLog}}
	}
	inRig(t, "100/s", quota, func(t *testing.T, r *rig) {
		first, second := r.start(), r.start()
		notice := first.loseLease()
		r.add(20, "")
		time.Sleep(time.Second)
		second.stop()
		time.Sleep(time.Second)
		notice()
		time.Sleep(time.Minute)
		equal(t, "the first is the owner again", first.Report() != nil, true)
		equal(t, "arrivals", r.partner.Count(), 10)
	})
}

func TestAnOwnerWithALostLeaseNeitherCancelsNorReports(t *testing.T) {
	inRig(t, "10/s", nil, func(t *testing.T, r *rig) {
		r.add(1, "")
		r.post(board.Pause(true))
		first, _ := r.start(), r.start()
		first.loseLease()
		time.Sleep(time.Second)
		equal(t, "it reports", first.Report() != nil, false)
		// The first sees the order before the second does.
		r.check(r.store.Post(t.Context(), []queue.Note{board.Cancel(r.lookup("j1").Position, true)}, false))
		first.Poke()
		r.post(board.Pause(false))
		time.Sleep(time.Minute)
		equal(t, "state", r.lookup("j1").State, queue.Cancelled)
		equal(t, "arrivals", r.partner.Count(), 0)
	})
}

func TestReconfigureNeitherBurstsNorRepeatsNorWaitsOutTheOldInterval(t *testing.T) {
	inRig(t, "1/h", nil, func(t *testing.T, r *rig) {
		r.add(100, "?delay=700ms")
		n := r.start()
		for _, step := range []struct {
			rate string
			sent int
		}{{"10/s", 20}, {"2/s", 3}, {"10/s", 20}} {
			time.Sleep(300 * ms)
			config := r.config
			config.Rate = must(limit.ParseRate(step.rate))
			n.Reconfigure(&config, n.link)
			before := r.partner.Count()
			time.Sleep(1950 * ms)
			between(t, "sent at "+step.rate, r.partner.Count()-before, step.sent-1, step.sent+1)
		}
		time.Sleep(time.Minute)
		equal(t, "arrivals", r.partner.Count(), 100)
		equal(t, "fullest 100 ms", r.partner.Arrivals("").Worst(100*ms), 1)
	})
}
