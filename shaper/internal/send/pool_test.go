package send

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// drain sends at the route's rate with a backlog staged, and returns the pace of the last second.
func (r *rig) drain(staged int, span time.Duration) (lastSecond int) {
	var backlog []*Request
	for end := time.Now().Add(span); time.Now().Before(end); backlog = backlog[1:] {
		for len(backlog) < staged {
			backlog = append(backlog, r.stage(Message{Job: &queue.Job{}}))
		}
		err := r.send(backlog[0], func(Result) {})
		r.check(err == nil, "not ready: %v", err)
		if time.Until(end) <= time.Second && time.Until(end) > 0 {
			lastSecond++
		}
		time.Sleep(time.Duration(float64(time.Second) / r.cfg.Rate.Count))
	}
	return lastSecond
}

func TestThePoolUsesTheCapAndNoMoreConnections(t *testing.T) {
	for name, c := range map[string]struct {
		rate, staged, most int
		reply, handshake   time.Duration
		closes, http2      bool
	}{
		"quick":                  {rate: 100, staged: 1000, most: 4, reply: time.Millisecond, handshake: time.Millisecond},
		"slow replies":           {rate: 2000, staged: 1000, most: 4100, reply: 2 * time.Second, handshake: time.Millisecond},
		"slow replies on http2":  {rate: 500, staged: 1000, most: 8, reply: 2 * time.Second, handshake: time.Millisecond, http2: true},
		"closes":                 {rate: 2000, staged: 1000, most: 40, handshake: 2 * time.Millisecond, closes: true},
		"closes, slow handshake": {rate: 500, staged: 100, most: 320, handshake: 400 * time.Millisecond, closes: true},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, func(r *rig) {
				r.cfg.Rate.Count, r.handshake, r.cfg.HTTP2 = float64(c.rate), c.handshake, c.http2
				r.serve(":80", func(w http.ResponseWriter, _ *http.Request) {
					if time.Sleep(c.reply); c.closes {
						w.Header().Set("Connection", "close")
					}
				})
				sent := r.drain(c.staged, 2500*time.Millisecond)
				r.check(sent >= c.rate*99/100 && r.sockets() <= c.most, "%d a second on %d connections", sent, r.sockets())
			})
		})
	}
}

func TestWithTheLimitLiftedThePoolFollowsThePartner(t *testing.T) {
	virtual(t, func(r *rig) { // a partner that is busy: more connections would only queue
		r.cfg.Rate.Count = 1e6
		worker := make(chan struct{}, 1)
		r.serve(":80", func(http.ResponseWriter, *http.Request) {
			worker <- struct{}{}
			time.Sleep(200 * time.Microsecond)
			<-worker
		})
		sent := r.drain(1000, 1500*time.Millisecond)
		r.check(sent >= 4950 && r.sockets() <= 256, "%d a second on %d connections", sent, r.sockets())
	})
	virtual(t, func(r *rig) { // a partner that is far: more connections are more speed
		r.cfg.Rate.Count = 1e6
		r.serve(":80", func(http.ResponseWriter, *http.Request) { time.Sleep(200 * time.Millisecond) })
		r.drain(1000, 500*time.Millisecond)
		r.check(r.sockets() >= 512, "only %d connections", r.sockets())
	})
}

func TestFailedDialsBackOffAndRecover(t *testing.T) {
	virtual(t, func(r *rig) {
		r.cfg.Target += "/?key=secret"
		for range 1000 {
			err := r.unsent()
			r.check(errors.Is(err, syscall.ECONNREFUSED) && !strings.Contains(err.Error(), "secret"), "got %v", err)
			time.Sleep(10 * time.Millisecond)
		}
		r.check(r.dials.Load() <= 20, "%d dials in ten seconds", r.dials.Load())
		r.serve(":80", accept)
		time.Sleep(maxBackoff)
		r.check(r.do(queue.Job{}).Status == http.StatusOK, "no recovery")
	})
}

func TestAPartnerThatHangsUpAtOnceIsNotDialledInALoop(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serveRaw(func(net.Conn) {})
		request := r.stage(Message{Job: &queue.Job{}})
		time.Sleep(10*time.Second + time.Millisecond)
		_, err := request.Ready()
		r.check(err != nil && r.dials.Load() <= 20, "%v after %d dials", err, r.dials.Load())
	})
}

func TestOldConnectionsGoWithOneThatSwallowsBytes(t *testing.T) {
	virtual(t, func(r *rig) {
		r.cfg.Timeout, r.cfg.Rate.Count, r.handshake = time.Second, 5000, 10*time.Millisecond
		r.serveRaw(func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
		var staged []*Request
		for range 20 {
			staged = append(staged, r.stage(Message{Job: &queue.Job{}}))
		}
		time.Sleep(2 * r.handshake)
		for _, request := range staged {
			request.Drop()
		}
		r.check(r.sockets() == 20, "%d connections", r.sockets())
		r.serve(":80", accept)
		r.check(errors.Is(r.do(queue.Job{}).Err, ErrTimeout), "the first request did not time out")
		r.check(r.do(queue.Job{}).Status == http.StatusOK, "the second request took an old connection")
	})
}

func TestABusyHTTP2ConnectionThatFallsSilentIsReplaced(t *testing.T) {
	virtual(t, func(r *rig) {
		r.cfg.HTTP2, r.cfg.Timeout, r.cfg.Rate.Count = true, time.Second, 10
		began := time.Now()
		r.serve(":80", func(_ http.ResponseWriter, req *http.Request) {
			if time.Sleep(250 * time.Millisecond); time.Since(began) > time.Second {
				<-req.Context().Done()
			}
		})
		r.drain(1, time.Second)
		r.serve(":80", accept)
		r.drain(1, 2*time.Second)
		got := r.do(queue.Job{})
		r.check(got.Status == http.StatusOK, "still on the silent connection: %v", got.Err)
	})
}

func TestManyHostsShareFewDescriptorsAndAreForgotten(t *testing.T) {
	virtual(t, func(r *rig) {
		r.cfg.Target = "http://{key}.partner.test"
		r.serve(":80", accept)
		r.do(queue.Job{Key: "first"})
		pool := r.client.pool
		pool.mu.Lock()
		pool.budget = 100
		pool.mu.Unlock()
		for i := range 500 {
			got := r.do(queue.Job{Key: strconv.Itoa(i)})
			r.check(got.Status == http.StatusOK && r.sockets() <= 75, "host %d: %v, on %d sockets", i, got.Err, r.sockets())
		}
		time.Sleep(idleLife + 2*sweepEvery)
		pool.mu.Lock()
		defer pool.mu.Unlock()
		r.check(len(pool.origins) == 0 && pool.sweeper == nil && sockets.Load() == 0, "%d origins are left", len(pool.origins))
	})
}

func BenchmarkLoopback(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(accept)}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	r := newRig(b)
	r.cfg.Target, r.cfg.Rate.Count, r.real = "http://"+listener.Addr().String(), 1e6, true
	job := &queue.Job{ID: "id", Body: make([]byte, 200)}
	var replies sync.WaitGroup
	b.ReportAllocs()
	for b.Loop() {
		replies.Add(1)
		if err := r.send(r.stage(Message{Job: job}), func(Result) { replies.Done() }); err != nil {
			b.Fatal(err)
		}
	}
	replies.Wait()
	b.ReportMetric(float64(r.sockets()), "connections")
	r.client.Close()
}
