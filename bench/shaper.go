//go:build linux

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/egressshaper/egress-shaper/bench/load"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
)

const (
	route     = "default"
	routePath = "/v1/routes/" + route
	// liftedRate is "the limit lifted": the ordinary code path, at a rate that cannot bind.
	liftedRate = 1_000_000
	// Producers send batches of this many jobs, or of about this many bytes, on so many connections.
	batchJobs, batchBytes, batchConnections = 1000, 4 << 20, 4
)

// configure writes the trial's config. Every setting but the rate, the depth and extra is the default.
func (t *trial) configure(rate int, extra string) error {
	text := fmt.Sprintf("queue_backend: %s\ntarget: %s\nrate: %d/s\nmax_queue_depth: %d\n%s\n",
		t.contender, t.partner.URL(), cmp.Or(rate, liftedRate), 10_000_000, extra)
	switch t.contender {
	case "redis":
		text += fmt.Sprintf("redis: {url: %q}\n", t.redis.URL)
	case "kafka":
		text += fmt.Sprintf("kafka: {brokers: [%q], prefix: bench%d}\n", t.kafka.Brokers[0], t.number)
	}
	path := filepath.Join(t.dir, "shaper.yaml")
	if err := os.WriteFile(path+".new", []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

// startNode starts `shaper serve` on the trial's config.
func (t *trial) startNode(flags ...string) (*nodetest.Node, error) {
	var env []string
	if t.profiles != "" {
		name := fmt.Sprintf("%s-%s-%d-%d.prof", notInAName.ReplaceAllString(strings.ToLower(t.title), "-"), t.contender, t.repeat, len(t.processes))
		env = append(env, "SHAPER_CPU_PROFILE="+filepath.Join(t.profiles, name))
	}
	n, err := nodetest.StartNode(t.dir, env, t.binaries.Shaper, append([]string{"serve", "--config", "shaper.yaml"}, flags...)...)
	if err == nil {
		t.processes = append(t.processes, n.Process)
	}
	return n, err
}

// startOwner configures and starts a node, and waits until it owns the route.
func (t *trial) startOwner(rate int, extra string) (*nodetest.Node, error) {
	if err := t.configure(rate, extra); err != nil {
		return nil, err
	}
	n, err := t.startNode()
	if err != nil {
		return nil, err
	}
	return nodetest.Owner(route, n)
}

// startPaused is startOwner for a route that will queue jobs and send none.
func (t *trial) startPaused(rate int, extra string) (*nodetest.Node, error) {
	n, err := t.startOwner(rate, extra)
	if err != nil {
		return nil, err
	}
	return n, n.Call(http.MethodPost, routePath+"/pause", "", nil)
}

func resume(n *nodetest.Node) error { return n.Call(http.MethodPost, routePath+"/resume", "", nil) }

func (t *trial) startShaper(rate, count int) (sending, error) {
	n, err := t.startPaused(rate, "")
	if err != nil {
		return sending{}, err
	}
	if err := t.fill(n, count, 0); err != nil {
		return sending{}, err
	}
	return sending{process: n.Process}, resume(n)
}

// jobLine is a job's JSON. Nothing in a job needs escaping.
func jobLine(job load.Job, key string) string {
	if key != "" {
		key = `,"key":"` + key + `"`
	}
	return `{"path":"` + job.Path + `","body":"` + job.Body + `"` + key + `}`
}

// fill queues count jobs, dealt in turn to so many keys unless that is zero.
func (t *trial) fill(n *nodetest.Node, count, keys int) error {
	const piece = 100_000 // bounds this process's memory
	for first := 0; first < count; first += piece {
		var lines []string
		for i, job := range t.makeJobs(first, min(piece, count-first)) {
			key := ""
			if keys > 0 {
				key = fmt.Sprint("tenant-", (first+i)%keys)
			}
			lines = append(lines, jobLine(job, key))
		}
		if err := t.submitBatches(n, lines); err != nil {
			return err
		}
	}
	return nil
}

// submitBatches requires that every job is queued. It counts receipts and does not decode them,
// to leave the processor to the shaper.
func (t *trial) submitBatches(n *nodetest.Node, lines []string) error {
	batches := slices.Collect(slices.Chunk(lines, max(1, min(batchJobs, batchBytes/(t.bodyBytes+1)))))
	return load.Spread(batchConnections, len(batches), func(_, i int) error {
		answer, err := n.Do(http.MethodPost, routePath+"/jobs", strings.Join(batches[i], "\n"), "Content-Type", "application/x-ndjson")
		if queued := bytes.Count(answer.Body, []byte(`"queued"`)); err == nil && queued != len(batches[i]) {
			return fmt.Errorf("%d of a batch of %d were queued: %d %.300s", queued, len(batches[i]), answer.Status, answer.Body)
		}
		return err
	})
}
