//go:build !unix

package send

import "net"

// tryWriter relies on Windows taking a write whole unless its buffer is already full, which that
// of an idle connection is not.
func tryWriter(conn net.Conn) func([]byte) (int, error) { return conn.Write }

// descriptorLimit stands in for a limit that Windows does not have.
func descriptorLimit() int64 { return 1 << 16 }
