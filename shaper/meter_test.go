package shaper_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
)

// sender returns the meter of the node that has sent, as another node has it.
func (n *node) sender() shaper.Meter {
	meters := n.status().Meters
	at := slices.IndexFunc(meters, func(m shaper.Meter) bool { return m.Sent > 0 })
	if at < 0 {
		n.t.Fatalf("no meter has counted a request: %+v", meters)
	}
	return meters[at]
}

func TestAnotherNodesMeterGivesAnEvenRateHoweverRepliesCome(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		config := configOf("crm", "20/s")
		w.drainer("a", config)
		door := w.door("b", config)
		batch := make([]queue.Job, 400)
		for i := range batch {
			batch[i].Path = fmt.Sprintf("/?delay=%dms", 50*(60-i%60)) // sixty replies come at once
		}
		door.submit(batch...)
		time.Sleep(5 * time.Second)
		before := door.sender()
		for range 10 {
			time.Sleep(1130 * time.Millisecond)
			after := door.sender()
			rate := 1000 * float64(after.Sent-before.Sent) / (after.LastSentMillis - before.LastSentMillis)
			if !(math.Abs(rate-19.9) < 0.05) || after.AgeMillis < 1 || after.AgeMillis > 1000 {
				t.Errorf("%.2f a second from %+v to %+v", rate, before, after)
			}
			before = after
		}
	})
}

func TestAMeterDatesTheEndOfASilence(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		n := w.drainer("a", configOf("crm", "10/s"))
		n.submit(make([]queue.Job, 3)...)
		time.Sleep(time.Minute)
		idle := n.sender()
		n.submit(make([]queue.Job, 5)...)
		time.Sleep(time.Minute)
		m := n.sender()
		expect(t, "counts", fmt.Sprint(m.SentBeforeRun, m.Sent, m.Accepted, m.AgeMillis), "3 8 8 0")
		expect(t, "the run began with the jobs", math.Round((m.RunStartMillis-idle.ClockMillis)/100), 0)
		expect(t, "and took four intervals", math.Round(m.LastSentMillis-m.RunStartMillis), 402)
	})
}
