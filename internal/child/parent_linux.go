package child

import (
	"os/exec"
	"syscall"
)

// dieWithParent keeps a test that panics or times out from leaving a process behind.
func dieWithParent(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
