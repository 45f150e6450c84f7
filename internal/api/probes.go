package api

import (
	_ "embed" // for openapi.yaml
	"net/http"
	"net/url"

	"github.com/egressshaper/egress-shaper/shaper/client"
)

//go:embed openapi.yaml
var description []byte

func (s *Server) describe(w http.ResponseWriter, _ *request) error {
	s.write(w, http.StatusOK, "application/yaml", description)
	return nil
}

// health does not ask the store: a restart would not bring it back.
func (s *Server) health(w http.ResponseWriter, _ *request) error {
	return s.answer(w, map[string]string{"status": "ok"}, nil)
}

// ready is open to all, so it does not repeat the store's error, which names its address.
func (s *Server) ready(w http.ResponseWriter, r *request) error {
	if s.draining.Err() != nil {
		return problem(client.ErrUnavailable, "this node is stopping")
	}
	if s.engine.Ready(r.Context()) != nil {
		return problem(client.ErrUnavailable, "the store does not answer")
	}
	return s.health(w, r)
}

func (s *Server) scrape(w http.ResponseWriter, r *request) error {
	if s.metrics == nil {
		return problem(client.ErrNotFound, "this shaper serves no metrics")
	}
	routes, err := s.askedRoutes(r)
	if err != nil {
		return err
	}
	if routes == nil {
		routes = r.caller.routes
	}
	scoped := r.Clone(r.Context())
	scoped.URL.RawQuery = url.Values{"route": routes}.Encode()
	s.allowWrite(w)
	s.metrics.ServeHTTP(w, scoped)
	return nil
}
