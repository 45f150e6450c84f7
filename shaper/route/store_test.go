package route

import (
	"testing"

	"github.com/egressshaper/egress-shaper/queue"
)

func TestBoundsAreTheFirstDepthsAtOrAboveTheirPercentages(t *testing.T) {
	c := valid()
	for c.MaxQueueDepth = 1; c.MaxQueueDepth <= 1000; c.MaxQueueDepth++ {
		for tenths := 10; tenths <= 1000; tenths += 3 {
			c.Backpressure.ThresholdPercent, c.Backpressure.ResumePercent = float64(tenths)/10, float64(tenths)/10
			want := (tenths*c.MaxQueueDepth + 999) / 1000
			if got := c.Bounds(); got.On != want || got.Off != want {
				t.Fatalf("%v%% of %d gave %+v, want %d", c.Backpressure.ThresholdPercent, c.MaxQueueDepth, got, want)
			}
		}
	}
}

func TestBounds(t *testing.T) {
	c := valid()
	c.MaxQueueDepth, c.Backpressure.Signal = 10, Signal503
	if got, want := c.Bounds(), (queue.Bounds{Max: 10, PerKey: 5, On: 9, Off: 7, Shed: true}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	c.Backpressure.Enabled, c.MaxQueueDepthPerKey = false, new(0)
	if got := c.Bounds(); got != (queue.Bounds{Max: 10}) {
		t.Errorf("with no backpressure and no bound per key: %+v", got)
	}
	if got := c.LetterBounds(); got != (queue.LetterBounds{MaxEntries: 1_000_000, MaxBytes: 256_000_000}) {
		t.Errorf("letters: %+v", got)
	}
	if c.DeadLetterQueue.Enabled = false; c.LetterBounds() != (queue.LetterBounds{}) {
		t.Errorf("a disabled dead-letter queue has room: %+v", c.LetterBounds())
	}
}
