package faultsim

import (
	"flag"
	"fmt"
	"log/slog"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/history"
	"github.com/egressshaper/egress-shaper/queue"
)

var (
	oneSeed   = flag.Uint64("seed", 0, "run only this seed, and log all that happens")
	seedCount = flag.Uint64("seeds", 300, "how many seeds to run")
	firstSeed = flag.Uint64("from", 1, "the first seed")
)

var silent = slog.New(slog.DiscardHandler)

func asItIs(store queue.Store) queue.Store { return store }

func TestPromisesHoldThroughFaults(t *testing.T) {
	first, count := *firstSeed, *seedCount
	if *oneSeed != 0 {
		first, count = *oneSeed, 1
	}
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s, log := newScenario(seed), silent
			if *oneSeed != 0 {
				log = slog.New(slog.NewTextHandler(t.Output(), nil))
			}
			h := simulate(t, s, log, asItIs)
			if *oneSeed != 0 {
				describe(t, s, h)
			}
			for _, violation := range history.Check(h) {
				t.Errorf("%s (replay with -seed %d)", violation, seed)
			}
		})
	}
}

func describe(t *testing.T, s *scenario, h history.History) {
	out := t.Output()
	fmt.Fprintf(out, "%+v\n%d nodes, store delay %s, jitter %s, latency %s, grace %s, calm at %s\n",
		s.config, s.nodes, s.storeDelay, s.jitter, s.latency, s.grace, h.Calm)
	for _, f := range h.Faults {
		fmt.Fprintf(out, "fault %v\n", f)
	}
	for _, r := range h.Requests {
		fmt.Fprintf(out, "request %v\n", r)
	}
	for _, job := range h.Jobs {
		fmt.Fprintf(out, "job %+v\n", job)
	}
}
