//go:build unix

package send

import (
	"errors"
	"net"
	"syscall"
)

// tryWriter returns a function that writes what the kernel takes at once. It is not safe for
// concurrent use.
func tryWriter(conn net.Conn) func([]byte) (int, error) {
	tcp, ok := conn.(*net.TCPConn) // a wrapper must see its own writes
	if !ok {
		return conn.Write
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn.Write
	}
	var data []byte
	var n int
	write := func(fd uintptr) bool {
		n, err = syscall.Write(int(fd), data)
		return true
	}
	return func(p []byte) (int, error) {
		data = p
		closed := raw.Write(write)
		data = nil
		switch {
		case closed != nil:
			return 0, closed
		case err == nil:
			return n, nil
		case errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR):
			return 0, nil
		}
		return 0, &net.OpError{Op: "write", Net: "tcp", Addr: conn.RemoteAddr(), Err: err}
	}
}

// descriptorLimit returns how many files the process may have open.
func descriptorLimit() int64 {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // on failure the usual limit stands
	return int64(min(limit.Cur, 1<<30))
}
