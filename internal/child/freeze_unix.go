//go:build unix

package child

import (
	"syscall"
	"time"
)

// Freeze stops the process for a while, as a paused virtual machine would.
func (p *Process) Freeze(span time.Duration) {
	p.Signal(syscall.SIGSTOP)
	time.Sleep(span)
	p.Signal(syscall.SIGCONT)
}
