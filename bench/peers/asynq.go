//go:build linux

package main

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/hibiken/asynq"

	"github.com/egressshaper/egress-shaper/bench/load"
)

// asynq has no limiter of its own, so its handler waits on x/time/rate.
func (p *peer) asynq() map[string]float64 {
	count := float64(len(p.jobs))
	options := asynq.RedisClientOpt{Addr: p.redis, PoolSize: p.workers}
	producer, before, start := asynq.NewClient(options), must(load.RedisMemory(p.redis)), time.Now()
	check(load.Spread(p.workers, len(p.jobs), func(_, i int) error {
		_, err := producer.Enqueue(asynq.NewTask("j", must(json.Marshal(p.jobs[i]))))
		return err
	}))
	figures := map[string]float64{"enqueue_per_second": count / time.Since(start).Seconds()}
	check(producer.Close())
	figures["redis_bytes_per_job"] = (must(load.RedisMemory(p.redis)) - before) / count

	var wg sync.WaitGroup
	wg.Add(len(p.jobs))
	limit := p.limiter()
	server := asynq.NewServer(options, asynq.Config{Concurrency: p.workers, LogLevel: asynq.ErrorLevel})
	check(server.Start(asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
		defer wg.Done()
		var job load.Job
		check(json.Unmarshal(task.Payload(), &job))
		check(limit.Wait(ctx))
		check(p.send(job))
		return nil
	})))
	wg.Wait()
	return figures
}
