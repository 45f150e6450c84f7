package owner

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// timerAlarm sleeps on a timerfd through Go's poller, which wakes within microseconds.
type timerAlarm struct {
	fd      int
	file    *os.File
	expired [8]byte
}

func newAlarm() (alarm, error) {
	// A clock with no monotonic reading is a virtual one, which the kernel's timers do not follow.
	if now := time.Now(); now == now.Round(0) { //nolint:staticcheck // Equal ignores the reading in question
		return newPlainAlarm(), nil
	}
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating the pacer's timer: %w", err)
	}
	return &timerAlarm{fd: fd, file: os.NewFile(uintptr(fd), "pacer")}, nil
}

// sleep ignores errors: any early return is safe, since the pacer reads the clock again.
func (a *timerAlarm) sleep(d time.Duration) {
	_ = unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
	if _, err := a.file.Read(a.expired[:]); err != nil {
		_ = a.file.SetReadDeadline(time.Time{})
	}
}

// interrupt ends the read with a deadline in the past, which takes no system call.
func (a *timerAlarm) interrupt() { _ = a.file.SetReadDeadline(time.Unix(1, 0)) }

func (a *timerAlarm) close() { _ = a.file.Close() }
