package send

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/memnet"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// rig is a client with a pacer's habits. Change cfg before the first request.
type rig struct {
	testing.TB
	cfg       route.Config
	network   memnet.Network
	real      bool
	handshake time.Duration
	dials     atomic.Int64
	woken     chan struct{}
	client    *Client
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, cfg: route.Default(), woken: make(chan struct{}, 1)}
	r.cfg.Target, r.cfg.Rate = "http://partner.test", limit.Rate{Count: 100, Period: time.Second}
	return r
}

// virtual runs a test in virtual time, which also fails it if a goroutine is left behind.
func virtual(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) { test(newRig(t)) })
}

func bothProtocols(t *testing.T, test func(*rig)) {
	for name, http2 := range map[string]bool{"http1": false, "http2": true} {
		t.Run(name, func(t *testing.T) { virtual(t, func(r *rig) { r.cfg.HTTP2 = http2; test(r) }) })
	}
}

func (r *rig) serve(addr string, handler http.HandlerFunc) {
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	listener := r.network.Listen(addr)
	go func() { _ = server.Serve(listener) }()
	r.Cleanup(func() { _ = server.Close(); time.Sleep(time.Minute) })
}

// serveRaw gives each connection to a partner that need not speak HTTP.
func (r *rig) serveRaw(handle func(net.Conn)) {
	listener := r.network.Listen(":80")
	r.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { defer conn.Close(); handle(conn) }()
		}
	}()
}

func (r *rig) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	r.dials.Add(1)
	select {
	case <-time.After(r.handshake):
	case <-ctx.Done():
	}
	return r.network.Dial(ctx, network, addr)
}

func (r *rig) stage(m Message) *Request {
	r.Helper()
	var err error
	if r.client == nil {
		dial := r.dial
		if r.real {
			dial = nil
		}
		r.client, err = New(&r.cfg, dial, func() {
			select {
			case r.woken <- struct{}{}:
			default:
			}
		})
		r.check(err == nil, "New: %v", err)
		r.Cleanup(r.client.Close)
	}
	request, err := r.client.Stage(m)
	r.check(err == nil, "Stage: %v", err)
	return request
}

func (r *rig) send(request *Request, done func(Result)) error {
	r.Helper()
	for {
		ready, err := request.Ready()
		if err != nil {
			request.Drop()
			return err
		}
		if ready && request.Send(done) {
			return nil
		}
		select {
		case <-r.woken:
		case <-time.After(time.Minute):
			r.Fatal("the request never became ready")
		}
	}
}

func (r *rig) exchange(m Message) Result {
	r.Helper()
	results := make(chan Result, 1)
	err := r.send(r.stage(m), func(result Result) { results <- result })
	r.check(err == nil, "not ready: %v", err)
	return <-results
}

func (r *rig) do(job queue.Job) Result {
	r.Helper()
	return r.exchange(Message{Job: &job})
}

func (r *rig) unsent() error {
	r.Helper()
	err := r.send(r.stage(Message{Job: &queue.Job{}}), func(Result) {})
	r.check(err != nil, "the request was sent")
	return err
}

func (r *rig) check(ok bool, format string, args ...any) {
	r.Helper()
	if !ok {
		r.Fatalf(format, args...)
	}
}

func (r *rig) sockets() int {
	r.client.pool.mu.Lock()
	defer r.client.pool.mu.Unlock()
	return r.client.pool.sockets
}

func accept(_ http.ResponseWriter, req *http.Request) { _, _ = io.Copy(io.Discard, req.Body) }
