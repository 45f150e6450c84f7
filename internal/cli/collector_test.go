package cli

import "testing"

func TestTheHeapGrowsByAFixedAmountUnlessItIsCostlyToScan(t *testing.T) {
	for _, c := range []struct {
		liveMB, scannedMB uint64
		percent           int
	}{{0, 0, 300}, {12, 12, 100}, {120, 2, 10}, {1000, 1000, 50}, {4000, 0, 1}} {
		if got := growthPercent(c.liveMB<<20, c.scannedMB<<20); got != c.percent {
			t.Errorf("%+v: the heap may grow by %d%%", c, got)
		}
	}
}
