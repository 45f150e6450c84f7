package batch

import (
	"context"
	"os"
	"time"

	"github.com/egressshaper/egress-shaper/internal/rows"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// estimatedKeys bounds the keys whose own limits go into an estimate.
const estimatedKeys = 100_000

// Preview is what a run would do.
type Preview struct {
	Summary
	// First are the first rows of those that are still to be sent, and Requests counts them all.
	First    []rows.Row
	Requests int
	// Takes is the least time that the limits allow. It is negative where they are not known.
	Takes time.Duration
}

// PreviewRun checks a batch as Run does, and sends and saves nothing.
func PreviewRun(ctx context.Context, o Options, target Target, first int) (p Preview, err error) {
	config := target.fit()
	s, err := runSession(ctx, &o, config)
	needs := newDemand(config)
	if err == nil {
		p, err = s.preview(ctx, first, needs.add)
	}
	p.Takes = needs.takes(time.Now())
	p.Summary, err = s.end(err)
	return p, err
}

// PreviewSend checks a batch as Send does, and sends and saves nothing. The shaper need not be up.
func PreviewSend(ctx context.Context, o Options, server Server, first int) (p Preview, err error) {
	s, err := sendSession(ctx, &o, &server)
	if err == nil {
		p, err = s.preview(ctx, first, func(*queue.Job) {})
	}
	if p.Takes = -1; err == nil {
		if status, err := server.Client.Route(ctx, server.Route); err == nil && status.RatePerSecond > 0 {
			p.Takes = seconds(float64(status.WaitMillis)/1000 + float64(p.Requests)/status.RatePerSecond)
		}
	}
	p.Summary, err = s.end(err)
	return p, err
}

func (s *session) preview(ctx context.Context, first int, count func(*queue.Job)) (p Preview, err error) {
	if err := s.openLedger(os.O_RDONLY); err != nil {
		return p, err
	}
	var waiting bitset
	err = s.check(ctx, func(t task, job *queue.Job) {
		if len(p.First) < first {
			p.First = append(p.First, rows.Row{Number: t.row, Line: t.line, Job: *job})
		}
		waiting.add(t.row)
		count(job)
	})
	for row := 1; row <= s.summary.Total; row++ {
		if waiting.has(row) && !s.repeats.has(row) {
			p.Requests++
		}
	}
	return p, err
}

func seconds(n float64) time.Duration { return time.Duration(min(n, 1e9) * float64(time.Second)) }

// demand adds up what a batch takes from each of a route's limits.
type demand struct {
	config *route.Config
	caps   []route.Cap
	// loads has a map by key for each cap.
	loads []map[string]load
	delay time.Duration
}

// load is the amount that comes before the last job, and that job's.
type load struct{ ahead, last float64 }

func newDemand(config *route.Config) *demand {
	d := &demand{config: config, caps: config.Caps()}
	for range d.caps {
		d.loads = append(d.loads, map[string]load{})
	}
	return d
}

func (d *demand) add(job *queue.Job) {
	d.delay = max(d.delay, job.Delay)
	for i := range d.caps {
		c, key, amount := &d.caps[i], "", 1.0
		if c.PerKey {
			key = job.Key
		}
		if c.Rule.Weighted {
			amount = d.config.CostOf(job)
		}
		if before, known := d.loads[i][key]; c.Applies(job) && (known || len(d.loads[i]) < estimatedKeys) {
			d.loads[i][key] = load{before.ahead + before.last, amount}
		}
	}
}

func (d *demand) takes(now time.Time) time.Duration {
	longest := d.delay
	for i := range d.caps {
		for key, load := range d.loads[i] {
			if rule, limited := d.caps[i].RuleFor(key); limited {
				rule.Origin = now
				longest = max(longest, limit.New(rule).Next(0, load.ahead, load.last))
			}
		}
	}
	return longest
}
