package cli

import "testing"

func TestTheHeapGrowsByAFixedAmountUntilItIsLarge(t *testing.T) {
	for live, want := range map[uint64]int{0: 600, 12 << 20: 200, 48 << 20: 50, 1 << 30: 35} {
		if got := growthPercent(live); got != want {
			t.Errorf("with %d bytes live the heap may grow by %d%%, want %d%%", live, got, want)
		}
	}
}
