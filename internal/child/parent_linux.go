package child

import (
	"cmp"
	"os/exec"
	"syscall"
)

// dieWithParent keeps a test that panics or times out from leaving a process behind.
func dieWithParent(command *exec.Cmd) {
	command.SysProcAttr = cmp.Or(command.SysProcAttr, &syscall.SysProcAttr{})
	command.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
