package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressshaper/egress-shaper/internal/batch"
)

var halfway = batch.Progress{Total: 200, Tally: batch.Tally{Sent: 99, Failed: 1}, Rate: 10, Left: 10 * time.Second}

func TestABatchOnATerminalDrawsABar(t *testing.T) {
	var out strings.Builder
	d := newBatchDisplay(&out)
	d.columns = func() int { return 80 }
	d.Show(halfway)
	d.Note("\x1b[2J")
	const bar = "[##########----------] 100/200 (50%), 1 failed, 10.0/s, 10s left"
	if want := "\r" + bar + "\r" + strings.Repeat(" ", len(bar)) + "\r" + `\x1b[2J` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestABatchOffATerminalPrintsFewLinesButTellsAHoldAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		d := newBatchDisplay(&out)
		for range 65 {
			time.Sleep(time.Second)
			d.Show(halfway)
		}
		held := halfway
		held.Hold, held.Detail = "throttled", "for 5s"
		d.Show(held)
		const line = "100/200 (50%), 1 failed, 10.0/s, 10s left"
		if want := strings.Repeat(line+"\n", 6) + line + "; throttled: for 5s\n"; out.String() != want {
			t.Errorf("got %q, want %q", &out, want)
		}
	})
}
