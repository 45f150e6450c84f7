// Package api is the shaper's HTTP interface: jobs, operations, /async and /proxy.
// openapi.yaml describes it.
package api

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/shaper"
)

// defaultPatience is how long a client may stall: over its headers, a body that is read whole, or
// any one read or write of a stream.
const defaultPatience = 30 * time.Second

// Options are what a Server is made of. Only Engine is required.
type Options struct {
	Engine *shaper.Engine
	Auth   Auth
	// Hosts are the names, besides localhost, by which a browser may reach a shaper with no tokens.
	Hosts []string
	// Metrics serves /metrics. It must show only the routes named by `route` parameters, if any.
	Metrics http.Handler
	// Dashboard serves / and /assets/, to anyone. Its data comes from /v1, which checks tokens.
	Dashboard http.Handler
	// DrainOnly serves only metrics, probes and /proxy.
	DrainOnly bool
	Log       *slog.Logger
}

// Server is an http.Handler. Serve it with HTTPServer, and with no ServeMux in front, which would
// rewrite the paths under /proxy and /async.
type Server struct {
	engine    *shaper.Engine
	hosts     []string
	metrics   http.Handler
	drainOnly bool
	log       *slog.Logger
	patience  time.Duration

	keys     atomic.Pointer[keyring]
	mux      *http.ServeMux
	bodies   budget
	owners   *http.Transport
	sleepers sleepers

	draining context.Context
	drain    context.CancelFunc
}

// New returns a Server. The Auth must be valid.
func New(options Options) *Server {
	s := &Server{
		engine:    options.Engine,
		hosts:     options.Hosts,
		metrics:   options.Metrics,
		drainOnly: options.DrainOnly,
		log:       cmp.Or(options.Log, slog.Default()),
		patience:  defaultPatience,
		mux:       http.NewServeMux(),
		bodies:    budget{limit: bodyBudget},
		owners:    newOwnerTransport(),
	}
	s.draining, s.drain = context.WithCancel(context.Background())
	s.SetAuth(options.Auth)
	s.register(options.Dashboard)
	return s
}

// HTTPServer returns a server for s. It has no ReadTimeout or WriteTimeout, which would cut streams
// and waiting calls: the handlers set a deadline for each read and write instead.
func (s *Server) HTTPServer() *http.Server {
	server := &http.Server{
		Handler:           s,
		ReadHeaderTimeout: s.patience,
		// Longer than clients and balancers keep a connection, so that they are the ones to close it.
		IdleTimeout:    11 * time.Minute,
		MaxHeaderBytes: 128 << 10,
		ErrorLog:       slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	server.RegisterOnShutdown(s.Drain)
	return server
}

// Drain starts a stop: /readyz fails, and event streams and waits for an outcome end.
func (s *Server) Drain() { s.drain() }

// Close drains, and closes the idle connections to other nodes.
func (s *Server) Close() {
	s.drain()
	s.owners.CloseIdleConnections()
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		s.allowRead(w)
		if r.Close && r.Header["Expect"] == nil {
			defer discardBody(w, r)
		}
	}
	if rest, ok := strings.CutPrefix(requestTarget(r), "/proxy/"); ok {
		s.serveRelayed(w, r, rest, s.proxy)
	} else if rest, ok := strings.CutPrefix(requestTarget(r), "/async/"); ok && !s.drainOnly {
		s.serveRelayed(w, r, rest, s.async)
	} else {
		s.mux.ServeHTTP(w, r)
	}
}

// requestTarget returns the path and query as the client wrote them.
func requestTarget(r *http.Request) string {
	if strings.HasPrefix(r.RequestURI, "/") {
		return r.RequestURI
	}
	return r.URL.RequestURI()
}

// allowRead and allowWrite give the client its time for what comes next. They fail only on a
// connection that is closed, which the read or write will report.
func (s *Server) allowRead(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(s.patience))
}

func (s *Server) allowWrite(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(s.patience))
}

// untilDrain returns a context that also ends when the server starts to stop.
func (s *Server) untilDrain(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(s.draining, cancel)
	return ctx, func() { stop(); cancel() }
}
