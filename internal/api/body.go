package api

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/client"
)

const (
	// bodyBudget bounds the request bodies that a node holds at once, beyond freeBytes of each.
	bodyBudget = 256 << 20
	freeBytes  = 16 << 10
)

// budget counts bytes as they arrive, not as they are announced, so a stalled client holds little.
type budget struct {
	limit int64
	used  atomic.Int64
}

// claim is one request's part of a budget.
type claim struct {
	budget       *budget
	bytes, drawn int64
}

// grow reports whether the request may hold n more bytes. One that is alone always may.
func (c *claim) grow(n int) bool {
	if more := c.bytes + int64(n) - freeBytes - c.drawn; more > 0 {
		if used := c.budget.used.Add(more); used > c.budget.limit && used > c.drawn+more {
			c.budget.used.Add(-more)
			return false
		}
		c.drawn += more
	}
	c.bytes += int64(n)
	return true
}

func (c *claim) release() {
	if c.drawn > 0 {
		c.budget.used.Add(-c.drawn)
	}
	c.bytes, c.drawn = 0, 0
}

// Why readBody stopped early.
var (
	errOverLimit  = errors.New("over the limit")
	errOverBudget = errors.New("over the budget")
)

func busy() *client.Error {
	return problem(client.ErrBusy, "this node is holding too many large requests; try again")
}

// readBody reads a body of up to limit bytes. With errOverLimit or errOverBudget it returns what it
// has read, and the rest can still be read.
func (s *Server) readBody(w http.ResponseWriter, r *http.Request, limit int64, held *claim) ([]byte, error) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	if r.ContentLength > limit {
		return nil, errOverLimit
	}
	most := limit + 1
	if r.ContentLength > 0 {
		most = r.ContentLength
	}
	var body []byte
	for {
		if len(body) == cap(body) {
			size := int(min(most, max(freeBytes, 4*int64(len(body)))))
			if !held.grow(size - len(body)) {
				return body, errOverBudget
			}
			if len(body) > 0 {
				s.allowRead(w) // progress earns more time, and a trickle does not
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case int64(len(body)) > limit:
			return body, errOverLimit
		case err == io.EOF || int64(len(body)) == r.ContentLength:
			return body, nil
		case err != nil:
			return nil, s.cutShort(err)
		}
	}
}

// discardBody reads for a moment what is left of a body, before a connection that the client asked
// to have closed is. Unread bytes would reset it, and the client would lose an early refusal.
// net/http takes this care only of connections that were to stay open.
func discardBody(w http.ResponseWriter, r *http.Request) {
	const moment = 500 * time.Millisecond
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(moment))
	_, _ = io.Copy(io.Discard, r.Body) // the answer stands either way
}

// cutShort explains a failure to read a body.
func (s *Server) cutShort(err error) *client.Error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return problem(client.ErrSlowRequest, "the body stalled for %v", s.patience)
	}
	return problem(client.ErrInvalid, "the body was cut short: %v", err)
}

// streamReader gives a client its time for each piece of a body, however long the whole is.
// Another goroutine may read it, until stop.
type streamReader struct {
	server *Server
	w      http.ResponseWriter
	body   io.Reader

	mu      sync.Mutex
	touched bool
	// err, once set, keeps a deadline from outliving the body and ending the request.
	err error
}

func (s *streamReader) Read(p []byte) (int, error) {
	s.mu.Lock()
	err := s.err
	if s.touched = true; err == nil {
		s.server.allowRead(s.w)
	}
	s.mu.Unlock()
	if err != nil {
		return 0, err
	}
	n, err := s.body.Read(p)
	if err != nil {
		s.end(err)
	}
	return n, err
}

func (s *streamReader) end(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
}

func (s *streamReader) stop() { s.end(http.ErrBodyReadAfterClose) }

// started reports whether any of the body has been asked for, and so cannot be had again.
func (s *streamReader) started() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.touched
}
