package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/client"
)

// heartbeat is shorter than the time for which proxies let a connection be silent.
const heartbeat = 15 * time.Second

func (s *Server) events(w http.ResponseWriter, r *request) error {
	wanted, err := s.askedRoutes(r)
	if err != nil {
		return err
	}
	ctx, cancel := s.untilDrain(r.Context())
	defer cancel()
	events := s.engine.Subscribe(ctx)

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	if r.Method == http.MethodHead {
		return nil
	}
	stream := streamWriter{s, w}
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for text := ": open\n\n"; ; {
		if _, err := stream.Write([]byte(text)); err != nil || stream.flush() != nil {
			return nil
		}
		about := ""
		select {
		case <-ctx.Done():
			return nil
		case <-beat.C:
			text = ": alive\n\n"
		case event, open := <-events:
			if !open {
				return nil
			}
			data, _ := json.Marshal(event)
			about, text = event.Route, fmt.Sprintf("event: %s\ndata: %s\n\n", event.Kind, data)
		}
		// A stream can outlive its token, or the token's scope.
		who, err := s.authorize(r.Request, anyRole, "", false)
		if err != nil {
			return nil
		}
		if about != "" && (!who.reaches(about) || wanted != nil && !slices.Contains(wanted, about)) {
			text = ""
		}
	}
}

// askedRoutes returns the routes that `route` parameters narrow a call to, or nil.
func (s *Server) askedRoutes(r *request) ([]string, error) {
	for _, name := range r.query["route"] {
		if !r.caller.reaches(name) {
			return nil, problem(client.ErrForbidden, "token %q does not reach route %.100q", r.caller.name, name)
		}
		if _, found := s.engine.Route(name); !found {
			return nil, unknownRoute(name)
		}
	}
	return r.query["route"], nil
}
