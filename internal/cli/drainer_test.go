//go:build brokers

package cli

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/redistest"
)

func TestDrainersShareAHostAndTheLeakyBucketExample(t *testing.T) {
	p := startPartner(t)
	t.Setenv("SHAPER_CONFIG", filepath.Join("..", "..", "configs", "leaky-bucket.yaml"))
	t.Setenv("SHAPER_REDIS_URL", redistest.Start(t).URL)
	t.Setenv("SHAPER_TARGET", p.URL())
	address := await(t, background(t, Shaper(), "serve --no-drain --listen 127.0.0.1:0").String, `is ready.* listen=(\S+)`)
	t.Setenv("SHAPER_SERVER", address)
	submit(t, &nodetest.Node{URL: "http://" + address}, "default", slices.Repeat([]string{`{}`}, 20)...)
	awaitOutput(t, "status", `100/s +20/500 .* no owner`)

	t.Setenv("SHAPER_LISTEN", address)
	var urls []string
	for range 2 {
		urls = append(urls, await(t, background(t, Drainer(), "--log-level info").String, `(?s)a free one is used.*advertise_url=(\S+)`))
	}
	awaitOutput(t, "status --route default", `(?s)depth +0 of 500.*owner .* (`+urls[0]+`|`+urls[1]+`)\n`)
	if p.Count() != 20 {
		t.Errorf("%d of 20 jobs were sent", p.Count())
	}
	expect(t, Drainer(), "--listen "+address, exitFailure, "choose another address")
}
