// Package node wires one running process: its store, engine, metrics and HTTP server, its reloads
// and its graceful stop.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/internal/api"
	"github.com/egressshaper/egress-shaper/internal/config"
	"github.com/egressshaper/egress-shaper/internal/dashboard"
	"github.com/egressshaper/egress-shaper/internal/metrics"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
)

// Role is what a node does.
type Role int

// The roles.
const (
	AcceptAndDrain Role = iota
	AcceptOnly
	DrainOnly
)

// Options is how a node runs.
type Options struct {
	Config *config.Config
	Role   Role
	// AnyPort lets the node take a free port in place of the config's.
	AnyPort bool
	// Reload, if not nil, has the config's files read again at each value.
	Reload <-chan os.Signal
	Log    *slog.Logger
	// Level, if not nil, is Log's level, which a reload may change.
	Level *slog.LevelVar
}

// Node is a process's share of a deployment.
type Node struct {
	options  Options
	log      *slog.Logger
	listener net.Listener
	backend  queue.Backend
	engine   *shaper.Engine
	metrics  *metrics.Metrics
	api      *api.Server
}

// Open binds the address and opens the store. Run must follow, and frees both.
func Open(ctx context.Context, options Options) (*Node, error) {
	cfg := options.Config
	if options.Role != AcceptAndDrain && cfg.Backend == config.EmbeddedBackend {
		return nil, errors.New("the embedded store belongs to one process, which must both accept and drain: " +
			"run plain `shaper serve`, or set queue_backend to redis or kafka to use `drainer` and --no-drain")
	}
	n := &Node{options: options, log: options.Log, metrics: metrics.New()}
	advertised, err := n.listen()
	if err != nil {
		return nil, err
	}
	if n.backend, err = OpenBackend(ctx, cfg, n.log); err != nil {
		n.listener.Close()
		return nil, err
	}
	n.engine, err = shaper.New(ctx, shaper.Options{
		Backend: n.backend, Routes: cfg.Routes, AdvertiseURL: advertised, NoDrain: options.Role == AcceptOnly,
		Log: n.log, Grace: cfg.ShutdownGrace, Observe: n.metrics.Observe,
	})
	if err != nil {
		return nil, errors.Join(err, n.listener.Close(), n.backend.Close())
	}
	n.metrics.Watch(n.engine)
	n.api = api.New(api.Options{
		Engine: n.engine, Auth: cfg.Auth, Hosts: hostNames(cfg.Listen, advertised),
		Metrics: n.metrics.Handler(), Dashboard: dashboard.Handler(), DrainOnly: options.Role == DrainOnly, Log: n.log,
	})
	n.greet(advertised)
	return n, nil
}

// URL is where a client on this host reaches the node.
func (n *Node) URL() string { return localURL(n.listener.Addr()) }

// Engine returns the node's engine.
func (n *Node) Engine() *shaper.Engine { return n.engine }

func (n *Node) greet(advertised string) {
	cfg := n.options.Config
	facts := []any{"listen", n.listener.Addr().String(), "backend", cfg.Backend, "routes", len(cfg.Routes)}
	if cfg.Backend != config.EmbeddedBackend {
		facts = append(facts, "advertise_url", advertised, "node", n.engine.Node())
	}
	if n.options.Role == DrainOnly {
		n.log.Info("drainer is ready; its metrics are at "+n.URL()+"/metrics", facts...)
	} else {
		token := ""
		if len(cfg.Auth.Tokens) > 0 {
			token = "-H Shaper-Token:$SHAPER_TOKEN "
		}
		// The command has no double quotes, which the log would escape.
		n.log.Info(fmt.Sprintf("shaper is ready; post a job with: curl %s-d '{}' %s/v1/routes/%s/jobs", token, n.URL(), cfg.Routes[0].Name), facts...)
	}
	n.warn(cfg)
}

func (n *Node) warn(cfg *config.Config) {
	for _, warning := range cfg.Warnings {
		n.log.Warn(warning)
	}
}

// lastCall is the least time that the latest HTTP requests get to finish in.
const lastCall = time.Second

// Run serves and drains until ctx ends. Then it hands its leases over at once, lets what is under
// way finish within the config's grace, and returns nil.
func (n *Node) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server := n.api.HTTPServer()
	var draining, serving sync.WaitGroup
	var engineErr, serverErr error
	draining.Go(func() {
		defer stop()
		engineErr = n.engine.Run(ctx)
	})
	draining.Go(func() { n.options.Config.Watch(ctx, n.options.Reload, reloader{n}) })
	serving.Go(func() {
		defer stop()
		if err := server.Serve(n.listener); ctx.Err() == nil {
			serverErr = fmt.Errorf("serving HTTP: %w", err)
		}
	})

	<-ctx.Done()
	n.api.Drain()
	began, grace := time.Now(), n.options.Config.ShutdownGrace
	n.log.Info("stopping; requests under way may finish", "grace", grace)
	// The port stays open while partners answer, for the producers that a balancer still sends here.
	draining.Wait()
	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(grace-time.Since(began), lastCall))
	defer cancel()
	if server.Shutdown(deadline) != nil {
		n.log.Warn("shutdown_grace has passed; closing the connections that are still busy")
		server.Close()
	}
	serving.Wait()
	n.api.Close()
	err := errors.Join(engineErr, serverErr, n.backend.Close())
	n.log.Info("stopped", "took", time.Since(began).Round(time.Millisecond))
	return err
}
