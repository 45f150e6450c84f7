package redis

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// Every holder decides at once, on the same stale loads, which is the worst that can happen.
func TestHeirsConvergeOnEvenLoads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		loads := map[string]int{}
		for i, load := range rapid.SliceOfN(rapid.IntRange(0, 40), 2, 6).Draw(t, "loads") {
			loads[strconv.Itoa(i)] = load
		}
		for round, moved := 0, true; moved; round++ {
			if round > 10 {
				t.Fatalf("routes still move, at %v", loads)
			}
			seen := maps.Clone(loads)
			moved = false
			for node, load := range seen {
				others := maps.Clone(seen)
				delete(others, node)
				for _, heir := range heirs(load, slices.Repeat([]map[string]int{others}, load)) {
					if heir != "" {
						loads[node]--
						loads[heir]++
						moved = true
					}
				}
			}
		}
		if all := slices.Sorted(maps.Values(loads)); all[len(all)-1]-all[0] > 1 {
			t.Fatalf("settled at %v", all)
		}
	})
}

func TestARouteGoesOnlyToANodeThatWaitsForIt(t *testing.T) {
	got := heirs(9, []map[string]int{nil, {"b": 0}, {"busy": 8}, {"c": 0}})
	if want := []string{"", "b", "", "c"}; !slices.Equal(got, want) {
		t.Errorf("the heirs are %q, want %q", got, want)
	}
}
