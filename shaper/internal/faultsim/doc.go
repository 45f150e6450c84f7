// Package faultsim is a test: it drives the real engine on several nodes, in virtual time, through
// faults drawn from a seed, and has package history rule on each run.
//
//	go test ./shaper/internal/faultsim -run Promises -seed 17 -v   one seed, with its log and requests
//	go test ./shaper/internal/faultsim -seeds 5000                 seeds 1 to 5000; -from moves the first
//
// A seed fixes the config, the jobs, and the kind and time of each fault. It does not fix the order
// of goroutines that wake at one instant, the backoff's jitter, or which store calls a lossy link
// loses. A failure that depends on those comes back only in some runs: add -count 100.
package faultsim
