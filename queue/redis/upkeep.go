package redis

import (
	"context"
	"log/slog"
	"time"
)

const (
	// sweepBudget is how many outcomes one call drops.
	sweepBudget = 1000
	// spared is how many of a route's newest outcomes, of each kind, stay however full Redis is.
	spared = 1000
	// lossQuiet is long enough for every sign of one loss to have been seen.
	lossQuiet = 10 * time.Second
)

// everySecond repeats a chore until the backend closes. A chore that fails is tried again in a
// second and is not logged: callers of the store meet the same error, and report it.
func (b *backend) everySecond(chore func(context.Context)) {
	for sleep(b.alive, time.Second) {
		chore(b.alive)
	}
}

// inspect keeps what is known of the primaries fresh, and notices an emptied store.
func (b *backend) inspect(ctx context.Context) {
	b.link.reroute(ctx, b.link.each(ctx, func(ctx context.Context, s *server) error {
		_, err := s.inspect(ctx)
		return err
	}))
	life, err := b.checkFormat(ctx)
	if err != nil || life == b.life {
		return
	}
	b.reportLoss()
	var routes []any
	for _, s := range b.openStores() {
		routes = append(routes, s.options.Route)
	}
	if b.register(ctx, routes...) == nil {
		b.life = life
	}
}

func (b *backend) reportLoss() {
	b.report(slog.LevelError, lossQuiet, "Redis has lost its data: the jobs and dead letters that it held are gone", "server", b.link.name)
}

// report logs a message, unless it has done so within quiet.
func (b *backend) report(level slog.Level, quiet time.Duration, message string, args ...any) {
	b.mu.Lock()
	last, seen := b.reported[message]
	due := !seen || time.Since(last) > quiet
	if due {
		b.reported[message] = time.Now()
	}
	b.mu.Unlock()
	if due {
		b.log.Log(b.alive, level, message, args...)
	}
}

// sweep drops expired outcomes a few at a time. Letting their keys expire would free a million in
// one go, with Redis standing still meanwhile.
func (b *backend) sweep(ctx context.Context) {
	for _, s := range b.openStores() {
		for s.takeSweep() {
			gone, next, err := s.forget(ctx, s.options.DedupeMaxIDs, false)
			if gone >= sweepBudget || err != nil {
				next = 0
			}
			if next >= 0 {
				s.sweepBy(time.Now().Add(next))
			}
			if gone < sweepBudget {
				break
			}
		}
	}
	b.relieve(ctx, nil)
}

// relieve forgets outcomes early on primaries that are nearly full, until they are not, and reports
// whether it forgot any. It looks at full, if given, and at the routes that this process has drained.
func (b *backend) relieve(ctx context.Context, full *store) (relieved bool) {
	if !b.relieving.TryLock() {
		return false
	}
	defer b.relieving.Unlock()
	if full != nil && time.Since(b.fruitless) < time.Second {
		return false
	}
	routes := map[*server][]*store{}
	for _, s := range b.openStores() {
		if s != full && !s.remembers() {
			continue
		}
		if primary, err := b.link.primary(ctx, s.keys.jobs); err == nil && (full != nil || primary.last().tight()) {
			routes[primary] = append(routes[primary], s)
		}
	}
	for primary, stores := range routes {
		for tight := true; tight && len(stores) > 0; {
			var more []*store
			for _, s := range stores {
				if gone, _, _ := s.forget(ctx, min(spared, s.options.DedupeMaxIDs), true); gone > 0 {
					more, relieved = append(more, s), true
				}
			}
			about, _ := primary.inspect(ctx)
			stores, tight = more, about.tight()
		}
	}
	if !relieved && len(routes) > 0 {
		b.fruitless = time.Now()
	} else if relieved {
		b.report(slog.LevelWarn, time.Hour, "Redis is nearly at maxmemory: forgetting finished jobs before dedupe_window has passed", "server", b.link.name)
	}
	return relieved
}

// forget returns how many outcomes it dropped, and how soon the next expires: negative with none left.
func (s *store) forget(ctx context.Context, keep int, replies bool) (int, time.Duration, error) {
	r, err := s.run(ctx, forgetScript, s.window(), keep, sweepBudget, replies)
	return r.number(0), r.duration(1), err
}

// sweepBy asks for a sweep no later than at.
func (s *store) sweepBy(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sweepAt.IsZero() || at.Before(s.sweepAt) {
		s.sweepAt = at
	}
}

// takeSweep reports whether a sweep is due, and if so leaves it to the caller to ask for the next.
func (s *store) takeSweep() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sweepAt.IsZero() || time.Now().Before(s.sweepAt) {
		return false
	}
	s.sweepAt = time.Time{}
	return true
}

// remembers reports whether the route may have outcomes.
func (s *store) remembers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.sweepAt.IsZero()
}
