// Package demo runs a real shaper against built-in partners, on loopback and a temporary store.
package demo

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/egressshaper/egress-shaper/internal/config"
	"github.com/egressshaper/egress-shaper/internal/node"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const freePort = "127.0.0.1:0"

func perSecond(count int) limit.Rate { return limit.Rate{Count: float64(count), Period: time.Second} }

func newRoute(name, target string, rate int) route.Config {
	r := route.Default()
	r.Name, r.Target, r.Rate = name, target, perSecond(rate)
	return r
}

// stage runs a shaper for as long as play does, and leaves nothing behind.
func stage(ctx context.Context, listen string, routes []route.Config, log *slog.Logger, play func(context.Context, *node.Node) error) (err error) {
	dir, err := os.MkdirTemp("", "shaper-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	cfg := config.Default()
	cfg.Listen, cfg.ListenGiven, cfg.Embedded.Path, cfg.Routes = listen, true, dir, routes
	n, err := node.Open(ctx, node.Options{Config: &cfg, AnyPort: true, Log: log})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.Run(ctx) })
	group.Go(func() error {
		defer stop()
		return play(ctx, n)
	})
	return group.Wait()
}

func sleepUntil(ctx context.Context, when time.Time) error {
	select {
	case <-time.After(time.Until(when)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
