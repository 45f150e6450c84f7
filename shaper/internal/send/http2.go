package send

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"
)

// headerWait bounds the pacer's wait for a stream's header to be written. The socket never blocks,
// so only a partner that takes back a stream that it had offered can use it up.
const headerWait = 250 * time.Millisecond

var errNoStream = errors.New("the partner's HTTP/2 connection gave no stream in time")

// http2 carries many requests at once, through a ClientConn, which unlike a Transport never sends
// one again.
type http2 struct {
	*link
	client *http.ClientConn
}

// newHTTP2 returns once the partner's settings have come, for they say how many streams it takes.
func newHTTP2(ctx context.Context, l *link) (*http2, error) {
	conn := &greeting{Conn: l.conn, socket: l.socket, heard: make(chan struct{})}
	transport := &http.Transport{
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxReplyHeader,
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	transport.Protocols.SetUnencryptedHTTP2(true) // any TLS is already under conn
	client, err := transport.NewClientConn(ctx, "http", l.origin.addr)
	if err != nil {
		return nil, fmt.Errorf("starting HTTP/2: %w", err)
	}
	select {
	case <-conn.heard:
		return &http2{link: l, client: client}, nil
	case <-l.socket.closed:
		return nil, errors.New("the partner did not answer in HTTP/2")
	}
}

// greeting tells when the first frames have been dealt with, which is when more are asked for.
type greeting struct {
	net.Conn
	socket *socket
	reads  int
	heard  chan struct{}
}

func (g *greeting) Read(p []byte) (int, error) {
	if g.reads++; g.reads == 2 {
		close(g.heard)
	}
	return g.Conn.Read(p)
}

func (g *greeting) Close() error {
	g.socket.shut()
	return nil
}

func (h *http2) multiplexed() bool { return true }

func (h *http2) room(int) int {
	if h.socket.stalled() {
		return 0
	}
	return h.client.Available()
}

func (h *http2) serve() {
	h.socket.onDrained(func() { h.pool.review(h.link) })
	h.client.SetStateHook(func(*http.ClientConn) { h.pool.review(h.link) })
	h.pool.review(h.link)
	<-h.socket.closed
	h.pool.lose(h.link, io.EOF)
}

func (h *http2) start(r *Request) bool {
	if h.socket.stalled() || h.client.Reserve() != nil {
		h.pool.release(h.link, h.client.Err() == nil, 0)
		return false
	}
	ctx, cancel := context.WithCancel(h.pool.crew.ctx)
	outcome := make(chan struct{})
	settle := sync.OnceFunc(func() { close(outcome) })
	req := r.framed.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: settle}))
	body := &framedBody{Reader: r.body(r.Job.Body, h.socket), closed: make(chan struct{})}
	if req.ContentLength != 0 {
		req.Body = body
	}
	r.begin(cancel)
	h.pool.crew.start(func() {
		defer cancel()
		resp, err := h.client.RoundTrip(req) //nolint:bodyclose // cancel ends the stream, without waiting for a read of Rest
		settle()
		if err != nil { // there is no telling whether the header went, so it counts as sent
			r.fail(h.link, err)
			return
		}
		took := r.took()
		r.receive(resp, -1, func(whole bool) {
			if whole && req.Body != nil && resp.StatusCode/100 == 2 {
				select { // a partner that accepts early must still get the whole body
				case <-body.closed:
				case <-ctx.Done():
				}
			}
			r.end()
			h.pool.release(h.link, true, took)
		})
	})
	late := time.NewTimer(headerWait)
	defer late.Stop()
	select {
	case <-outcome:
	case <-late.C:
		r.cut(errNoStream) // or it would leave later, outside its slot
	}
	h.pool.review(h.link)
	return true
}

// framedBody tells when the transport has done with a body.
type framedBody struct {
	io.Reader
	once   sync.Once
	closed chan struct{}
}

func (b *framedBody) Close() error {
	b.once.Do(func() { close(b.closed) })
	return nil
}
