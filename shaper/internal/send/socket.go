package send

import (
	"errors"
	"net"
	"sync"
)

// maxBacklog bounds what a socket holds for a partner that does not read.
const maxBacklog = 32 << 20

var errBacklog = errors.New("the partner has stopped reading")

// socket is a connection whose Write never waits: what the network does not take at once is kept,
// and written by a goroutine. It lies under TLS, so that the pacer may write through that too.
type socket struct {
	net.Conn
	crew *crew
	// try writes what the network takes at once.
	try    func([]byte) (int, error)
	closed chan struct{}
	shut   func()

	mu      sync.Mutex
	backlog []byte
	// flushed is nil unless there is a backlog, and is closed when that has gone.
	flushed chan struct{}
	drained func()
	err     error
}

func newSocket(conn net.Conn, crew *crew) *socket {
	s := &socket{Conn: conn, crew: crew, closed: make(chan struct{})}
	if own, ok := conn.(interface{ TryWrite([]byte) (int, error) }); ok {
		s.try = own.TryWrite
	} else {
		s.try = tryWriter(conn)
	}
	s.shut = sync.OnceFunc(func() {
		_ = conn.Close()
		close(s.closed)
	})
	return s
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && len(s.backlog) > maxBacklog {
		s.err = errBacklog
	}
	if s.err != nil {
		return 0, s.err
	}
	n := 0
	if s.flushed == nil {
		if n, s.err = s.try(p); s.err != nil || n == len(p) {
			return n, s.err
		}
		s.flushed = make(chan struct{})
		s.crew.start(s.flush)
	}
	s.backlog = append(s.backlog, p[n:]...)
	return len(p), nil
}

func (s *socket) flush() {
	s.mu.Lock()
	for len(s.backlog) > 0 && s.err == nil {
		pending := s.backlog
		s.backlog = nil
		s.mu.Unlock()
		_, err := s.Conn.Write(pending)
		s.mu.Lock()
		s.err = errors.Join(s.err, err)
	}
	close(s.flushed)
	s.flushed, s.backlog = nil, nil
	drained := s.drained
	s.mu.Unlock()
	if drained != nil {
		drained()
	}
}

// stalled reports whether a write would queue behind others.
func (s *socket) stalled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.flushed != nil
}

// drain waits until the network has taken the backlog, or the socket has failed.
func (s *socket) drain() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if flushed := s.flushed; flushed != nil {
		s.mu.Unlock()
		<-flushed
		s.mu.Lock()
	}
	return s.err
}

// onDrained has f called each time that a backlog has gone.
func (s *socket) onDrained(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drained = f
}
