package dlq

import (
	"context"
	"log/slog"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// idleCheck is the longest that the keeper goes without a look at the store.
	idleCheck = time.Minute
	// recheck follows every wake, as a letter can be stored just after the settling that woke the keeper.
	recheck = time.Second
	// A busy route wakes the keeper at every settle. It looks no more often than this, with and
	// without letters that wait for room.
	busyGap = 20 * time.Millisecond
	calmGap = 250 * time.Millisecond
)

// Keeper does the owner's part for a route's letters: retention, replays and auto_replay.
type Keeper struct {
	// Current returns the route as it is now. Another *route.Config means that it was reloaded.
	Current func() (queue.Store, *route.Config)
	// Reloaded, if not nil, fires after a reload.
	Reloaded <-chan struct{}
	Log      *slog.Logger
}

// keeper is the state of one Run. Its cursors only move forward, so each letter is read about once.
type keeper struct {
	store   queue.Store
	config  *route.Config
	checker *route.Checker
	log     *slog.Logger

	expired    queue.Position
	expiry     time.Time
	expireSize int
	deferred   cursor
	replays    map[string]*cursor
}

// cursor is how far a replay has come.
type cursor struct {
	after queue.Position
	// skipped is how many letters its last read passed over, which the next read allows for.
	skipped int
}

// Run works until ctx ends. Only the route's owner runs it. woken fires when the board has changed
// or jobs have finished.
func (kp Keeper) Run(ctx context.Context, woken <-chan struct{}) {
	var k keeper
	timer := time.NewTimer(0)
	defer timer.Stop()
	for failing := false; ; {
		longest := recheck
		select {
		case <-ctx.Done():
			return
		case <-woken:
		case <-kp.Reloaded:
		case <-timer.C:
			longest = idleCheck
		}
		if store, config := kp.Current(); config != k.config {
			k = keeper{store: store, config: config, checker: config.Checker(), log: kp.Log, expireSize: 1}
		}
		again, gap, err := k.pass(ctx)
		if err != nil {
			again, gap = recheck, recheck
			if !failing && ctx.Err() == nil {
				kp.Log.Warn("dead letters cannot be expired or replayed for now", "error", err)
			}
		}
		failing, again = err != nil, min(again, longest)
		gap = min(gap, again)
		timer.Reset(gap)
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			timer.Reset(again - gap)
		}
	}
}

// pass does a bounded amount of each job. It returns the latest and the earliest time for the next.
func (k *keeper) pass(ctx context.Context) (again, gap time.Duration, err error) {
	state, err := k.store.State(ctx, k.config.Bounds())
	if err != nil {
		return 0, 0, err
	}
	pending := orders(&state)
	if again, err = k.expire(ctx, &state, pending); err != nil {
		return 0, 0, err
	}
	auto := k.config.DeadLetterQueue.AutoReplay && state.Letters[queue.Deferred] > 0
	if len(pending) == 0 && !auto {
		return again, calmGap, nil
	}
	room := ceiling(k.config.Bounds()) - state.Depth
	if room <= 0 || state.Backpressure {
		return again, busyGap, nil
	}
	var more bool
	if len(pending) > 0 {
		more, err = k.replay(ctx, pending, room)
	} else {
		more, err = k.autoReplay(ctx, room)
	}
	if more {
		again = 0
	}
	return again, busyGap, err
}

// ceiling is the depth up to which letters are replayed. It is short of the backpressure threshold,
// so that a replay and one live job do not turn it on, and leaves room where there is no threshold.
func ceiling(b queue.Bounds) int {
	if b.On == 0 {
		return max(1, b.Max*3/4)
	}
	return max(1, min(b.On-1, (b.On+b.Off)/2))
}

// replay carries the oldest order forward, and reports whether there is more to do at once.
func (k *keeper) replay(ctx context.Context, pending []order, room int) (bool, error) {
	o := &pending[0]
	at := k.replays[o.name]
	if at == nil {
		at = &cursor{after: o.After}
		k.replays = map[string]*cursor{o.name: at}
	}
	matches := o.matcher()
	ended, full, err := k.feed(ctx, at, o.Until, room, func(l *queue.Letter, _ time.Time) bool {
		l.Job.Delay = 0
		return matches(l) && o.wants(l)
	})
	if err != nil || !ended {
		return !full, err
	}
	if err := k.store.Post(ctx, []queue.Note{{Name: o.name}}, false); err != nil {
		return false, err
	}
	k.log.Info("replay finished", "reason", o.Reason, "ids", len(o.IDs))
	return true, nil
}

// autoReplay feeds deferred overflow back. Nobody asked for these jobs early, so they keep what is
// left of their delay.
func (k *keeper) autoReplay(ctx context.Context, room int) (bool, error) {
	ended, full, err := k.feed(ctx, &k.deferred, endless, room, func(l *queue.Letter, now time.Time) bool {
		l.Job.Delay = max(0, l.Job.Delay-max(0, now.Sub(l.At)))
		return l.Class == queue.Deferred
	})
	return !ended && !full, err
}

var endless = queue.Position{Major: ^uint64(0), Minor: ^uint64(0)}

// feed reads one run of letters and queues up to room of those that take picks, which may alter their jobs.
// It reports whether it has reached until or the last letter, and whether it has used up the room.
func (k *keeper) feed(ctx context.Context, at *cursor, until queue.Position, room int, take func(*queue.Letter, time.Time) bool) (ended, full bool, err error) {
	read, err := k.store.Letters(ctx, at.after, min(room+2*at.skipped, scanSize))
	if err != nil {
		return false, false, err
	}
	var batch []queue.Submission
	next := cursor{after: at.after}
	ended = len(read.Letters) == 0
	for i := 0; i < len(read.Letters) && len(batch) < room && !ended; i++ {
		l := &read.Letters[i]
		if l.Position.Compare(until) <= 0 && take(l, read.Now) && sendable(l, k.checker) == nil {
			batch = append(batch, queue.Submission{Job: l.Job, Replay: l.Position})
		} else {
			next.skipped++
		}
		next.after, ended = l.Position, l.Position.Compare(until) >= 0
	}
	if len(batch) > 0 {
		bounds := k.config.Bounds()
		bounds.Max, bounds.Shed = ceiling(bounds), false
		appended, err := k.store.Append(ctx, batch, bounds)
		if err != nil {
			return false, false, err
		}
		for i, result := range appended.Results {
			if result.Verdict == queue.Full { // live jobs took the room first
				at.after = before(batch[i].Replay)
				return false, true, nil
			}
		}
	}
	*at = next
	return ended, len(batch) == room, nil
}
