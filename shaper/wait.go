package shaper

import (
	"context"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/egressshaper/egress-shaper/backpressure"
	"github.com/egressshaper/egress-shaper/shaper/internal/ingress"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// waits is what a route remembers between submissions, to make its estimates better.
type waits struct {
	mu     sync.Mutex
	recent backpressure.Backlog
	line   backpressure.Line
	// keyLines are shared by the keys that hash alike, which bounds them.
	keyLines [16]backpressure.Line
}

func (w *waits) remember(recent backpressure.Backlog) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.recent = recent
}

// retryAfter places a refused job in the route's line or, with a key, in that key's.
func (w *waits) retryAfter(now time.Time, key string, room backpressure.Room) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if key == "" {
		return w.line.Join(now, room)
	}
	return w.keyLines[xxhash.Sum64String(key)%uint64(len(w.keyLines))].Join(now, room)
}

// forecast starts a forecast at a depth, from what is at hand. It does no I/O.
func (r *Route) forecast(s *settings, depth int, now time.Time) backpressure.Forecast {
	v := r.views.good.Load()
	known := backpressure.View{Now: now, Depth: depth, Report: r.reportAt(v, now)}
	if known.Report == nil && v != nil && v.board.Paused {
		known.Report = &route.Report{HeldBy: route.HoldPaused}
	}
	r.waits.mu.Lock()
	known.Recent = r.waits.recent
	r.waits.mu.Unlock()
	return s.model.Forecast(&known)
}

// keepInformed has another node's report read in the background, if the one at hand is old.
func (r *Route) keepInformed(now time.Time) {
	if v := r.views.latest.Load(); (v == nil || now.Sub(v.began) > 2*viewAge) && r.report() == nil {
		r.views.wanted.Store(true)
		r.chores.raise()
	}
}

// Level returns how full the route is, with the X-RateLimit figures of its queue.
func (r *Route) Level(ctx context.Context) (Level, error) {
	v, err := r.view(ctx, viewAge)
	if err != nil {
		return Level{}, err
	}
	s := r.settings.Load()
	forecast := r.forecast(s, v.Depth, time.Now())
	return queueLevel(s, &forecast, v.Depth, v.Backpressure), nil
}

func queueLevel(s *settings, forecast *backpressure.Forecast, depth int, pressed bool) Level {
	level := Level{
		Depth: depth, Backpressure: pressed,
		Limit: s.bounds.Max, Remaining: max(0, s.bounds.Max-depth), Reset: backpressure.Seconds(forecast.Empty()),
	}
	if pressed {
		level.RetryAfter = max(1, backpressure.Seconds(forecast.Relief().First))
	}
	return level
}

// lastLevel is the level where the store was not asked: as this node last saw it.
func (r *Route) lastLevel(s *settings, now time.Time) Level {
	depth, pressed := r.known.level()
	forecast := r.forecast(s, depth, now)
	return queueLevel(s, &forecast, depth, pressed)
}

// under returns the level with the X-RateLimit figures of the ingress limit.
func (l Level) under(grant *ingress.Grant) Level {
	l.Limit, l.Remaining, l.Reset = grant.Limit, grant.Remaining, backpressure.Seconds(grant.Reset)
	return l
}
