package shaper

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/queue"
)

// Orphan is a stored route that has jobs or letters, and neither a config here nor an owner
// elsewhere. Configuring a route of that name drains it.
type Orphan struct {
	Name        string `json:"name"`
	Depth       int    `json:"depth"`
	DeadLetters int    `json:"dead_letters"`
}

// orphansAge is how long one search serves, as it opens each orphan and a dashboard asks every second.
const orphansAge = 10 * time.Second

type orphanSearch struct {
	routes *routeTable
	at     time.Time
	found  []Orphan
}

// Orphans lists such routes, by name, as they were since the last reload and within ten seconds.
// It changes nothing in the store.
func (e *Engine) Orphans(ctx context.Context) ([]Orphan, error) {
	routes, search := e.routes.Load(), e.orphans.Load()
	if search == nil || search.routes != routes || time.Since(search.at) > orphansAge {
		found, err := e.findOrphans(ctx, routes.byName)
		if err != nil {
			return nil, err
		}
		search = &orphanSearch{routes, time.Now(), found}
		e.orphans.Store(search)
	}
	return slices.Clone(search.found), nil
}

func (e *Engine) findOrphans(ctx context.Context, known map[string]*Route) ([]Orphan, error) {
	names, err := e.options.Backend.Routes(ctx)
	if err != nil {
		return nil, storeError(err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return known[name] != nil })
	slices.Sort(names)
	orphans := make([]Orphan, len(names))
	err = each(ctx, len(names), func(ctx context.Context, i int) error {
		store, err := e.options.Backend.Open(ctx, queue.Options{Route: names[i], Existing: true})
		if err != nil {
			return fmt.Errorf("open route %s: %w", names[i], err)
		}
		state, err := store.State(ctx, unknownBounds)
		if err == nil && (state.Owner == nil || state.Owner.Node == e.options.Node) {
			orphans[i] = Orphan{Name: names[i], Depth: state.Depth, DeadLetters: dlq.Count(&state)}
		}
		return errors.Join(err, store.Close())
	})
	if err != nil {
		return nil, storeError(err)
	}
	return slices.DeleteFunc(orphans, func(o Orphan) bool { return o.Depth+o.DeadLetters == 0 }), nil
}

// unknownBounds leave a route's backpressure as it is, since another node may be using the route.
var unknownBounds = queue.Bounds{On: math.MaxInt32}

// reportOrphans logs each orphan once: at the start, or after the reload that made it one.
func (e *Engine) reportOrphans(ctx context.Context) {
	logged := map[string]bool{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.reloaded:
		}
		orphans, err := e.Orphans(ctx)
		if err != nil {
			if ctx.Err() == nil {
				e.options.Log.Warn("cannot look for stored routes that have no config", "error", err)
			}
			continue
		}
		current := map[string]bool{}
		for _, o := range orphans {
			if current[o.Name] = true; !logged[o.Name] {
				e.options.Log.Warn("a route with no config still has jobs; configure it again to drain them",
					"route", o.Name, "depth", o.Depth, "dead_letters", o.DeadLetters)
			}
		}
		logged = current
	}
}
