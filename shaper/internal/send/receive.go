package send

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/egressshaper/egress-shaper/shaper/route"
)

// maxDiscard is how much of a job's reply is read past MaxBody to keep the connection.
const maxDiscard = 1 << 20

// receive reads a reply's body and calls done. It calls finish first where it can, so that the
// connection is free when the pacer hears of it; finish is told whether the body was read to its end.
// buffered is how much of the body has already arrived.
func (r *Request) receive(resp *http.Response, buffered int, finish func(whole bool)) {
	r.hear()
	if r.token != nil && resp.StatusCode == http.StatusUnauthorized {
		r.client.tokens.reject(r.token)
	}
	result := Result{Status: resp.StatusCode, Header: resp.Header, ContentLength: resp.ContentLength, key: r.Job.Key, token: r.token}
	empty := resp.Body == http.NoBody
	arrived := resp.ContentLength >= 0 && resp.ContentLength <= int64(buffered)
	needed := !r.Call || needsBody(r.client.rules, resp)
	var raw []byte
	var err error
	switch {
	case empty:
		err = io.EOF
	case needed || arrived:
		// Progress is not heard here, so the timeout bounds the whole of a body that trickles for ever.
		raw, err = readStart(resp.Body, resp.ContentLength)
	}
	if needed {
		result.setBody(raw, errors.Is(err, io.EOF), r.Call)
	}
	switch {
	case !r.Call:
		if err == nil && resp.ContentLength <= maxDiscard {
			_, err = io.CopyN(io.Discard, resp.Body, maxDiscard)
		}
	case errors.Is(err, io.EOF) && r.Rest == nil:
		if result.Stream, result.Arrived = http.NoBody, true; len(raw) > 0 {
			result.Stream = io.NopCloser(bytes.NewReader(raw))
		}
	default:
		s := &stream{request: r, start: raw, body: resp.Body, err: err, ended: make(chan bool, 1)}
		result.Stream = s
		s.serve(result, finish)
		return
	}
	finish(errors.Is(err, io.EOF))
	r.done(result)
}

// readStart reads until it has more than MaxBody. The error is io.EOF if that is the whole body.
func readStart(body io.Reader, length int64) ([]byte, error) {
	if length < 0 {
		length = 511
	}
	start := make([]byte, 0, min(length, MaxBody)+1)
	for len(start) <= MaxBody {
		start = slices.Grow(start, 1)
		n, err := body.Read(start[len(start):cap(start)])
		if start = start[:len(start)+n]; err != nil {
			return start, err
		}
	}
	return start, nil
}

func (r *Result) setBody(body []byte, whole, call bool) {
	if len(body) > 0 && strings.EqualFold(r.Header.Get("Content-Encoding"), "gzip") {
		if plain, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
			body, err = readStart(plain, -1)
			whole = errors.Is(err, io.EOF)
			if !call {
				r.Header.Del("Content-Encoding")
				r.Header.Del("Content-Length")
			}
		}
	}
	r.Body, r.Truncated = body[:min(len(body), MaxBody)], !whole || len(body) > MaxBody
}

// needsBody reports whether a rule must see the body of a reply to a call. Streams of events are
// never held back for one.
func needsBody(rules []route.ThrottleRule, resp *http.Response) bool {
	reads := slices.ContainsFunc(rules, func(rule route.ThrottleRule) bool {
		return (rule.Status == 0 || rule.Status == resp.StatusCode) && (rule.BodyContains != "" || rule.PauseFromBody != "")
	})
	if !reads {
		return false
	}
	kind := strings.ToLower(resp.Header.Get("Content-Type"))
	return !strings.Contains(kind, "event-stream") && !strings.Contains(kind, "ndjson")
}

// stream is the body of a reply to a call.
type stream struct {
	request *Request
	start   []byte
	body    io.Reader
	err     error
	once    sync.Once
	// ended gets whether the body was read to its end.
	ended chan bool
}

// serve hands the stream over, and keeps the connection until it has been read, closed or cut.
func (s *stream) serve(result Result, finish func(whole bool)) {
	r := s.request
	r.hold()
	r.mu.Lock()
	if sever := r.sever; sever != nil {
		r.sever = func() { sever(); s.end(false) }
	} else {
		s.end(false)
	}
	r.mu.Unlock()
	r.done(result)
	whole := false
	select {
	case whole = <-s.ended:
	case <-r.client.crew.ctx.Done():
	}
	r.resume()
	finish(whole)
}

func (s *stream) end(whole bool) { s.once.Do(func() { s.ended <- whole }) }

func (s *stream) Read(p []byte) (n int, err error) {
	if len(s.start) > 0 {
		n = copy(p, s.start)
		s.start = s.start[n:]
		return n, nil
	}
	if s.err == nil {
		s.request.resume()
		n, s.err = s.body.Read(p)
		s.request.hold()
	}
	if s.err == nil {
		return n, nil
	}
	whole := errors.Is(s.err, io.EOF)
	if s.end(whole); whole {
		return n, io.EOF
	}
	return n, s.request.explain(s.err)
}

// Close gives up what is left of the body. It may be called during a Read.
func (s *stream) Close() error {
	s.end(false)
	return nil
}
