//go:build brokers

package shaper_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/internal/redistest"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/redis"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Redis positions have two parts and its nodes share no memory, which the embedded store cannot show.
func TestTwoNodesOnRedis(t *testing.T) {
	api := must(partner.Start("127.0.0.1:0", partner.Options{}))
	defer api.Close()
	settings := redis.DefaultConfig()
	settings.URL = redistest.Start(t).URL
	config := configOf("crm", "200/s", depth(10), func(c *route.Config) { c.Target = api.URL() })
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	start := func(noDrain bool) *shaper.Route {
		log := slog.New(slog.DiscardHandler)
		backend := must(redis.Open(ctx, settings, log))
		engine := must(shaper.New(ctx, shaper.Options{Backend: backend, Routes: []route.Config{config}, NoDrain: noDrain, Log: log}))
		running.Go(func() {
			defer backend.Close()
			expect(t, "run", engine.Run(ctx), nil)
		})
		return engine.Routes()[0]
	}

	door, other := start(true), start(true)
	expect(t, "depth on another node", must(other.Status(ctx)).Depth, 0)
	receipts, _, _ := door.Submit(ctx, "p", jobs("j", 60, queue.Job{}))
	expect(t, "receipts", tally(receipts), "[202/queued/:10 429/refused/overflow:50]")
	expect(t, "depth on another node", must(other.Status(ctx)).Depth, 10)
	for _, r := range receipts[10:] {
		expect(t, "letter", must(door.Letter(ctx, r.ID)).Job.ID, r.ID)
	}
	expect(t, "cancel", must(door.Cancel(ctx, "j3")).State, queue.Cancelled)
	expect(t, "replay", must(door.Replay(ctx, dlq.Filter{Reason: queue.Overflow})).Letters, 50)

	start(false)
	const want = "0 0 0 {10 50 59}"
	var got string
	for deadline := time.Now().Add(time.Minute); got != want && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		s := must(door.Status(ctx))
		got = fmt.Sprint(s.Depth, s.DeadLetters, s.Replays, s.Totals)
	}
	expect(t, "depth, letters, replays and totals", got, want)
	expect(t, "distinct arrivals", api.Report("", 0).Distinct, 59)
}
