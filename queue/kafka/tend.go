package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

// tend copies the route's inboxes and reclaims its space while this process owns it, or nobody does.
// The journal makes both safe for several nodes at once; leaving them to the owner only saves work.
func (r *replica) tend() {
	for r.watch(r.responsible) {
		options := r.options.Load()
		ctx, cancel := context.WithCancel(r.ctx)
		var duties sync.WaitGroup
		for name, duty := range r.duties(*options) {
			duties.Go(func() { r.persist(ctx, name, duty) })
		}
		r.watch(func() bool { return !r.responsible() || *r.options.Load() != *options })
		cancel()
		duties.Wait()
	}
}

func (r *replica) duties(options queue.Options) map[string]func(context.Context) error {
	jobs := &inbox{replica: r, topic: r.backend.topic(r.route, jobsKind)}
	duties := map[string]func(context.Context) error{
		"reading the jobs topic": jobs.run,
		"reclaiming space":       (&janitor{replica: r, jobs: jobs, sourced: options.SourceTopic != ""}).run,
	}
	if options.SourceTopic != "" {
		duties["reading the source topic"] = (&inbox{replica: r, topic: options.SourceTopic, source: true, raw: options.SourceRaw}).run
	}
	return duties
}

func (r *replica) responsible() (responsible bool) {
	r.view(func(s *journal.State) { responsible = r.leases.Load() > 0 || !s.Lease.Live(r.clock.now()) })
	return responsible
}

// watch waits until a condition on the lease is met, and reports false if the replica stops first.
func (r *replica) watch(met func() bool) bool {
	for r.ctx.Err() == nil {
		changed := r.leaseChanged.next()
		if met() {
			return true
		}
		select {
		case <-changed:
		case <-time.After(term):
		case <-r.ctx.Done():
		}
	}
	return false
}

// persist runs a duty again and again until ctx ends. It logs the start and the end of a run of
// failures, but not those that come of the whole store being away, which every caller hears of.
func (r *replica) persist(ctx context.Context, name string, duty func(context.Context) error) {
	const worthLogging = 3
	for failures := 0; ctx.Err() == nil; {
		err := duty(ctx)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			if failures >= worthLogging {
				r.log.Info("a task on Kafka works again", "task", name)
			}
			failures = 0
		default:
			if r.fault() == nil {
				if failures++; failures == worthLogging {
					r.log.Warn("a task on Kafka keeps failing", "task", name, "error", err)
				}
				r.mend(ctx, err)
			}
			broker.Pause(ctx, restTime*time.Duration(min(1+failures, 8)))
		}
	}
}
