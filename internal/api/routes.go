package api

import (
	"net/http"
	"slices"

	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

func (s *Server) whoami(w http.ResponseWriter, r *request) error {
	return s.answer(w, struct {
		Name   string   `json:"name"`
		Role   Role     `json:"role"`
		Routes []string `json:"routes,omitempty"`
		Node   string   `json:"node"`
	}{r.caller.name, r.caller.role, r.caller.routes, s.engine.Node()}, nil)
}

func (s *Server) listRoutes(w http.ResponseWriter, r *request) error {
	all, err := s.engine.Statuses(r.Context())
	if err != nil {
		return err
	}
	orphans, err := s.engine.Orphans(r.Context())
	return s.answer(w, struct {
		Routes  []shaper.Status `json:"routes"`
		Orphans []shaper.Orphan `json:"orphans"`
	}{
		slices.DeleteFunc(append([]shaper.Status{}, all...), func(one shaper.Status) bool { return !r.caller.reaches(one.Name) }),
		slices.DeleteFunc(append([]shaper.Orphan{}, orphans...), func(one shaper.Orphan) bool { return !r.caller.reaches(one.Name) }),
	}, err)
}

func (s *Server) showRoute(w http.ResponseWriter, r *request) error {
	status, err := r.route.Status(r.Context())
	return s.answer(w, status, err)
}

func (s *Server) backpressure(w http.ResponseWriter, r *request) error {
	level, err := r.route.Level(r.Context())
	if err != nil {
		return err
	}
	setLevel(w.Header(), level)
	setRoom(w.Header(), r.route, level)
	if level.Backpressure {
		on := problem(client.ErrBackpressure, "backpressure is on, at a depth of %d", level.Depth)
		on.RetryAfter = max(1, level.RetryAfter)
		return on
	}
	return s.answer(w, level, nil)
}

type pausedState struct {
	Name   string `json:"name"`
	Paused bool   `json:"paused"`
}

func (s *Server) pause(w http.ResponseWriter, r *request) error {
	return s.answer(w, pausedState{r.route.Name(), true}, s.audit(r, "pause", r.route.Pause(r.Context())))
}

func (s *Server) resume(w http.ResponseWriter, r *request) error {
	return s.answer(w, pausedState{r.route.Name(), false}, s.audit(r, "resume", r.route.Resume(r.Context())))
}

// audit logs who did what, unless it failed, and passes the error on.
func (s *Server) audit(r *request, action string, err error, details ...any) error {
	if err == nil {
		s.log.Info("operator's request", append([]any{"action", action, "route", r.route.Name(), "by", r.caller.name, "from", r.RemoteAddr}, details...)...)
	}
	return err
}
