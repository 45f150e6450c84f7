//go:build linux

// Command peers sends jobs to the partner through one Go peer, and prints its own figures as JSON.
//
//	peers asynq|xtime|uber|floor RATE COUNT WORKERS BODY_BYTES PARTNER_ADDR REDIS_ADDR
//
// RATE 0 lifts the limit.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.uber.org/ratelimit"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/egressshaper/egress-shaper/bench/load"
)

type peer struct {
	rate, workers  int
	jobs           []load.Job
	partner, redis string
	client         *http.Client
}

func main() {
	if len(os.Args) != 8 {
		log.Fatal("usage: peers NAME RATE COUNT WORKERS BODY_BYTES PARTNER_ADDR REDIS_ADDR")
	}
	number := func(i int) int { return must(strconv.Atoi(os.Args[i])) }
	p := peer{
		rate: number(2), workers: number(4), jobs: load.Jobs(0, number(3), number(5)), partner: os.Args[6], redis: os.Args[7],
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}},
	}
	figures := map[string]float64{}
	switch name := os.Args[1]; {
	case name == "asynq":
		figures = p.asynq()
	case p.rate == 0:
		check(load.Spread(p.workers, len(p.jobs), func(_, i int) error { return p.send(p.jobs[i]) }))
	case name == "xtime":
		limit := p.limiter()
		p.paced(func() { check(limit.Wait(context.Background())) })
	case name == "uber":
		limit := ratelimit.New(p.rate, ratelimit.WithoutSlack)
		p.paced(func() { limit.Take() })
	case name == "floor":
		p.paced(p.floor())
	default:
		log.Fatalf("no peer is named %q", name)
	}
	check(json.NewEncoder(os.Stdout).Encode(figures))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func (p *peer) send(job load.Job) error {
	res, err := p.client.Post("http://"+p.partner+job.Path, "text/plain", strings.NewReader(job.Body))
	if err != nil {
		return err
	}
	defer res.Body.Close()
	_, err = io.Copy(io.Discard, res.Body)
	return err
}

func (p *peer) paced(wait func()) {
	var wg sync.WaitGroup
	for _, job := range p.jobs {
		wait()
		wg.Go(func() { check(p.send(job)) })
	}
	wg.Wait()
}

func (p *peer) limiter() *rate.Limiter {
	if p.rate == 0 {
		return rate.NewLimiter(rate.Inf, 1)
	}
	return rate.NewLimiter(rate.Limit(p.rate), 1)
}

// floor is what this machine's timers allow: the shaper's pacing rule on a timerfd, with no
// queue behind it.
func (p *peer) floor() func() {
	fd := must(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK))
	timer, start := os.NewFile(uintptr(fd), "timer"), time.Now()
	const headroom = 5 * time.Millisecond
	interval := (time.Second + headroom) / time.Duration(p.rate)
	var due, notBefore time.Duration
	return func() {
		if left := max(due, notBefore) - time.Since(start); left > 0 {
			check(unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(left))}, nil))
			must(timer.Read(make([]byte, 8)))
		}
		now := time.Since(start)
		due, notBefore = max(due, now-headroom/2)+interval, now+interval*4/5
	}
}
