//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

// StartGroup is Start for a program that starts others, such as a shell. KillGroup ends them all.
func StartGroup(dir string, cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return Start(dir, cmd)
}

// KillGroup is Kill for a process from StartGroup, and for all that it has started.
func (p *Process) KillGroup() {
	if !p.Ended() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // fails only if they have all ended
	}
	<-p.ended
}
