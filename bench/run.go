//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/internal/child"
)

func (b *bench) batchRun() {
	const count = 100
	columns := []column{{title: "First request, ms", format: "%.0f"}, {title: "Whole run, s", format: "%.2f"}}
	// The command has a store of its own, whatever -backends says.
	chosen := b.backends
	b.backends = []string{"embedded"}
	defer func() { b.backends = chosen }()
	b.table("shaper run, 100 jobs at 100/s", columns, nil, func(t *trial) ([]float64, error) {
		var file strings.Builder
		for _, job := range t.makeJobs(0, count) {
			file.WriteString(jobLine(job, "") + "\n")
		}
		if err := os.WriteFile(filepath.Join(t.dir, "jobs.jsonl"), []byte(file.String()), 0o600); err != nil {
			return nil, err
		}
		cmd := exec.Command(t.binaries.Shaper, "run", "jobs.jsonl", "--target", t.partner.URL(), "--rate", "100/s")
		cmd.Env = append(cmd.Environ(), "HOME="+t.dir, "XDG_CACHE_HOME=", "XDG_STATE_HOME=", "XDG_CONFIG_HOME=")
		started := time.Now()
		p, err := t.startProcess(cmd)
		if err != nil {
			return nil, err
		}
		if err := p.Wait(child.Patience); err != nil {
			return nil, err
		}
		took := time.Since(started)
		if _, err := t.awaitAll(count, 0); err != nil {
			return nil, err
		}
		return []float64{1000 * t.partner.Arrivals("")[0].Time().Sub(started).Seconds(), took.Seconds()}, nil
	})
}
