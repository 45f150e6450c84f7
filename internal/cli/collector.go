package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// Between two collections the heap may grow by leastGrowth, or by half of what the collector has to
// scan if that is more.
// Go's default, to double, would collect a small heap hundreds of times a second under load, which
// disturbs the pacer, and would double a large backlog's memory, which is cheap to collect.
const (
	leastGrowth = 12 << 20
	// smallestHeap is the runtime's own floor, which it scales by the percentage too.
	smallestHeap = 4 << 20
)

// tuneCollector has the garbage collector's pace set anew after each collection, unless GOGC is set.
var tuneCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
})

func paceCollector() {
	roots := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(roots)
	debug.SetGCPercent(growthPercent(roots[0].Value.Uint64()+roots[1].Value.Uint64(), roots[2].Value.Uint64()))
	// An object with a pointer in it is allocated alone, so the next collection is sure to free it.
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}

func growthPercent(live, scanned uint64) int {
	return int(max(1, 100*max(leastGrowth, min(scanned, live)/2)/max(live, smallestHeap)))
}
