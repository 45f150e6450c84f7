// Package send puts a route's requests on the wire at the instant that the pacer chooses.
//
// It speaks HTTP/1.1 on connections of its own, because net/http's transport dials after the slot,
// writes from another goroutine and silently sends requests again, and each of these breaks a cap.
// Here a request is staged ahead of its slot, and Send is one write to an open socket.
package send

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// MaxBody is how much of a reply's body a Result holds.
const MaxBody = 64 << 10

// The errors that callers may tell apart.
var (
	ErrClosed  = errors.New("the route's connections are closed")
	ErrAborted = errors.New("the request was aborted")
	ErrTimeout = errors.New("timeout")
	// ErrUnsigned is Stage's answer to a streamed body on a route that signs its requests.
	ErrUnsigned = errors.New("the body is too large to be signed")
)

// Dial opens a connection. A nil Dial is the real network, by way of the environment's proxy.
type Dial = func(ctx context.Context, network, addr string) (net.Conn, error)

// Message is what to send. Its job must be valid, and must not change until the Result.
type Message struct {
	Job *queue.Job
	// Call marks a proxied call: no Idempotency-Key or Content-Type is added, and the reply is streamed.
	Call bool
	// Rest, if not nil, is the body after Job.Body. Length is then the whole body's, or -1.
	// A read of Rest may outlast the Result and Close: its owner ends that by closing it.
	Rest   io.Reader
	Length int64
}

// Result is the end of a request that was written.
type Result struct {
	Status int
	Header http.Header
	// Body is the first MaxBody bytes, with gzip undone. For a call it is read only where a
	// throttle_when rule needs it.
	Body []byte
	// Truncated means that the body was longer, or broke off.
	Truncated bool
	// Err means that no whole reply header came. The partner may have acted on the request.
	Err error
	// Stream is the whole body of the reply to a call, as it came. The receiver closes it.
	Stream        io.ReadCloser
	ContentLength int64
	// Arrived means that Stream is in memory, so reading it never waits and the connection is free.
	Arrived bool

	// key and token say which secrets the request carried.
	key   string
	token *token
}

// Client sends one route's requests. Stage, and a Request's Ready, Send and Drop, are for one
// goroutine; the other methods are safe for any.
type Client struct {
	target  *target
	headers *headerSet
	rules   []route.ThrottleRule
	timeout time.Duration
	http2   bool
	signer  *webhooks.Webhook
	tokens  *tokenSource
	secrets []string
	keys    map[string]route.Key
	pool    *pool
	crew    *crew
}

// New returns a client for a valid config. It reads the TLS files, and opens no connection.
// wake is called, from any goroutine, when a staged Request may have become ready or failed.
func New(cfg *route.Config, dial Dial, wake func()) (*Client, error) {
	target, err := parseTarget(cfg.Target)
	if err != nil {
		return nil, err
	}
	dialer, err := newDialer(cfg, dial)
	if err != nil {
		return nil, err
	}
	c := &Client{
		target: target, headers: newHeaderSet(cfg), rules: cfg.ThrottleWhen, timeout: cfg.Timeout,
		http2: cfg.HTTP2, secrets: routeSecrets(cfg, target), keys: cfg.Keys, crew: newCrew(),
	}
	if cfg.Signing != nil {
		if c.signer, err = webhooks.NewWebhook(string(cfg.Signing.Secret)); err != nil {
			return nil, errors.New("signing.secret: must be whsec_ and then base64")
		}
	}
	if cfg.OAuth2 != nil {
		c.tokens = newTokenSource(cfg.OAuth2, dialer, c.crew, wake)
	}
	c.pool = newPool(cfg, target.scheme, dialer, c.crew, wake)
	return c, nil
}

// Retire refuses further requests, staged ones too. Idle connections close now, and busy ones
// when they finish. Close must still be called.
func (c *Client) Retire() { c.pool.retire() }

// Close aborts all requests and waits for the client's goroutines, so a done function must not
// call it or wait for its caller.
func (c *Client) Close() {
	c.crew.stop()
	c.pool.close()
	c.crew.wait()
}
