package owner

import (
	"context"
	"time"
)

// alarm is how the pacer sleeps.
type alarm interface {
	// sleep returns after d, or once interrupt has been called since it last returned.
	sleep(d time.Duration)
	// interrupt may be called from any goroutine, also after close.
	interrupt()
	close()
}

// plainAlarm is on Go's own timers, which may wake a millisecond late.
type plainAlarm struct{ interrupted signal }

func newPlainAlarm() alarm { return plainAlarm{newSignal()} }

func (a plainAlarm) sleep(d time.Duration) { a.interrupted.waitAtMost(context.Background(), d) }
func (a plainAlarm) interrupt()            { a.interrupted.raise() }
func (a plainAlarm) close()                {}
