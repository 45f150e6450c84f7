package send

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

const uploadChunk = 32 << 10

// upload is the source of a body that goes out after the first write. It gives no more until the
// partner has taken what went before, which bounds the socket's backlog.
type upload struct {
	request *Request
	socket  *socket
	start   bytes.Reader
	// left is how much Rest still owes, or -1.
	left int64
}

func (r *Request) body(start []byte, s *socket) *upload {
	u := &upload{request: r, socket: s, left: -1}
	u.start.Reset(start)
	if length := r.length(); length >= 0 {
		u.left = max(0, length-int64(len(r.Job.Body)))
	}
	return u
}

func (u *upload) Read(p []byte) (int, error) {
	r := u.request
	if err := u.socket.drain(); err != nil {
		return 0, err
	}
	r.hear()
	p = p[:min(len(p), uploadChunk)]
	if u.start.Len() > 0 || u.left == 0 {
		return u.start.Read(p)
	}
	if u.left > 0 {
		p = p[:min(int64(len(p)), u.left)]
	}
	r.hold()
	n, err := r.Rest.Read(p)
	r.resume()
	if u.left > 0 {
		if u.left -= int64(n); u.left > 0 && errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.cut(fmt.Errorf("%w: %w", errCaller, err))
	}
	return n, err
}
