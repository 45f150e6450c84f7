package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

// headerForwarded marks a call that one node passes to another, which must not pass it on again.
// That node echoes it, which shows that the owner's address led to a shaper.
const headerForwarded = "Shaper-Forwarded"

// stoppingWait is how long a node that is stopping keeps a call while no other node takes over.
const stoppingWait = 2 * time.Second

func newOwnerTransport() *http.Transport {
	return &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 2 * time.Second}).DialContext,
		TLSHandshakeTimeout: 5 * time.Second,
		MaxIdleConnsPerHost: 1024,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}
}

// reachOwner has the call served here or by the owner, and keeps trying through a takeover.
// A problem with the reason no_owner means throughout that the partner has not had the call.
func (s *Server) reachOwner(r *request, c *call) (reply *shaper.Reply, forwarded bool, err error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		c.MaxWait = max(time.Until(c.deadline), time.Millisecond)
		reply, err = r.route.Call(r.Context(), c.Call)
		other, elsewhere := errors.AsType[*shaper.NotOwnerError](err)
		switch {
		case !elsewhere && !errors.Is(err, shaper.ErrNoOwner):
			return reply, false, err
		case r.Header[headerForwarded] != nil:
			return nil, false, problem(client.ErrNotOwner, "this node does not own the route")
		case elsewhere:
			if reply, err = s.forward(r, c, other.Owner.Node, other.Owner.URL); !errors.Is(err, client.ErrNoOwner) {
				return reply, true, err
			}
		default:
			err = problem(client.ErrNoOwner, "%v", err)
		}
		if s.draining.Err() != nil && time.Until(c.deadline) > stoppingWait {
			c.deadline = time.Now().Add(stoppingWait)
		}
		if !c.repeatable() || time.Until(c.deadline) < pause {
			return nil, false, err
		}
		if err := s.sleepers.wait(r, pause/2+rand.N(pause/2)); err != nil {
			return nil, false, err
		}
	}
}

// forward passes a call to the owner, with the caller's token.
func (s *Server) forward(r *request, c *call, node, address string) (*shaper.Reply, error) {
	target, err := url.Parse(address)
	if err != nil || target.Host == "" {
		return nil, problem(client.ErrNoOwner, "node %s owns the route but has no address; set its advertise_url", node)
	}
	config := r.route.Config()
	target.Opaque = strings.TrimRight(target.EscapedPath(), "/") + "/proxy/" + url.PathEscape(config.Name) + c.job.Path

	// An owner that is frozen would never answer. The context ends with the request at the latest.
	ctx, cancel := context.WithCancel(r.Context())
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	patience := c.MaxWait + config.Timeout + 5*time.Second
	if c.stream != nil {
		patience = maxCallWait + config.Timeout // the upload takes its own time
	}
	defer time.AfterFunc(patience, cancel).Stop()

	response, err := s.owners.RoundTrip(passOn(r, c, target).WithContext(ctx))
	switch {
	case err != nil && !connected.Load():
		return nil, problem(client.ErrNoOwner, "node %s owns the route but cannot be reached at %s: %v", node, address, err)
	case err != nil:
		return nil, problem(client.ErrOwnerLost, "node %s went away with the call, which the partner may or may not have had: %v", node, err)
	case response.Header[headerForwarded] == nil:
		response.Body.Close()
		return nil, problem(client.ErrOwnerLost, "what answered %d at %s is not a shaper; check the advertise_url of node %s", response.StatusCode, address, node)
	case response.Header.Get(client.HeaderError) == string(client.ErrNotOwner):
		_, _ = io.CopyN(io.Discard, response.Body, 4096) // keeps the connection
		response.Body.Close()
		return nil, problem(client.ErrNoOwner, "node %s holds the lease, but the node at %s does not own the route", node, address)
	}
	return &shaper.Reply{Status: response.StatusCode, Header: response.Header, Stream: response.Body, ContentLength: response.ContentLength}, nil
}

func passOn(r *request, c *call, target *url.URL) *http.Request {
	out := &http.Request{Method: r.Method, URL: target, Header: http.Header{}, ContentLength: int64(len(c.job.Body))}
	for _, h := range c.job.Headers {
		out.Header[h.Name] = append(out.Header[h.Name], h.Value)
	}
	for name, values := range r.Header {
		if strings.HasPrefix(name, "Shaper-") {
			out.Header[name] = values
		}
	}
	out.Header.Del(client.HeaderDelay) // it has been waited out here
	out.Header.Set(client.HeaderMaxWait, c.MaxWait.String())
	out.Header.Set(headerForwarded, "1")
	if out.Header["User-Agent"] == nil {
		out.Header.Set("User-Agent", "") // or net/http would add its own
	}
	// There is a Body even for none, and no GetBody, so that net/http never sends the call again unasked.
	var body io.Reader = bytes.NewReader(c.job.Body)
	if c.stream != nil {
		body, out.ContentLength = io.MultiReader(body, c.stream), c.Length
	}
	out.Body = io.NopCloser(body)
	return out
}
