package node

import (
	"context"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/internal/config"
)

// reloadTimeout bounds opening the stores of the routes that a reload adds.
const reloadTimeout = 2 * time.Minute

// reloader puts a changed config in force. Only the goroutine of config.Watch calls it.
type reloader struct{ *Node }

func (r reloader) Apply(ctx context.Context, next *config.Config) error {
	ctx, cancel := context.WithTimeout(ctx, reloadTimeout)
	defer cancel()
	// The engine goes first, since it is the only step that can fail.
	if err := r.engine.Reload(ctx, next.Routes); err != nil {
		return err
	}
	r.api.SetAuth(next.Auth)
	r.metrics.Reloaded(true)
	r.log.Info("config reloaded", "routes", len(next.Routes), "tokens", len(next.Auth.Tokens))
	if keys := r.options.Config.NeedsRestart(next); len(keys) > 0 {
		r.log.Warn("some changed settings need a restart, and keep their old values until then", "keys", strings.Join(keys, ", "))
	}
	r.warn(next)
	if r.options.Level != nil {
		r.options.Level.Set(next.Log.Level.Level())
	}
	return nil
}

func (r reloader) Refused(err error) {
	r.metrics.Reloaded(false)
	r.log.Error("config not reloaded; the old one stays in force", "error", err)
}
