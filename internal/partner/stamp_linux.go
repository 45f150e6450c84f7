package partner

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"syscall"
	"time"
)

// askForStamps has the kernel stamp every packet on arrival. Accepted sockets inherit the option.
func askForStamps(_, _ string, raw syscall.RawConn) error {
	var optErr error
	err := raw.Control(func(fd uintptr) {
		optErr = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_TIMESTAMPNS, 1)
	})
	return errors.Join(err, optErr)
}

func stampedRead(conn net.Conn) readFunc {
	socket, ok := conn.(*net.TCPConn)
	if !ok {
		return plainRead(conn)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return plainRead(conn)
	}
	oob := make([]byte, 64)
	return func(p []byte) (int, int64, error) {
		var n, oobLen int
		var recvErr error
		err := raw.Read(func(fd uintptr) bool {
			n, oobLen, _, _, recvErr = syscall.Recvmsg(int(fd), p, oob, 0)
			return !errors.Is(recvErr, syscall.EAGAIN)
		})
		header := syscall.CmsgLen(0)
		switch {
		case err != nil || recvErr != nil:
			return 0, 0, errors.Join(err, recvErr)
		case n == 0:
			return 0, 0, io.EOF
		case oobLen < header+16:
			return n, time.Now().UnixNano(), nil
		}
		seconds, nanos := binary.NativeEndian.Uint64(oob[header:]), binary.NativeEndian.Uint64(oob[header+8:])
		return n, int64(seconds*1e9 + nanos), nil
	}
}
