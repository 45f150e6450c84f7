package shaper

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/board"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// viewAge is how long one reading of a route's state serves, unless this node has written since.
const viewAge = 250 * time.Millisecond

// view is one reading of a route's state in the store. It is never changed once it is shared.
type view struct {
	queue.State
	board board.Board
	err   error
	// began is when the reading began, and writes is the cache's count at that time.
	began  time.Time
	writes uint64
}

// viewCache lets any number of callers share one reading at a time.
type viewCache struct {
	// latest may be a failure, so that callers do not each wait for a store that is away. good never is.
	latest, good atomic.Pointer[view]
	writes       atomic.Uint64
	reading      chan struct{}
	// wanted asks the route's own goroutine for a reading, on behalf of a caller that will not wait.
	wanted atomic.Bool
}

// wrote notes that this node has changed the route, so that no earlier reading is served.
func (c *viewCache) wrote() { c.writes.Add(1) }

// view returns a reading that shows this node's writes so far, and began no more than maxAge ago.
func (r *Route) view(ctx context.Context, maxAge time.Duration) (*view, error) {
	c := &r.views
	since, writes := time.Now().Add(-maxAge), c.writes.Load()
	serves := func(v *view) bool { return v != nil && v.writes >= writes && v.began.After(since) }
	if v := c.latest.Load(); serves(v) {
		return v, v.err
	}
	select {
	case c.reading <- struct{}{}:
		defer func() { <-c.reading }()
	case <-ctx.Done():
		return nil, storeError(ctx.Err())
	}
	if v := c.latest.Load(); serves(v) {
		return v, v.err
	}
	s := r.settings.Load()
	v := &view{began: time.Now(), writes: c.writes.Load()}
	state, err := s.store.State(ctx, s.bounds)
	if v.err = storeError(err); err == nil {
		v.State, v.board = state, board.Read(state)
		if report := v.board.Report; report != nil && (v.Owner == nil || v.Owner.Node != report.Node) {
			v.board.Report = nil // an earlier owner's
		}
		c.good.Store(v)
		r.totals.hear(r.instance, v)
		r.noticeState(v)
	}
	if err == nil || ctx.Err() == nil {
		c.latest.Store(v)
	}
	return v, v.err
}

// reportAt returns the owner's report as of now, or nil if there is none. The view may be nil.
func (r *Route) reportAt(v *view, now time.Time) *route.Report {
	if report := r.report(); report != nil {
		return report
	}
	if v == nil || v.board.Report == nil {
		return nil
	}
	report := *v.board.Report
	report.Caps, report.Busiest = slices.Clone(report.Caps), slices.Clone(report.Busiest)
	report.Age(max(0, now.Sub(v.began)))
	return &report
}
