package partner

import (
	"net"
	"time"
)

// readFunc reads a connection and says when the bytes came, in Unix nanoseconds.
type readFunc func(p []byte) (n int, at int64, err error)

// stampedReader remembers when the last bytes that it read came.
type stampedReader struct {
	read readFunc
	last int64
}

func (s *stampedReader) Read(p []byte) (n int, err error) {
	n, s.last, err = s.read(p)
	return n, err
}

func plainRead(conn net.Conn) readFunc {
	return func(p []byte) (int, int64, error) {
		n, err := conn.Read(p)
		return n, time.Now().UnixNano(), err
	}
}
