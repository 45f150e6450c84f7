//go:build !linux

package partner

import (
	"net"
	"syscall"
)

func askForStamps(_, _ string, _ syscall.RawConn) error { return nil }

func stampedRead(conn net.Conn) readFunc { return plainRead(conn) }
