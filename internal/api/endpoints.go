package api

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

// request is a request that has been authorized.
type request struct {
	*http.Request
	caller *caller
	// route is nil where the path names none.
	route *shaper.Route
	query url.Values
}

// A handler returns an error only if it has written nothing.
type handler func(w http.ResponseWriter, r *request) error

type endpoint struct {
	pattern string
	// roles is nil for an endpoint that is open to all.
	roles []Role
	// parameters are the only ones that the query may have: a misspelt filter must not mean "all".
	parameters []string
	serve      handler
}

func (s *Server) endpoints() []endpoint {
	always := []endpoint{
		{"GET /healthz", nil, nil, s.health},
		{"GET /readyz", nil, nil, s.ready},
		{"GET /metrics", viewers, []string{"route"}, s.scrape},
	}
	if s.drainOnly {
		return always
	}
	filter := []string{"reason", "id"}
	return append(always, []endpoint{
		{"GET /openapi.yaml", nil, nil, s.describe},
		{"GET /v1/whoami", anyRole, nil, s.whoami},
		{"GET /v1/events", anyRole, []string{"route"}, s.events},
		{"GET /v1/routes", anyRole, nil, s.listRoutes},
		{"GET /v1/routes/{route}", anyRole, nil, s.showRoute},
		{"GET /v1/routes/{route}/backpressure", anyRole, nil, s.backpressure},
		{"POST /v1/routes/{route}/pause", admins, nil, s.pause},
		{"POST /v1/routes/{route}/resume", admins, nil, s.resume},
		{"POST /v1/routes/{route}/jobs", producers, []string{"overflow"}, s.submit},
		{"GET /v1/routes/{route}/jobs/{id}", anyRole, []string{"wait"}, s.showJob},
		{"DELETE /v1/routes/{route}/jobs/{id}", producers, nil, s.cancelJob},
		{"GET /v1/routes/{route}/dead-letters", viewers, []string{"reason", "limit", "cursor"}, s.listLetters},
		{"GET /v1/routes/{route}/dead-letters/{id}", viewers, nil, s.showLetter},
		{"DELETE /v1/routes/{route}/dead-letters/{id}", admins, nil, s.purgeLetter},
		{"DELETE /v1/routes/{route}/dead-letters", admins, filter, s.purge},
		{"POST /v1/routes/{route}/dead-letters/purge", admins, filter, s.purge},
		{"POST /v1/routes/{route}/dead-letters/replay", admins, filter, s.replay},
	}...)
}

func (s *Server) register(dashboard http.Handler) {
	for _, e := range s.endpoints() {
		s.mux.HandleFunc(e.pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := s.serveEndpoint(&e, w, r); err != nil {
				s.refuse(w, r, err)
			}
		})
	}
	if dashboard != nil && !s.drainOnly {
		for _, pattern := range []string{"GET /{$}", "GET /assets/"} {
			s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
				s.allowWrite(w)
				dashboard.ServeHTTP(w, r)
			})
		}
	}
	s.mux.HandleFunc("/", s.unmatched)
}

func (s *Server) serveEndpoint(e *endpoint, w http.ResponseWriter, r *http.Request) error {
	if e.roles == nil {
		return e.serve(w, &request{Request: r})
	}
	admitted, err := s.admit(r, e.roles, r.PathValue("route"), false)
	if err != nil {
		return err
	}
	if r.URL.RawQuery != "" {
		if admitted.query, err = parseQuery(r.URL.RawQuery, e.parameters); err != nil {
			return err
		}
	}
	return e.serve(w, admitted)
}

// admit authorizes before it looks the route up, so that a stranger learns no route's name.
func (s *Server) admit(r *http.Request, roles []Role, name string, relayed bool) (*request, error) {
	who, err := s.authorize(r, roles, name, relayed)
	if err != nil {
		return nil, err
	}
	admitted := &request{Request: r, caller: who}
	if name != "" || relayed {
		var found bool
		if admitted.route, found = s.engine.Route(name); !found {
			return nil, unknownRoute(name)
		}
	}
	return admitted, nil
}

func unknownRoute(name string) error {
	return problem(client.ErrUnknownRoute, "there is no route %.100q; GET /v1/routes lists them", name)
}

func parseQuery(raw string, allowed []string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, problem(client.ErrInvalid, "the query cannot be read: %v", err)
	}
	for name, values := range query {
		switch {
		case !slices.Contains(allowed, name):
			return nil, invalid(name, "is not a parameter of this call, which takes %s", cmp.Or(oneOf(allowed), "none"))
		case len(values) > 1 && name != "id" && name != "route":
			return nil, invalid(name, "is given %d times", len(values))
		}
	}
	return query, nil
}

// unmatched answers what ServeMux would, as a problem document.
func (s *Server) unmatched(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	switch {
	case allowed != nil:
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		s.refuse(w, r, problem(client.ErrMethodNotAllowed, "this path takes %s, not %.40s", oneOf(allowed), r.Method))
	case s.drainOnly:
		s.refuse(w, r, problem(client.ErrNotFound, "this is a drainer, which serves only /proxy, /metrics, /healthz and /readyz"))
	default:
		s.refuse(w, r, problem(client.ErrNotFound, "there is nothing at this path; /openapi.yaml lists what there is"))
	}
}
