package shaper

import (
	"fmt"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/observe"
)

// known is a route's state as this node last saw it. A change can be seen in three places (an
// Append, a reading of the store, the local owner), and this makes one event of it.
type known struct {
	mu    sync.Mutex
	depth int
	on    map[observe.Kind]bool
	owner string
	// told is when this node last made a change itself.
	told time.Time
}

func (k *known) level() (depth int, pressed bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.depth, k.on[observe.Backpressure]
}

// change publishes a state if it is news, and reports whether it was. The caller holds known.mu,
// which keeps the events in order.
func (r *Route) change(kind observe.Kind, on bool, detail string) (observe.Event, bool) {
	k := &r.known
	if k.on[kind] == on && (kind != observe.Owner || !on || k.owner == detail) {
		return observe.Event{}, false
	}
	if k.on == nil {
		k.on = map[observe.Kind]bool{}
	}
	if k.on[kind] = on; kind == observe.Owner {
		k.owner = detail
	}
	event := observe.Event{Route: r.name, Kind: kind, On: on, Detail: detail, At: time.Now()}
	r.engine.events.publish(event)
	return event, true
}

// noticeLevel takes in the depth and backpressure that the store has just given.
func (r *Route) noticeLevel(s *settings, depth int, pressed bool) {
	k := &r.known
	k.mu.Lock()
	defer k.mu.Unlock()
	k.depth = depth
	if k.on[observe.Backpressure] == pressed {
		return
	}
	event, _ := r.change(observe.Backpressure, pressed, fmt.Sprintf("depth %d of %d", depth, s.bounds.Max))
	r.observer.Changed(event)
	if pressed {
		r.log.Warn("backpressure is on", "depth", depth)
		r.chores.raise()
	} else {
		r.log.Info("backpressure is off", "depth", depth)
	}
}

// noticeAppend is noticeLevel for the answer to an Append. Answers can overtake each other, so one
// from just below the threshold is not taken to mean that backpressure has gone off again.
func (r *Route) noticeAppend(s *settings, appended *queue.Appended) {
	_, was := r.known.level()
	r.noticeLevel(s, appended.Depth, appended.Backpressure || s.bounds.Pressed(was, appended.Depth))
}

// noticeState takes in a reading of the store. What this node has changed during the reading, and
// what its own owner tells it, is newer than that.
func (r *Route) noticeState(v *view) {
	current := v.writes == r.views.writes.Load()
	if current {
		r.noticeLevel(r.settings.Load(), v.Depth, v.Backpressure)
	}
	k := &r.known
	k.mu.Lock()
	defer k.mu.Unlock()
	if v.began.After(k.told) {
		r.change(observe.Pause, v.board.Paused, "")
	}
	self := r.engine.options.Node
	if !v.began.After(k.told) || k.on[observe.Owner] && k.owner == self || v.Owner != nil && v.Owner.Node == self {
		return
	}
	if v.Owner == nil {
		r.change(observe.Owner, false, k.owner)
		return
	}
	r.change(observe.Owner, true, v.Owner.Node)
	if report := v.board.Report; report != nil {
		r.change(observe.Breaker, report.BreakerOpen, report.LastError)
		var detail string
		if report.ThrottledFor > 0 {
			detail = "for " + report.ThrottledFor.Round(time.Millisecond).String()
		}
		r.change(observe.Throttle, report.ThrottledFor > 0, detail)
	}
}

// tell takes in a change that was made on this node.
func (r *Route) tell(kind observe.Kind, on bool, detail string) {
	r.views.wrote()
	r.known.mu.Lock()
	defer r.known.mu.Unlock()
	r.known.told = time.Now()
	r.change(kind, on, detail)
}

// listener is what the local owner reports to.
type listener struct{ route *Route }

func (l listener) Accepted(jobs int)               { l.route.accepted(jobs) }
func (l listener) Refused(reason string, jobs int) { l.route.refused(reason, jobs) }

func (l listener) DeadLettered(reason queue.Reason, jobs int) {
	l.route.views.wrote()
	l.route.observer.DeadLettered(reason, jobs)
}

func (l listener) Attempted(attempt observe.Attempt) { l.route.observer.Attempted(attempt) }

func (l listener) Changed(event observe.Event) {
	detail := event.Detail
	if event.Kind == observe.Owner {
		detail = l.route.engine.options.Node
	}
	l.route.tell(event.Kind, event.On, detail)
	l.route.observer.Changed(event)
}
