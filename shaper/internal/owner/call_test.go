package owner

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/send"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func (n *node) get(ctx context.Context, path string, maxWait time.Duration) (int, string, error) {
	job := &queue.Job{Method: "GET", Path: path, Priority: queue.High}
	result, err := n.Call(ctx, send.Message{Job: job, Call: true}, maxWait)
	if err != nil {
		return 0, "", err
	}
	defer result.Stream.Close()
	body, err := io.ReadAll(result.Stream)
	return result.Status, string(body), err
}

func TestCallsShareTheCapAndGoFirst(t *testing.T) {
	inRig(t, "10/s", nil, func(t *testing.T, r *rig) {
		r.add(100, "")
		n := r.start()
		began := time.Now()
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				status, body, err := n.get(t.Context(), "/call?status=418&reply=tea", time.Minute)
				if status != 418 || body != "tea" || err != nil {
					t.Errorf("got %d %q, %v", status, body, err)
				}
			})
		}
		callers.Wait()
		between(t, "time for the calls", time.Since(began), 1900*ms, 2100*ms)
		equal(t, "fullest 100 ms", r.partner.Arrivals("").Worst(100*ms), 1)
	})
}

func TestACallThatCannotBeServedIsRefusedAtOnceAndOneThatLeavesUsesNoSlot(t *testing.T) {
	inRig(t, "1/10s", func(c *route.Config) { c.MaxWaiting = 1 }, func(t *testing.T, r *rig) {
		n, began := r.start(), time.Now()
		_, _, err := n.get(t.Context(), "/first", 0)
		r.check(err)
		_, _, err = n.get(t.Context(), "/impatient", 5*time.Second)
		if wait, ok := errors.AsType[*WaitError](err); !ok || wait.Wait.Round(time.Second) != 10*time.Second || time.Since(began) > 10*ms {
			t.Errorf("after %s, got %v", time.Since(began), err)
		}

		leaving, leave := context.WithTimeout(t.Context(), 9990*ms)
		defer leave()
		time.AfterFunc(time.Second, func() {
			_, _, err := n.get(t.Context(), "/crowded", time.Minute)
			equal(t, "a call too many", err, ErrTooManyWaiting)
		})
		_, _, err = n.get(leaving, "/leaving", time.Minute)
		equal(t, "the call that left", err, context.DeadlineExceeded)
		_, _, err = n.get(t.Context(), "/last", time.Minute)
		r.check(err)
		between(t, "the last call", time.Since(began), 10*time.Second, 10100*ms)
		equal(t, "arrivals", r.partner.Count(), 2)
	})
}

func TestACallBehindAHangingRequestEndsWithItsWait(t *testing.T) {
	inRig(t, "10/s", func(c *route.Config) { c.MaxInFlight = 1 }, func(t *testing.T, r *rig) {
		r.add(1, "?delay=1m")
		n := r.start()
		time.Sleep(time.Second)
		began := time.Now()
		_, _, err := n.get(t.Context(), "/call", 3*time.Second)
		_, late := errors.AsType[*WaitError](err)
		equal(t, "refused as late", late, true)
		equal(t, "wait", time.Since(began), 3*time.Second)
	})
}

func TestAThrottledCallIsTriedAgainWithinItsWait(t *testing.T) {
	inRig(t, "10/s", nil, func(t *testing.T, r *rig) {
		n := r.start()
		status, _, err := n.get(t.Context(), "/a?status=429&header=Retry-After:2&times=2", 10*time.Second)
		r.check(err)
		equal(t, "with time to spare", status, 200)
		status, _, err = n.get(t.Context(), "/b?status=429&header=Retry-After:60", 10*time.Second)
		r.check(err)
		equal(t, "without", status, 429)
		equal(t, "arrivals", r.partner.Count(), 4)
	})
}

func TestAStopSendsWaitingCallsAwayAndFinishesThoseInFlight(t *testing.T) {
	inRig(t, "1/10s", nil, func(t *testing.T, r *rig) {
		n := r.start()
		var callers sync.WaitGroup
		for _, want := range []error{nil, ErrNotOwner} {
			callers.Go(func() {
				_, _, err := n.get(t.Context(), "/slow?delay=3s", time.Minute)
				equal(t, "error", err, want)
			})
			synctest.Wait()
		}
		time.Sleep(time.Second)
		n.stop()
		callers.Wait()
	})
}

func TestACallToAPartnerThatIsDownFailsAtOnce(t *testing.T) {
	inRig(t, "10/s", nil, func(t *testing.T, r *rig) {
		r.partner.Close()
		_, _, err := r.start().get(t.Context(), "/", time.Minute)
		if failure, ok := errors.AsType[*PartnerError](err); !ok || failure.Sent {
			t.Errorf("got %v", err)
		}
	})
}
