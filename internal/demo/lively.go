package demo

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"github.com/egressshaper/egress-shaper/internal/node"
	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// The lively demo moves in ticks.
const (
	tickSpan = 100 * time.Millisecond
	second   = int(time.Second / tickSpan)
)

// scene is one route of the lively demo, with its own partner.
type scene struct {
	name    string
	rate    int
	latency time.Duration
	tune    func(*route.Config)
	// traffic gives the jobs of a tick, and may upset the partner.
	traffic func(tick int, p *partner.Partner) []queue.Job
}

var scenes = []scene{
	{"crm", 50, 40 * time.Millisecond, tuneCRM, crmTraffic},
	{"stores", 40, 80 * time.Millisecond, tuneStores, storeTraffic},
	{"billing", 20, 150 * time.Millisecond, tuneBilling, billingTraffic},
}

// Serve keeps a shaper busy with a few routes until ctx ends. It takes a free port if that of listen is in use.
func Serve(ctx context.Context, listen string, out io.Writer, log *slog.Logger) error {
	routes, partners := make([]route.Config, len(scenes)), make([]*partner.Partner, len(scenes))
	for i, s := range scenes {
		p, err := partner.Start(freePort, partner.Options{Cap: s.rate, Latency: s.latency})
		if err != nil {
			return err
		}
		defer p.Close()
		partners[i], routes[i] = p, newRoute(s.name, p.URL(), s.rate)
		// The demo may be left running for days, so nothing in it may grow.
		routes[i].DeadLetterQueue.RetentionHours, routes[i].DedupeWindow = new(0.5), time.Minute
		s.tune(&routes[i])
	}
	return stage(ctx, listen, routes, log, func(ctx context.Context, n *node.Node) error {
		fmt.Fprintf(out, "The demo is running at %[1]s/ until Ctrl-C. Try:\n  shaper status --server %[1]s\n  shaper dlq list --server %[1]s --route billing\n", n.URL())
		for tick := 0; sleepUntil(ctx, time.Now().Add(tickSpan)) == nil; tick++ {
			for i, s := range scenes {
				if tick%(60*second) == 0 {
					partners[i].Reset()
				}
				r, _ := n.Engine().Route(s.name)
				if _, _, err := r.Submit(ctx, "demo", s.traffic(tick, partners[i])); err != nil && ctx.Err() == nil {
					return err
				}
			}
		}
		return nil
	})
}

func jobs(count int, path, key string) []queue.Job {
	batch := make([]queue.Job, count)
	for i := range batch {
		id := rand.IntN(1_000_000)
		batch[i] = queue.Job{Path: fmt.Sprint(path, id), Key: key, Body: fmt.Appendf(nil, `{"id":%d}`, id), BodyKind: queue.BodyJSON}
	}
	return batch
}

func tuneCRM(r *route.Config) {
	r.MaxQueueDepth, r.OverflowAction, r.DeadLetterQueue.AutoReplay = 500, route.DeadLetter, true
}

// crmTraffic is a trickle with a burst every 15 seconds. One in four overflows, and is replayed.
func crmTraffic(tick int, _ *partner.Partner) []queue.Job {
	count := rand.IntN(2)
	if tick%(15*second) == 0 {
		count += [...]int{450, 250, 620, 330}[tick/(15*second)%4]
	}
	return jobs(count, "/contacts/", "")
}

func tuneStores(r *route.Config) {
	r.MaxQueueDepth, r.Limits = 1000, []route.Limit{{Rate: perSecond(8), Per: route.PerKey}}
}

// storeTraffic has one large tenant, whose backlog does not delay the small ones.
func storeTraffic(tick int, _ *partner.Partner) []queue.Job {
	small := [...]string{"birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "rowan"}
	batch := jobs(rand.IntN(5), "/orders/", small[rand.IntN(len(small))])
	if tick%(30*second) == 0 {
		batch = append(batch, jobs(180, "/orders/", "megastore")...)
	}
	return batch
}

func tuneBilling(r *route.Config) {
	r.MaxQueueDepth, r.Retry.MaxAttempts, r.Retry.MaxBackoff, r.CircuitBreaker.Cooldown = 300, 3, 4*time.Second, 2*time.Second
}

// billingTraffic meets a partner that fails some jobs, and each minute goes down and throttles for a while.
func billingTraffic(tick int, p *partner.Partner) []queue.Job {
	switch tick % (60 * second) {
	case 20 * second:
		p.Mode(partner.Reply{Status: http.StatusBadGateway}, 8*time.Second)
	case 45 * second:
		p.Mode(partner.Reply{Status: http.StatusTooManyRequests, Headers: []string{"Retry-After: 3"}}, time.Second)
	}
	batch := jobs(1, "/invoices/", "")
	switch {
	case tick%47 == 0:
		batch[0].Path += "?status=422&reply=" + url.QueryEscape(`{"error":"unknown customer"}`)
	case tick%211 == 5:
		batch[0].Path += "?status=500"
	case tick%13 == 0:
		batch[0].Path += "?status=500&times=1"
	}
	return batch
}
