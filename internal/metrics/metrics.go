// Package metrics shows an engine to Prometheus. Counters and histograms are this node's own, so
// sum them over nodes. Gauges are read from the store at each scrape and cover the whole
// deployment, so take their maximum.
package metrics

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/observe"
)

// storeWait is how long a scrape waits for the store. The gauges that it has not read by then are left out.
const storeWait = 2 * time.Second

// Metrics is one node's metrics. It is safe for concurrent use.
type Metrics struct {
	node     *prometheus.Registry
	reloaded prometheus.Gauge

	mu     sync.Mutex
	engine *shaper.Engine
	routes map[string]*traffic
}

// New returns Metrics with a registry of their own.
func New() *Metrics {
	m := &Metrics{
		node:   prometheus.NewRegistry(),
		routes: map[string]*traffic{},
		reloaded: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "shaper_config_last_reload_successful", Help: "0 if the last reload failed and the config before it is still in force.",
		}),
	}
	m.reloaded.Set(1)
	m.node.MustRegister(m.reloaded, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Observe is for shaper.Options.Observe.
func (m *Metrics) Observe(route string) observe.Observer {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.routes[route] == nil {
		m.routes[route] = newTraffic(route)
	}
	m.routes[route].served = false
	return m.routes[route]
}

// Watch names the engine whose routes are shown.
func (m *Metrics) Watch(engine *shaper.Engine) {
	m.mu.Lock()
	m.engine = engine
	m.mu.Unlock()
	m.current()
}

// Reloaded records whether a changed config was taken.
func (m *Metrics) Reloaded(ok bool) {
	m.reloaded.Set(flag(ok))
	m.current()
}

type watched struct {
	route   *shaper.Route
	traffic *traffic
}

// current returns the engine's routes, and forgets those that it has dropped. A route is observed
// a little before the engine lists it, so only one that has been listed can have been dropped.
func (m *Metrics) current() (*shaper.Engine, []watched) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.engine == nil {
		return nil, nil
	}
	var routes []watched
	listed := map[string]bool{}
	for _, route := range m.engine.Routes() {
		if t := m.routes[route.Name()]; t != nil {
			t.served, listed[route.Name()] = true, true
			routes = append(routes, watched{route, t})
		}
	}
	for name, t := range m.routes {
		if t.served && !listed[name] {
			delete(m.routes, name)
		}
	}
	return m.engine, routes
}

// Handler serves the metrics. With `route` parameters it shows those routes and no others.
func (m *Metrics) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		engine, routes := m.current()
		if wanted := r.URL.Query()["route"]; wanted != nil {
			routes = slices.DeleteFunc(routes, func(one watched) bool { return !slices.Contains(wanted, one.route.Name()) })
		}
		ctx, cancel := context.WithTimeout(r.Context(), storeWait)
		defer cancel()
		once := prometheus.NewRegistry()
		if engine != nil {
			once.MustRegister(read(ctx, engine, routes))
		}
		promhttp.HandlerFor(prometheus.Gatherers{m.node, once}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
