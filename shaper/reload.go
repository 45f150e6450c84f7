package shaper

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Reload replaces the routes. After an error nothing has changed. A route that stays keeps its
// lease and its place in every limit, and one that goes keeps its jobs in the store (see Orphans).
// The maps, slices and pointers inside the configs must not be changed afterwards.
func (e *Engine) Reload(ctx context.Context, routes []route.Config) error {
	configs := slices.Clone(routes)
	if err := route.ValidateAll(configs); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return errors.New("shaper: the engine has stopped")
	}
	old := e.routes.Load()
	opened, err := e.open(ctx, old, configs)
	if err != nil {
		return err
	}

	next := &routeTable{byName: make(map[string]*Route, len(configs))}
	for i := range configs {
		r := old.byName[configs[i].Name]
		if r == nil {
			r = e.newRoute(&configs[i], opened[i])
		}
		next.list, next.byName[r.name] = append(next.list, r), r
	}
	// Nothing can fail from here on. A changed route waits for its owner, so they change side by side.
	_ = each(context.WithoutCancel(ctx), len(configs), func(_ context.Context, i int) error {
		r, config := next.list[i], &configs[i]
		r.callback.Store(next.byName[config.CallbackRoute])
		if old.byName[r.name] == nil {
			e.start(r)
		} else if !reflect.DeepEqual(r.Config(), config) {
			r.reconfigure(config, opened[i])
			r.log.Info("route changed", "rate", config.Rate.String())
		}
		return nil
	})
	e.routes.Store(next)
	e.retire(slices.DeleteFunc(slices.Clone(old.list), func(r *Route) bool { return next.byName[r.name] != nil }))
	e.reloaded.raise()
	return nil
}

// open returns a store for each config that needs a new one, and nil for the others.
func (e *Engine) open(ctx context.Context, old *routeTable, configs []route.Config) ([]queue.Store, error) {
	stores := make([]queue.Store, len(configs))
	err := each(ctx, len(configs), func(ctx context.Context, i int) error {
		options := configs[i].StoreOptions()
		if r := old.byName[options.Route]; r != nil && r.Config().StoreOptions() == options {
			return nil
		}
		store, err := e.options.Backend.Open(ctx, options)
		if err != nil {
			return fmt.Errorf("open route %s: %w", options.Route, err)
		}
		stores[i] = store
		return nil
	})
	if err != nil {
		for _, store := range stores {
			if store != nil {
				err = errors.Join(err, store.Close())
			}
		}
		return nil, err
	}
	return stores, nil
}

// retire stops routes without waiting for them. Their stores close when all have stopped, as one
// may be the callback route of another.
func (e *Engine) retire(gone []*Route) {
	if len(gone) == 0 {
		return
	}
	for _, r := range gone {
		r.log.Info("route removed; its jobs stay in the store")
		r.stop()
	}
	closeStores := func() {
		for _, r := range gone {
			r.working.Wait()
		}
		for _, r := range gone {
			for _, store := range r.stores {
				if err := store.Close(); err != nil {
					r.log.Warn("closing the store failed", "error", err)
				}
			}
		}
	}
	if e.running == nil {
		closeStores()
		return
	}
	e.workers.Go(func() {
		closeStores()
		e.reloaded.raise()
	})
}
