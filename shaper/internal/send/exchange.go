package send

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// exchange is the state of a request from its first byte to the end of its reply.
type exchange struct {
	done func(Result)
	sent time.Duration
	// heard is when the partner last took or gave bytes. While holds is above zero we wait for our
	// own caller, which is not the partner's silence.
	heard atomic.Int64
	holds atomic.Int32

	mu sync.Mutex
	// sever interrupts the exchange. It is nil once the connection may serve another request.
	sever func()
	cause error
	timer *time.Timer
}

// begin starts the watch for silence.
func (r *Request) begin(sever func()) {
	r.heard.Store(int64(r.sent))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sever, r.timer = sever, time.AfterFunc(r.client.timeout, r.listen)
}

// took returns the time since the request left, which is never zero.
func (r *Request) took() time.Duration { return max(1, r.client.crew.now()-r.sent) }

func (r *Request) hear() { r.heard.Store(int64(r.client.crew.now())) }

// hold and resume surround a wait for the caller.
func (r *Request) hold() { r.holds.Add(1) }

func (r *Request) resume() {
	r.hear()
	r.holds.Add(-1)
}

func (r *Request) listen() {
	left := r.client.timeout
	if r.holds.Load() == 0 {
		left -= r.client.crew.now() - time.Duration(r.heard.Load())
	}
	if left <= 0 {
		r.cut(fmt.Errorf("%w: the partner was silent for %v", ErrTimeout, r.client.timeout))
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sever != nil {
		r.timer.Reset(left)
	}
}

// cut interrupts the exchange, unless it has ended.
func (r *Request) cut(cause error) {
	r.mu.Lock()
	sever := r.sever
	if sever != nil {
		r.sever, r.cause = nil, cause
	}
	r.mu.Unlock()
	if sever != nil {
		sever()
	}
}

// end stops the watch, and reports whether the exchange ran its course without being cut.
func (r *Request) end() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sever = nil
	r.timer.Stop()
	return r.cause == nil
}

// errCaller marks a failure to read Message.Rest.
var errCaller = errors.New("reading the caller's body")

// explain words a failure of the exchange. The errors of HTTP parsers are left out, because they
// quote what they read, which may be an echo of the request's secrets.
func (r *Request) explain(err error) error {
	r.mu.Lock()
	cause := r.cause
	r.mu.Unlock()
	var network *net.OpError
	switch {
	case cause != nil:
		return cause
	case r.client.crew.ctx.Err() != nil:
		return ErrClosed
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the partner closed the connection before its reply was whole")
	case errors.As(err, &network):
		return fmt.Errorf("the connection broke: %w", network)
	case errors.Is(err, errLongHeader):
		return errLongHeader
	case r.framed != nil:
		return errors.New("the partner reset the request, or its reply is not valid HTTP")
	}
	return errors.New("the partner's reply is not valid HTTP")
}

// fail ends a request that got no reply. Unless the fault was ours, the origin's other old
// connections are suspect too: a firewall that has forgotten one has forgotten all.
func (r *Request) fail(l *link, err error) {
	err = r.explain(err)
	r.end()
	if !errors.Is(err, ErrAborted) && !errors.Is(err, errCaller) {
		l.pool.distrust(l, r.sent)
	}
	l.pool.release(l, l.protocol.multiplexed(), 0)
	r.done(Result{Err: err})
}
