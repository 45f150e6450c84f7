// Package queuetest is the one suite that every back end must pass. It holds a back end to each
// sentence of the contract in package queue.
package queuetest

import (
	"slices"
	"testing"

	"github.com/egressshaper/egress-shaper/queue"
)

// Factory is how the suite reaches a back end. Each case uses routes of its own, so that one store
// serves them all.
type Factory struct {
	// Open makes a new connection to the store under test, as a process does when it starts.
	// The suite closes it.
	Open func(t *testing.T) queue.Backend
	// Shared means that several connections may be open at once, as several nodes.
	// The cases then run in parallel.
	Shared bool
	// Produce, where producers can write straight to the broker, does so with one record.
	Produce func(t *testing.T, route string, value []byte)
	// Revoke, where that is possible, ends a route's lease without telling its holder.
	Revoke func(t *testing.T, route string)
}

type testCase struct {
	name string
	run  func(r *rig)
}

// Run runs the cases that apply to the back end, each as a subtest.
func Run(t *testing.T, f Factory) {
	cases := slices.Concat(appendCases, dedupeCases, settleCases, replyCases, letterCases, replayCases, leaseCases, noteCases, sizeCases)
	if f.Shared {
		cases = append(cases, nodeCases...)
	}
	if f.Produce != nil {
		cases = append(cases, directCases...)
	}
	if f.Revoke != nil {
		cases = append(cases, testCase{"RevokedLeaseIsFenced", revokedLeaseIsFenced})
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if f.Shared {
				t.Parallel()
			}
			c.run(newRig(t, f))
		})
	}
}
