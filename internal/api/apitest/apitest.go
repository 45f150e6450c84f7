// Package apitest runs a real engine behind the real API, inside a test's process.
package apitest

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/api"
	"github.com/egressshaper/egress-shaper/internal/metrics"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/embedded"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

var quiet = slog.New(slog.DiscardHandler)

// Options describe a node. API's Engine and Metrics are filled in.
type Options struct {
	Routes []route.Config
	API    api.Options
	// Backend is a new embedded store when nil. Nodes that share one are a deployment.
	Backend queue.Backend
	NoDrain bool
	// AdvertiseURL is the node's own URL when empty.
	AdvertiseURL string
	// Adjust is called before the server starts.
	Adjust func(*api.Server)
}

// Node is a running shaper. It stops when the test ends.
type Node struct {
	URL     string
	Backend queue.Backend
	Engine  *shaper.Engine
	API     *api.Server
	Metrics *metrics.Metrics
	// StopEngine hands the node's routes over. Its API goes on answering.
	StopEngine func()
}

// Route returns a fast route to a target.
func Route(name, target string) route.Config {
	config := route.Default()
	config.Name, config.Target, config.Rate = name, target, limit.Rate{Count: 100_000, Period: time.Second}
	return config
}

// Start starts a node on a free port of loopback.
func Start(t testing.TB, options Options) *Node {
	t.Helper()
	n := &Node{Backend: options.Backend, Metrics: metrics.New()}
	var err error
	if n.Backend == nil {
		if n.Backend, err = embedded.Open(t.TempDir(), quiet); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = n.Backend.Close() })
	}
	server := httptest.NewUnstartedServer(nil)
	n.URL = "http://" + server.Listener.Addr().String()
	if options.AdvertiseURL == "" {
		options.AdvertiseURL = n.URL
	}
	n.Engine, err = shaper.New(t.Context(), shaper.Options{
		Backend: n.Backend, Routes: options.Routes, Node: server.Listener.Addr().String(), AdvertiseURL: options.AdvertiseURL,
		NoDrain: options.NoDrain, Log: quiet, Grace: 100 * time.Millisecond, Observe: n.Metrics.Observe,
	})
	if err != nil {
		server.Close()
		t.Fatal(err)
	}
	n.Metrics.Watch(n.Engine)
	options.API.Engine, options.API.Metrics, options.API.Log = n.Engine, n.Metrics.Handler(), quiet
	if n.API = api.New(options.API); options.Adjust != nil {
		options.Adjust(n.API)
	}
	server.Config = n.API.HTTPServer()
	server.Start()

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = n.Engine.Run(ctx) })
	n.StopEngine = func() { cancel(); running.Wait() }
	t.Cleanup(func() {
		n.API.Close()
		server.CloseClientConnections()
		n.StopEngine()
		server.Close()
	})
	return n
}

// Status returns a route's status.
func (n *Node) Status(t testing.TB, name string) shaper.Status {
	t.Helper()
	r, _ := n.Engine.Route(name)
	status, err := r.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return status
}

// Await waits for a condition, with a deadline that a loaded machine will not miss.
func Await(t testing.TB, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !met(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Arrival is a request that reached a Partner.
type Arrival struct {
	Method, URI string
	Header      http.Header
	Body        string
}

// Partner records requests, and lets a test script its replies in full.
type Partner struct {
	URL      string
	mu       sync.Mutex
	arrivals []Arrival
}

// StartPartner starts a Partner. With a nil reply it answers an empty 200.
func StartPartner(t testing.TB, reply http.HandlerFunc) *Partner {
	p := &Partner{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.mu.Lock()
		p.arrivals = append(p.arrivals, Arrival{r.Method, r.RequestURI, r.Header, string(body)})
		p.mu.Unlock()
		if reply != nil {
			reply(w, r)
		}
	}))
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

// Arrivals waits until at least n requests have come, and returns all that have.
func (p *Partner) Arrivals(t testing.TB, n int) (arrivals []Arrival) {
	t.Helper()
	Await(t, "requests at the partner", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		arrivals = p.arrivals[:len(p.arrivals):len(p.arrivals)]
		return len(arrivals) >= n
	})
	return arrivals
}
