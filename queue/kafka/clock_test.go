package kafka

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestClockFollowsTheBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c clock
		broker := time.UnixMilli(1_000_000)
		pass := func(d time.Duration) { time.Sleep(d); broker = broker.Add(d) }
		write := func() {
			sent := time.Now()
			pass(time.Millisecond)
			stored := broker
			pass(2 * time.Millisecond)
			c.observe(stored, sent, time.Now())
		}
		behindBy := func(when string, want time.Duration) {
			if got := broker.Sub(c.now()); got != want {
				t.Errorf("%s the clock is %v behind, not %v", when, got, want)
			}
		}
		write()
		pass(time.Minute)
		behindBy("after a write", 2*time.Millisecond)
		c.observe(broker.Add(-time.Hour), time.Time{}, time.Now())
		behindBy("after an old frame", 2*time.Millisecond)
		broker = broker.Add(time.Hour)
		c.observe(broker, time.Time{}, time.Now())
		behindBy("after a step forward", 0)
		broker = broker.Add(-2 * time.Hour)
		write()
		behindBy("after a step back", 2*time.Millisecond)
	})
}
