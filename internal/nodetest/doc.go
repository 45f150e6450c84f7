// Package nodetest builds the real binaries and drives them as processes, for the end-to-end
// tests and the benchmarks.
package nodetest
