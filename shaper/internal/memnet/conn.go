package memnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// Buffer is how many bytes a connection holds in each direction before a write waits.
const Buffer = 256 << 10

// conn is one end of a connection. Both ends share changed, and its lock.
type conn struct {
	changed       *sync.Cond
	peer          *conn
	addr          address
	inbox         bytes.Buffer
	closed        bool
	reads, writes deadline
}

type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

func pair(addr address) (client, server *conn) {
	changed := sync.NewCond(new(sync.Mutex))
	client = &conn{changed: changed, addr: "127.0.0.1:1"}
	server = &conn{changed: changed, addr: addr, peer: client}
	client.peer = server
	return client, server
}

func (c *conn) failure(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Addr: c.peer.addr, Err: err}
}

func (c *conn) Read(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		switch {
		case c.closed:
			return 0, c.failure("read", net.ErrClosed)
		case c.reads.passed():
			return 0, c.failure("read", os.ErrDeadlineExceeded)
		case c.inbox.Len() > 0 || len(p) == 0:
			c.changed.Broadcast()
			return c.inbox.Read(p)
		case c.peer.closed:
			return 0, io.EOF
		}
		c.changed.Wait()
	}
}

func (c *conn) Write(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for written := 0; ; c.changed.Wait() {
		n, err := c.put(p[written:])
		if written += n; err != nil || written == len(p) {
			return written, err
		}
	}
}

// TryWrite writes what the buffer takes at once, as a write to a non-blocking socket does.
func (c *conn) TryWrite(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	return c.put(p)
}

func (c *conn) put(p []byte) (int, error) {
	switch {
	case c.closed:
		return 0, c.failure("write", net.ErrClosed)
	case c.writes.passed():
		return 0, c.failure("write", os.ErrDeadlineExceeded)
	case c.peer.closed:
		return 0, c.failure("write", syscall.EPIPE)
	}
	n, _ := c.peer.inbox.Write(p[:min(len(p), Buffer-c.peer.inbox.Len())])
	if n > 0 {
		c.changed.Broadcast()
	}
	return n, nil
}

func (c *conn) Close() error {
	c.changed.L.Lock()
	c.closed = true
	c.changed.L.Unlock()
	return c.SetDeadline(time.Time{})
}

func (c *conn) set(d *deadline, at time.Time) error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = deadline{at: at}
	if wait := time.Until(at); wait > 0 && !c.closed {
		d.timer = time.AfterFunc(wait, func() {
			c.changed.L.Lock()
			defer c.changed.L.Unlock()
			c.changed.Broadcast()
		})
	}
	c.changed.Broadcast()
	return nil
}

func (c *conn) SetDeadline(at time.Time) error {
	_ = c.set(&c.reads, at)
	return c.set(&c.writes, at)
}

func (c *conn) SetReadDeadline(at time.Time) error  { return c.set(&c.reads, at) }
func (c *conn) SetWriteDeadline(at time.Time) error { return c.set(&c.writes, at) }
func (c *conn) LocalAddr() net.Addr                 { return c.addr }
func (c *conn) RemoteAddr() net.Addr                { return c.peer.addr }
