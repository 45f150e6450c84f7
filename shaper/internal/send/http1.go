package send

import (
	"bufio"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httputil"
	"sync"
)

// maxReplyHeader bounds a reply's header, together with any 1xx replies before it.
const maxReplyHeader = 256 << 10

var (
	errLongHeader = errors.New("the header of the partner's reply is over 256 KB")

	// http.ReadResponse needs the request only to know whether a body follows.
	headRequest, otherRequest = &http.Request{Method: http.MethodHead}, &http.Request{}
)

// http1 carries one request at a time. The pacer writes it, and the connection's own goroutine
// reads the reply, or finds that the idle connection has closed.
type http1 struct {
	*link
	limit  io.LimitedReader
	reader *bufio.Reader
	sever  func()

	// mu is held through the first write, so that the reader finds either a request that was
	// written or none.
	mu      sync.Mutex
	current *Request
	// uploaded is nil if the first write was the whole request, and else gets whether the rest went.
	uploaded chan bool
	dead     bool
}

func newHTTP1(l *link) *http1 {
	h := &http1{link: l, limit: io.LimitedReader{R: l.conn}, sever: l.socket.shut}
	h.reader = bufio.NewReader(&h.limit)
	return h
}

func (h *http1) multiplexed() bool { return false }

func (h *http1) room(busy int) int { return 1 - busy }

func (h *http1) start(r *Request) bool {
	first := min(len(r.head), firstWrite)
	h.mu.Lock()
	if !h.dead {
		_, err := h.conn.Write(r.head[:first])
		h.dead = err != nil
	}
	if h.dead {
		h.mu.Unlock()
		h.pool.release(h.link, false, 0)
		return false
	}
	defer h.mu.Unlock()
	r.begin(h.sever)
	h.current, h.uploaded = r, nil
	if first == len(r.head) && len(r.tail) == 0 && r.Rest == nil && !h.socket.stalled() {
		return true
	}
	uploaded := make(chan bool, 1)
	h.uploaded = uploaded
	upload := func() { uploaded <- h.upload(r, r.head[first:]) == nil }
	if r.Rest == nil {
		h.pool.crew.start(upload)
	} else {
		go upload() // only the owner of Rest can end a read of it, so Close cannot wait for this
	}
	return true
}

// upload writes what the first write left. A failed write does not end the exchange: the partner
// may have answered early, and the reader will find out.
func (h *http1) upload(r *Request, head []byte) error {
	if _, err := h.conn.Write(head); err != nil {
		return err
	}
	body := r.body(r.tail, h.socket)
	if r.length() >= 0 {
		if _, err := io.Copy(struct{ io.Writer }{h.conn}, body); err != nil {
			return err
		}
		return h.socket.drain()
	}
	whole := bufio.NewWriterSize(h.conn, uploadChunk+32) // one write for a chunk and its framing
	chunks, buffer := httputil.NewChunkedWriter(whole), make([]byte, uploadChunk)
	for {
		n, err := body.Read(buffer)
		_, _ = chunks.Write(buffer[:n]) // whole keeps the error for Flush
		if errors.Is(err, io.EOF) {
			_, _ = whole.WriteString("0\r\n\r\n")
			return errors.Join(whole.Flush(), h.socket.drain())
		}
		if err := errors.Join(err, whole.Flush()); err != nil {
			return err
		}
	}
}

func (h *http1) serve() {
	for {
		h.limit.N = maxReplyHeader
		_, err := h.reader.Peek(1)
		h.mu.Lock()
		r, uploaded := h.current, h.uploaded
		h.current, h.dead = nil, r == nil || err != nil
		h.mu.Unlock()
		if r == nil { // closed, or bytes that nobody asked for
			h.pool.lose(h.link, err)
			return
		}
		var resp *http.Response
		if err == nil {
			resp, err = h.readHeader(r) //nolint:bodyclose // closing would read an endless body to its end
		}
		if err != nil {
			r.fail(h.link, err)
			return
		}
		took, keep := r.took(), false
		r.receive(resp, h.reader.Buffered(), func(whole bool) {
			keep = whole && h.finishUpload(uploaded, resp.StatusCode) && h.reader.Buffered() == 0
			keep = r.end() && keep && !resp.Close && resp.StatusCode != http.StatusSwitchingProtocols
			h.pool.release(h.link, keep, took)
		})
		if !keep {
			return
		}
	}
}

func (h *http1) readHeader(r *Request) (*http.Response, error) {
	asked := otherRequest
	if r.Job.Method == http.MethodHead {
		asked = headRequest
	}
	for {
		resp, err := http.ReadResponse(h.reader, asked)
		switch {
		case err != nil && h.limit.N <= 0:
			return nil, errLongHeader
		case err != nil:
			return nil, err
		case resp.StatusCode/100 != 1 || resp.StatusCode == http.StatusSwitchingProtocols:
			h.limit.N = math.MaxInt64
			return resp, nil
		}
		r.hear()
	}
}

// finishUpload reports whether the whole request was written. A partner that accepts a request
// before it has read it must still get all of it; one that refuses it need not.
func (h *http1) finishUpload(uploaded chan bool, status int) bool {
	if uploaded == nil || status/100 != 2 && len(uploaded) == 0 {
		return uploaded == nil
	}
	select {
	case ok := <-uploaded:
		return ok
	case <-h.socket.closed:
		return false
	}
}
