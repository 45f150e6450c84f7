//go:build linux

package main

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/egressshaper/egress-shaper/bench/load"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

const loneJobs = 200

func (b *bench) enqueue() {
	columns := []column{
		{title: "By batch, jobs a second", format: "%.0f", best: highest},
		{title: "By the Go client", format: "%.0f", best: highest},
		{title: "One request a job", format: "%.0f", best: highest},
		{title: "Lone job, median ms", format: "%.2f"},
		{title: "Redis bytes a job", format: "%.0f", best: lowest},
	}
	rivals := only(b.peersOr("bullmq", "asynq"), "bullmq", "asynq")
	b.table("Enqueue", columns, rivals, func(t *trial) ([]float64, error) {
		if t.ours() {
			return t.enqueueEachWay()
		}
		// A peer's one way to enqueue stands in each column. One request a job is set against
		// BullMQ's bulk add alone: asynq's producers write to Redis with no server between.
		o, err := t.sendLifted()
		figures := []float64{o.EnqueuePerSecond, o.EnqueuePerSecond, none, none, o.RedisBytesPerJob}
		if t.contender == "bullmq" {
			figures[2] = o.EnqueuePerSecond
		}
		return figures, err
	})
}

// enqueueEachWay feeds a paused route, whose owner reads each job as it comes, and then drains it.
func (t *trial) enqueueEachWay() ([]float64, error) {
	n, err := t.startPaused(0, "")
	if err != nil {
		return nil, err
	}
	before, err1 := t.redisMemory()
	byBatch, err2 := t.enqueueBatches(n, t.makeJobs(0, t.jobs))
	after, err3 := t.redisMemory()
	byClient, err4 := enqueueByClient(n, t.makeJobs(t.jobs, t.jobs))
	oneByOne, _, err5 := enqueueSingly(n, t.makeJobs(2*t.jobs, t.jobs), connections)
	_, lone, err6 := enqueueSingly(n, t.makeJobs(3*t.jobs, loneJobs), 1)
	if err := cmp.Or(err1, err2, err3, err4, err5, err6, resume(n)); err != nil {
		return nil, err
	}
	_, err = t.awaitAll(3*t.jobs+loneJobs, 0)
	return []float64{byBatch, byClient, oneByOne, 1000 * lone, (after - before) / float64(t.jobs)}, err
}

func (t *trial) redisMemory() (float64, error) {
	if t.redis == nil {
		return none, nil
	}
	return load.RedisMemory(t.redis.Addr)
}

func perSecond(count int, since time.Time) float64 {
	return float64(count) / time.Since(since).Seconds()
}

func (t *trial) enqueueBatches(n *nodetest.Node, jobs []load.Job) (speed float64, err error) {
	lines := make([]string, len(jobs))
	for i, job := range jobs {
		lines[i] = jobLine(job, "")
	}
	began := time.Now()
	err = t.submitBatches(n, lines)
	return perSecond(len(jobs), began), err
}

// enqueueByClient adds jobs one at a time from one goroutine. The client batches them and gives each an id.
func enqueueByClient(n *nodetest.Node, jobs []load.Job) (speed float64, err error) {
	c, err := client.New(n.URL, client.Options{})
	if err != nil {
		return 0, err
	}
	defer c.Close()
	ctx, producer, began := context.Background(), c.Producer(route), time.Now()
	for i := 0; i < len(jobs) && err == nil; i++ {
		err = producer.Add(ctx, client.Job{Path: jobs[i].Path, Body: []byte(jobs[i].Body)}, nil)
	}
	err = cmp.Or(err, producer.Close(ctx))
	return perSecond(len(jobs), began), err
}

func enqueueSingly(n *nodetest.Node, jobs []load.Job, callers int) (speed, medianSeconds float64, err error) {
	requests := make([][]byte, len(jobs))
	for i, job := range jobs {
		requests[i] = post(n.Addr, routePath+"/jobs", "application/json", jobLine(job, ""))
	}
	began := time.Now()
	took, err := callAll(n.Addr, callers, requests, http.StatusAccepted)
	if err != nil {
		return 0, 0, err
	}
	return perSecond(len(jobs), began), median(took), nil
}
