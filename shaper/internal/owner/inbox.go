package owner

import (
	"sync"
	"sync/atomic"
	"time"
)

// task runs on the pacer's goroutine.
type task func(now time.Duration)

// urgency is how soon a task must run.
type urgency uint8

const (
	// routine tasks can wait for a slot that is about to come.
	routine urgency = iota
	// prompt tasks wake the pacer.
	prompt
	// urgent tasks run before anything more is sent.
	urgent
)

// inbox is how other goroutines reach the pacer.
type inbox struct {
	alarm  alarm
	urgent atomic.Bool

	mu     sync.Mutex
	tasks  []task
	spare  []task
	woken  bool    // since the pacer last looked
	asleep bool    // and not yet interrupted
	wakeOn urgency // the least that interrupts this sleep
	closed bool
}

// post queues a task. It reports false when the pacer has gone.
func (in *inbox) post(level urgency, t task) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return false
	}
	in.tasks = append(in.tasks, t)
	if level == urgent {
		in.urgent.Store(true)
	}
	in.rouse(level)
	return true
}

// wake has the pacer look again at what it is waiting for.
func (in *inbox) wake() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.woken = true
	in.rouse(routine)
}

func (in *inbox) rouse(level urgency) {
	if in.asleep && level >= in.wakeOn {
		in.asleep = false
		in.alarm.interrupt()
	}
}

// drain runs the waiting tasks.
func (in *inbox) drain(now time.Duration) {
	in.mu.Lock()
	tasks := in.tasks
	in.tasks, in.spare, in.woken = in.spare, nil, false
	in.urgent.Store(false)
	in.mu.Unlock()
	for _, t := range tasks {
		t(now)
	}
	clear(tasks)
	in.spare = tasks[:0]
}

// sleep waits for d, or for a task of the given urgency.
func (in *inbox) sleep(d time.Duration, wakeOn urgency) {
	in.mu.Lock()
	if d <= 0 || in.woken || len(in.tasks) > 0 {
		in.mu.Unlock()
		return
	}
	in.asleep, in.wakeOn = true, wakeOn
	in.mu.Unlock()
	in.alarm.sleep(d)
	in.mu.Lock()
	in.asleep = false
	in.mu.Unlock()
}

// close refuses further tasks, and runs those that wait.
func (in *inbox) close(now time.Duration) {
	in.mu.Lock()
	in.closed = true
	in.mu.Unlock()
	in.drain(now)
	in.alarm.close()
}
