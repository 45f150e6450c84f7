package shaper

import (
	"context"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/ingress"
)

// pressedPeriod is how often a route under backpressure is read, to see it go off.
const pressedPeriod = time.Second

// confer keeps this node and the others informed through the board, so that no submission has to
// wait for that: it posts totals and ingress demand, and reads theirs. With nothing to say and no
// ingress limit it does not touch the store. A round that fails is made good by the next.
func (r *Route) confer(ctx context.Context) {
	var posted time.Time
	for {
		wait := r.round(ctx, &posted)
		if sleep(ctx, ingress.BusyPeriod) != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-r.chores:
		case <-time.After(wait - ingress.BusyPeriod):
		}
	}
}

// round returns the longest time until the next. posted is when the totals were last posted.
func (r *Route) round(ctx context.Context, posted *time.Time) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()
	s, now, wait := r.settings.Load(), time.Now(), totalsTTL/4
	var notes []queue.Note
	if since := now.Sub(*posted); since >= totalsPeriod && r.totals.unposted.Swap(false) || since > totalsTTL/2 && !posted.IsZero() {
		notes, *posted = append(notes, r.totals.note(r.instance)), now
	}
	if s.gate != nil {
		wait = ingress.IdlePeriod
		if note, changed := s.gate.Note(now); changed {
			notes, wait = append(notes, note), ingress.BusyPeriod
		}
	}
	if len(notes) > 0 && s.store.Post(ctx, notes, false) != nil {
		r.totals.unposted.Store(true)
	}
	if _, pressed := r.known.level(); s.gate != nil {
		r.views.wanted.Store(false)
		if v, err := r.view(ctx, 0); err == nil {
			s.gate.Hear(time.Now(), &v.State)
		}
	} else if v := r.views.latest.Load(); r.views.wanted.Swap(false) || pressed && (v == nil || now.Sub(v.began) >= pressedPeriod) {
		_, _ = r.view(ctx, viewAge) // reading it is all that is needed
	}
	if _, pressed := r.known.level(); pressed {
		wait = min(wait, pressedPeriod)
	}
	if r.totals.unposted.Load() {
		wait = min(wait, max(0, totalsPeriod-time.Since(*posted)))
	}
	return wait
}

// postLastTotals adds what was counted while the route stopped. It does not hold up a stop for long.
func (r *Route) postLastTotals(ctx context.Context) {
	if r.totals.unposted.Swap(false) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), totalsPeriod)
		defer cancel()
		_ = r.settings.Load().store.Post(ctx, []queue.Note{r.totals.note(r.instance)}, false) // only a chart is the worse for it
	}
}
