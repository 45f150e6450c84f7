package embedded

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/egressshaper/egress-shaper/queue"
)

// stall keeps the writer busy, as a slow disk would, while each task goes to wait for it in turn.
func (f fixture) stall(tasks ...func()) {
	var running sync.WaitGroup
	resume := make(chan struct{})
	running.Go(func() { _ = f.control(f.Context(), func(*edit) error { <-resume; return nil }) })
	for _, task := range tasks {
		synctest.Wait()
		running.Go(task)
	}
	synctest.Wait()
	close(resume)
	running.Wait()
}

func TestWaitingChangesShareACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, t.TempDir())
		before, _ := f.file()
		var producers []func()
		for i := range 64 {
			producers = append(producers, func() { f.add(batchOf(strconv.Itoa(i)+"-", 1, 200)) })
		}
		f.stall(producers...)
		if after, _ := f.file(); after != before+1 || f.state().Depth != 64 {
			t.Fatalf("%d jobs took %d commits", f.state().Depth, after-before)
		}
	})
}

func TestControlDoesNotWaitBehindAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, t.TempDir())
		var tasks []func()
		for i := range 3 {
			tasks = append(tasks, func() { f.add(batchOf(strconv.Itoa(i)+"-", 12, 900_000)) })
		}
		ahead := 0
		f.stall(append(tasks, func() { ahead = f.state().Depth })...)
		if ahead*900_000 > 2*commitLoad || f.state().Depth != 36 {
			t.Fatalf("%d of %d large jobs went ahead", ahead, f.state().Depth)
		}
	})
}

func TestAFailedCommitLeavesNoTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, t.TempDir())
		f.add(batchOf("old", 2, 200))
		found, err := f.Lookup(t.Context(), "old0")
		check(t, err)

		limit := func(size int) {
			check(t, f.control(t.Context(), func(*edit) error { f.backend.file.db.MaxSize = size; return nil }))
		}
		_, used := f.file()
		limit(int(used) + growStep)
		var appendErr, settleErr error
		f.stall(
			func() { _, appendErr = f.Append(t.Context(), batchOf("new", 5, 900_000), roomy) },
			func() {
				settleErr = f.Settle(t.Context(), []queue.Settlement{{Position: found.Position, ID: "old0", State: queue.Cancelled}})
			},
		)
		if appendErr == nil || settleErr != nil {
			t.Fatalf("the jobs that do not fit gave %v, and the outcome beside them %v", appendErr, settleErr)
		}
		limit(0)
		if got := f.add(batchOf("new", 1, 1)).Results[0]; got != (queue.Result{ID: "new0", Depth: 2, KeyDepth: 2}) {
			t.Fatalf("sent again, the job gave %+v", got)
		}
	})
}

func TestAChangeGivenUpIsNotApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, t.TempDir())
		ctx, cancel := context.WithCancel(t.Context())
		var err error
		f.stall(func() { _, err = f.Append(ctx, batchOf("j", 1, 1), roomy) }, cancel)
		if !errors.Is(err, context.Canceled) || f.state().Depth != 0 {
			t.Fatalf("got %v, and the depth is %d", err, f.state().Depth)
		}
	})
}
