// Package load makes the jobs that the shaper and its peers are all given.
package load

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"strconv"
	"sync"
	"sync/atomic"
)

// Job is a POST to the partner.
type Job struct{ Path, Body string }

// Jobs makes the jobs numbered from first. Their bodies are random text, so that nothing
// compresses away.
func Jobs(first, count, bodyBytes int) []Job {
	jobs, random := make([]Job, count), make([]byte, bodyBytes)
	for i := range jobs {
		_, _ = rand.Read(random) // it never fails
		jobs[i] = Job{Path: "/job/" + strconv.Itoa(first+i), Body: base64.RawURLEncoding.EncodeToString(random)[:bodyBytes]}
	}
	return jobs
}

// Spread calls do for each item below count, from several workers, until one call fails.
func Spread(workers, count int, do func(worker, item int) error) error {
	var next atomic.Int64
	var wg sync.WaitGroup
	errs := make([]error, workers)
	for worker := range workers {
		wg.Go(func() {
			for item := int(next.Add(1)) - 1; item < count; item = int(next.Add(1)) - 1 {
				if errs[worker] = do(worker, item); errs[worker] != nil {
					next.Store(int64(count))
				}
			}
		})
	}
	wg.Wait()
	return cmp.Or(errs...)
}
