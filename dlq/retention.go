package dlq

import (
	"context"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// refusedRetention is how long copies of refused jobs last on a route with no retention_hours.
const refusedRetention = 24 * time.Hour

// Retention returns how long a route keeps the letters of a class, and false if it keeps them for good.
func Retention(config *route.DeadLetterQueue, class queue.Class) (time.Duration, bool) {
	switch {
	case class == queue.Deferred && config.AutoReplay:
		return 0, false
	case config.RetentionHours != nil:
		return time.Duration(min(*config.RetentionHours, 1e6) * float64(time.Hour)), true
	}
	return refusedRetention, class == queue.Refused
}

// expire deletes a run of letters that are past their retention, and returns how soon to call again.
// Every class that expires has the same retention, so it stops at the first that is not due.
func (k *keeper) expire(ctx context.Context, state *queue.State, pending []order) (time.Duration, error) {
	policy := &k.config.DeadLetterQueue
	shortest, _ := Retention(policy, queue.Refused)
	rest, mortal := min(max(shortest, time.Second), idleCheck), 0
	for class, n := range state.Letters {
		if _, expires := Retention(policy, class); expires {
			mortal += n
		}
	}
	if mortal == 0 {
		return rest, nil
	}
	if wait := time.Until(k.expiry); wait > 0 {
		return wait, nil
	}
	read, err := k.store.Letters(ctx, k.expired, k.expireSize)
	if err != nil {
		return 0, err
	}
	var due []queue.Position
	cursor, again := k.expired, time.Duration(0)
	if len(read.Letters) == 0 {
		again = rest
	}
	for i := range read.Letters {
		l := &read.Letters[i]
		if retention, expires := Retention(policy, l.Class); expires {
			if left := retention - read.Now.Sub(l.At); left > 0 {
				again = min(max(left, time.Second), idleCheck)
				break
			}
			if slices.ContainsFunc(pending, func(o order) bool { return o.covers(l) }) {
				again = time.Second // it has been promised a replay
				break
			}
			due = append(due, l.Position)
		}
		cursor = l.Position
	}
	if len(due) > 0 {
		if _, err := k.store.RemoveLetters(ctx, due); err != nil {
			return 0, err
		}
	}
	k.expired, k.expiry, k.expireSize = cursor, time.Now().Add(again), 1
	if again == 0 {
		k.expireSize = min(4*len(read.Letters), scanSize)
	}
	return again, nil
}

func (o *order) covers(l *queue.Letter) bool {
	return l.Position.Compare(o.After) > 0 && l.Position.Compare(o.Until) <= 0 && o.wants(l) && o.matcher()(l)
}
