package send

import (
	"net/http"
	"time"
)

// signatureLife is how old a signature may be when it is sent. Receivers allow five minutes.
const signatureLife = 30 * time.Second

// Request is a message that is staged: its bytes are built and a connection is being got for it.
// It must end in a Send that returns true, or in Drop.
type Request struct {
	Message
	client *Client
	origin *origin
	uri    string
	// head and tail are the request in HTTP/1.1, without Rest, and framed is the same for HTTP/2.
	head, tail     []byte
	framed         *http.Request
	token          *token
	staged, signed time.Duration
	left           bool

	exchange
}

// Stage builds a message's bytes and has a connection and a token got ahead of its slot.
// It does no I/O. An error other than ErrClosed means that the route can never send the message.
func (c *Client) Stage(m Message) (*Request, error) {
	host, uri, err := c.target.locate(m.Job)
	if err != nil {
		return nil, err
	}
	r := &Request{Message: m, client: c, uri: uri, staged: c.crew.now()}
	if r.origin, err = c.pool.stage(host, r.staged); err != nil {
		return nil, err
	}
	if c.tokens != nil {
		r.token = c.tokens.get(r.staged)
	}
	if err := r.build(); err != nil {
		r.Drop()
		return nil, err
	}
	return r, nil
}

// Ready reports whether an open connection and a fresh token are at hand. It does no I/O.
// An error means that none can be had now; nothing was sent, and the caller drops the request.
func (r *Request) Ready() (bool, error) {
	c := r.client
	if c.pool.retired.Load() {
		return false, ErrClosed
	}
	if c.tokens != nil || c.signer != nil {
		if fresh, err := r.refresh(); !fresh {
			return false, err
		}
	}
	if r.origin.spare.Load() > 0 {
		return true, nil
	}
	return false, r.origin.fault.Load().against(r)
}

// refresh builds the request again if its token or its signature has gone stale.
func (r *Request) refresh() (bool, error) {
	c, now := r.client, r.client.crew.now()
	stale := c.signer != nil && now-r.signed > signatureLife
	if c.tokens != nil {
		current := c.tokens.get(now)
		if current == nil {
			return false, c.tokens.fault.Load().against(r)
		}
		r.token, stale = current, stale || current != r.token
	}
	if !stale {
		return true, nil
	}
	err := r.build()
	return err == nil, err
}

// Send writes the request's first bytes before it returns, and never waits for the network.
// False means that the connection went since Ready: nothing was written, and the request is still
// staged. After true, done is called once, from another goroutine.
func (r *Request) Send(done func(Result)) bool {
	pool := r.client.pool
	r.done = done
	for !r.left {
		r.sent = r.client.crew.now()
		l := pool.take(r.origin, r.sent)
		if l == nil {
			break
		}
		if l.protocol.start(r) {
			r.left = true
			pool.unstage(r.origin, r.sent, true)
			return true
		}
	}
	return false
}

// Drop gives up a request that was not sent. After Send or Drop it does nothing.
func (r *Request) Drop() {
	if !r.left {
		r.left = true
		r.client.pool.unstage(r.origin, r.client.crew.now(), false)
	}
}

// Abort cuts off a request that was sent, or the stream of its reply. done gets ErrAborted unless
// the reply's header has come. Once the reply has ended, Abort does nothing.
func (r *Request) Abort() { r.cut(ErrAborted) }
