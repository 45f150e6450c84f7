package api

import (
	"bytes"
	"errors"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

// maxFilterBytes holds dlq.MaxIDs of the longest ids.
const maxFilterBytes = 4 << 20

func (s *Server) listLetters(w http.ResponseWriter, r *request) error {
	limit := dlq.DefaultPage
	if text := r.query.Get("limit"); text != "" {
		var err error
		if limit, err = strconv.Atoi(text); err != nil || limit < 1 || limit > dlq.MaxPage {
			return invalid("limit", "%.40q is not a number from 1 to %d", text, dlq.MaxPage)
		}
	}
	page, err := r.route.Letters(r.Context(), dlq.Filter{Reason: queue.Reason(r.query.Get("reason"))}, r.query.Get("cursor"), limit)
	shown := client.LetterPage{DeadLetters: make([]client.DeadLetter, len(page.Letters)), Next: page.Next}
	for i := range page.Letters {
		shown.DeadLetters[i] = shownLetter(&page.Letters[i])
	}
	return s.answer(w, shown, err)
}

func (s *Server) showLetter(w http.ResponseWriter, r *request) error {
	id := r.PathValue("id")
	letter, err := r.route.Letter(r.Context(), id)
	return s.answer(w, shownLetter(&letter), missing(err, "dead letter", id))
}

type purged struct {
	Letters int `json:"purged"`
}

func (s *Server) purgeLetter(w http.ResponseWriter, r *request) error {
	id := r.PathValue("id")
	n, err := r.route.Purge(r.Context(), dlq.Filter{IDs: []string{id}})
	if err == nil && n == 0 {
		err = shaper.ErrNotFound
	}
	return s.answer(w, purged{n}, s.audit(r, "purge", missing(err, "dead letter", id), "letters", n))
}

func (s *Server) purge(w http.ResponseWriter, r *request) error {
	filter, err := s.readFilter(w, r)
	if err != nil {
		return err
	}
	n, err := r.route.Purge(r.Context(), filter)
	return s.answer(w, purged{n}, s.audit(r, "purge", err, "letters", n))
}

func (s *Server) replay(w http.ResponseWriter, r *request) error {
	filter, err := s.readFilter(w, r)
	if err != nil {
		return err
	}
	replayed, err := r.route.Replay(r.Context(), filter)
	return s.answer(w, replayed, s.audit(r, "replay", err, "letters", replayed.Letters))
}

// readFilter takes a filter from the query or the body. No filter means every letter, so whatever
// may be a failed attempt at one is an error: an empty or null value, or an unknown name.
func (s *Server) readFilter(w http.ResponseWriter, r *request) (dlq.Filter, error) {
	filter := dlq.Filter{Reason: queue.Reason(r.query.Get("reason")), IDs: r.query["id"]}
	named := r.query.Has("reason")

	held := claim{budget: &s.bodies}
	defer held.release()
	body, err := s.readBody(w, r.Request, maxFilterBytes, &held)
	switch {
	case errors.Is(err, errOverLimit):
		return filter, problem(client.ErrTooLarge, "a filter is at most %d bytes", maxFilterBytes)
	case err != nil:
		return filter, s.refuseBody(w, r, err)
	}
	var members map[string]jsontext.Value
	if body = bytes.Trim(body, blank); len(body) > 0 && (json.Unmarshal(body, &members) != nil || members == nil) {
		return filter, invalid("", `the body must be {}, {"reason": "…"} or {"ids": ["…"]}`)
	}
	for name, value := range members {
		switch {
		case len(r.query) > 0:
			return filter, invalid(name, "give the filter in the query or in the body, not in both")
		case name == "reason":
			if named = true; json.Unmarshal(value, &filter.Reason) != nil {
				return filter, invalid(name, "must be a string")
			}
		case name == "ids":
			if json.Unmarshal(value, &filter.IDs) != nil || filter.IDs == nil {
				return filter, invalid(name, "must be a list of strings")
			}
		default:
			return filter, invalid(name, "is not part of a filter, which takes reason or ids")
		}
	}
	if named && filter.Reason == "" {
		return filter, invalid("reason", "is empty; leave it out to mean every letter")
	}
	return filter, filter.Validate()
}
