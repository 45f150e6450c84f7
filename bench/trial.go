//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/egressshaper/egress-shaper/bench/load"
	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/internal/redistest"
)

// trial is one run of one contender, with a directory, a partner and a Redis of its own.
type trial struct {
	// withClient has a proxy called through net/http, as programs do, and not on bare sockets.
	withClient bool
	*bench
	number    int
	title     string
	contender string // a back end or a peer
	repeat    int
	dir       string
	partner   *partner.Partner
	latency   time.Duration
	redis     *redistest.Server
	processes []*child.Process
}

func (b *bench) try(title, contender string, repeat int, m measure) (figures []float64, err error) {
	b.trials++
	t := &trial{bench: b, number: b.trials, title: title, contender: contender, repeat: repeat}
	if t.dir, err = os.MkdirTemp(b.dir, "trial"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(t.dir)
	if t.partner, err = partner.Start("127.0.0.1:0", partner.Options{}); err != nil {
		return nil, err
	}
	defer t.partner.Close()
	if contender == "redis" || peers[contender].needsRedis {
		if t.redis, err = b.takeRedis(); err != nil {
			return nil, err
		}
		defer os.RemoveAll(t.redis.Dir)
		defer t.redis.Kill()
	}
	runtime.GC() // so that this trial does not pay for the last one's garbage
	figures, err = m(t)
	for _, p := range t.processes {
		// A clean stop is what writes a profile.
		if !p.Ended() {
			err = errors.Join(err, p.Stop())
		}
		if err != nil {
			err = fmt.Errorf("%w\nlog of process %d:\n%.3000s", err, p.PID(), p.Output())
		}
	}
	return figures, err
}

// takeRedis gives an unused Redis, and starts the next: a shaper waits a few seconds for its
// first lease on one that has only just started.
func (b *bench) takeRedis() (*redistest.Server, error) {
	dir, err := os.MkdirTemp(b.dir, "redis")
	if err != nil {
		return nil, err
	}
	next, err := redistest.Launch(dir)
	if err != nil {
		return nil, err
	}
	taken := b.nextRedis
	if b.nextRedis = next; taken == nil {
		return b.takeRedis()
	}
	return taken, nil
}

func (t *trial) ours() bool { return slices.Contains(backends, t.contender) }

func (t *trial) makeJobs(first, count int) []load.Job { return load.Jobs(first, count, t.bodyBytes) }

// awaitCount waits until the partner has had count requests, for as long as they keep coming.
func (t *trial) awaitCount(count int) error {
	last, lastAt := 0, time.Now()
	for ; ; time.Sleep(20 * time.Millisecond) {
		switch got := t.partner.Count(); {
		case got >= count:
			return nil
		case got > last:
			last, lastAt = got, time.Now()
		case time.Since(lastAt) > child.Patience:
			return fmt.Errorf("requests stopped after %d of %d", got, count)
		}
	}
}

// awaitAll waits until each of the jobs numbered below count has arrived, and judges the arrivals.
func (t *trial) awaitAll(count, rate int) (partner.Report, error) {
	for want := count; ; {
		if err := t.awaitCount(want); err != nil {
			return partner.Report{}, err
		}
		arrivals := t.partner.Arrivals("")
		seen, missing := arrivals.ByURI(), 0
		for i := range count {
			if seen["/job/"+strconv.Itoa(i)] == 0 {
				missing++
			}
		}
		if missing == 0 {
			return arrivals.Report(float64(rate)), nil
		}
		want = len(arrivals) + missing
	}
}

// sending is a contender at work on jobs that were all queued before the first was sent.
type sending struct {
	process *child.Process
	// wait, unless nil, ends with the contender, and gives the figures that it took itself.
	wait func() (ownFigures, error)
}

type ownFigures struct {
	EnqueuePerSecond float64 `json:"enqueue_per_second"`
	RedisBytesPerJob float64 `json:"redis_bytes_per_job"`
}

type outcome struct {
	partner.Report
	ownFigures
}

// send has the contender deliver count jobs at a rate, or with the limit lifted at a rate of zero.
// Meanwhile, unless nil, is given the process that does the pacing.
func (t *trial) send(rate, count int, meanwhile func(*child.Process) error) (o outcome, err error) {
	start := (*trial).startShaper
	if !t.ours() {
		start = peers[t.contender].start
	}
	s, err := start(t, rate, count)
	if err == nil && meanwhile != nil {
		err = meanwhile(s.process)
	}
	if err == nil && s.wait != nil {
		o.ownFigures, err = s.wait()
	}
	if err == nil {
		o.Report, err = t.awaitAll(count, rate)
	}
	return o, err
}
