package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

// How long a proxied call may wait for its slot.
const (
	defaultCallWait = 30 * time.Second
	maxCallWait     = time.Hour
)

// call is a proxied call on its way to the route's owner.
type call struct {
	shaper.Call
	job      queue.Job
	deadline time.Time
	// stream is the client's body, where that is not held whole in job.
	stream *streamReader
}

func (c *call) repeatable() bool { return c.stream == nil || !c.stream.started() }

func (s *Server) proxy(w http.ResponseWriter, r *request, path string) error {
	wait, err := parseWait(client.HeaderMaxWait, r.Header.Get(client.HeaderMaxWait), defaultCallWait, maxCallWait)
	if err != nil {
		return err
	}
	c := &call{job: queue.Job{Path: path, Priority: queue.High}}
	if err := s.fillJob(&c.job, r); err != nil {
		return err
	}
	if c.job.TTL > 0 {
		wait = min(wait, c.job.TTL)
	}
	held := claim{budget: &s.bodies}
	defer held.release()
	config := r.route.Config()
	limit := int64(config.MaxJobBytes)
	c.job.Body, err = s.readBody(w, r.Request, limit, &held)
	// A signature covers the whole body, so a route that signs cannot stream one.
	if (errors.Is(err, errOverLimit) || errors.Is(err, errOverBudget)) && config.Signing == nil {
		kept := min(int64(len(c.job.Body)), limit)
		c.stream = &streamReader{server: s, w: w, body: io.MultiReader(bytes.NewReader(c.job.Body[kept:]), r.Body)}
		defer c.stream.stop()
		c.job.Body, c.Rest, c.Length = c.job.Body[:kept], c.stream, r.ContentLength
		// The partner may answer before it has read all, and what is left would follow on this connection.
		_ = http.NewResponseController(w).EnableFullDuplex()
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
		w.Header().Set("Connection", "close")
	} else if err != nil {
		return s.refuseBody(w, r, err)
	}
	c.Job, c.Producer, c.deadline = &c.job, r.caller.name, time.Now().Add(wait)

	if err := s.delay(r, c); err != nil {
		return callProblem(w.Header(), err, wait)
	}
	reply, forwarded, err := s.reachOwner(r, c)
	if err != nil {
		return callProblem(w.Header(), err, wait)
	}
	c.job.Body = nil
	held.release()
	if marker := reply.Header[client.HeaderError]; forwarded && marker != nil {
		w.Header()[client.HeaderError] = marker // the owner's, which has dropped any of the partner's
	}
	s.relayReply(w, r, reply)
	return nil
}

// delay keeps a call here for its Shaper-Delay, which counts toward its wait.
func (s *Server) delay(r *request, c *call) error {
	switch {
	case c.job.Delay == 0:
		return nil
	case c.job.Delay > time.Until(c.deadline):
		return invalid(client.HeaderDelay, "is longer than the call may wait; raise %s, or use /async", client.HeaderMaxWait)
	}
	return s.sleepers.wait(r, c.job.Delay)
}

func callProblem(header http.Header, err error, wait time.Duration) error {
	if late, ok := errors.AsType[*shaper.WaitError](err); ok {
		p := problem(client.ErrWaitTooLong, "the call cannot be served within its wait of %v, which %s sets", wait.Round(10*time.Millisecond), client.HeaderMaxWait)
		p.RetryAfter = max(1, int(math.Ceil(late.Wait.Seconds())))
		return p
	}
	if over, ok := errors.AsType[*shaper.IngressError](err); ok {
		setLevel(header, over.Level)
		p := problem(client.ErrIngressLimit, "%v", err)
		p.RetryAfter = max(1, over.Level.RetryAfter)
		return p
	}
	if failed, ok := errors.AsType[*shaper.PartnerError](err); ok {
		if !failed.Sent {
			return problem(client.ErrPartnerUnreachable, "nothing was sent: %v", failed.Err)
		}
		return problem(client.ErrPartnerFailed, "the call was sent, but no reply came: %v", failed.Err)
	}
	if errors.Is(err, shaper.ErrTooManyWaiting) {
		return problem(client.ErrTooManyWaiting, "the route already has as many calls waiting as its max_waiting")
	}
	return blameHeader(err)
}

var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// relayReply passes a reply on as it comes.
func (s *Server) relayReply(w http.ResponseWriter, r *request, reply *shaper.Reply) {
	defer reply.Stream.Close()
	header := w.Header()
	header["Content-Type"] = nil // or net/http would guess one
	for name, values := range reply.Header {
		if name == "Content-Length" || endToEnd(reply.Header, name) {
			header[name] = values
		}
	}
	if reply.ContentLength > 0 && header["Content-Length"] == nil {
		header["Content-Length"] = []string{strconv.FormatInt(reply.ContentLength, 10)}
	}
	s.allowWrite(w)
	w.WriteHeader(reply.Status)
	if reply.Arrived {
		_, _ = io.Copy(w, reply.Stream) // a caller that has gone needs no telling
		return
	}
	defer context.AfterFunc(r.Context(), func() { _ = reply.Stream.Close() })()
	out := streamWriter{s, w}
	if reply.ContentLength < 0 && out.flush() != nil {
		return
	}
	buffer := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buffer)
	for left := reply.ContentLength; ; {
		n, err := reply.Stream.Read(buffer[:])
		if _, err := out.Write(buffer[:n]); err != nil {
			return
		}
		left -= int64(n)
		if err == io.EOF {
			s.allowWrite(w) // for the end of a chunked body, however long the partner took over it
			return
		}
		if left != 0 && out.flush() != nil {
			return
		}
		if err != nil {
			panic(http.ErrAbortHandler) // a reply that was cut short must not look whole
		}
	}
}
