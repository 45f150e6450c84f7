package api

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

// optionHeaders are the headers that set a job's fields, by field.
var optionHeaders = [...]struct{ field, header string }{
	{"key", client.HeaderKey}, {"cost", client.HeaderCost}, {"priority", client.HeaderPriority},
	{"delay", client.HeaderDelay}, {"ttl", client.HeaderTTL},
}

// serveRelayed serves /async and /proxy, where the request is itself meant for the partner.
// rest is the route's name and what follows it, not cleaned or unescaped.
func (s *Server) serveRelayed(w http.ResponseWriter, r *http.Request, rest string, serve func(http.ResponseWriter, *request, string) error) {
	if r.Header[headerForwarded] != nil {
		w.Header().Set(headerForwarded, "1")
	}
	end := strings.IndexAny(rest, "/?")
	if end < 0 {
		end = len(rest)
	}
	name, _ := url.PathUnescape(rest[:end]) // net/http has refused a path that cannot be unescaped
	admitted, err := s.admit(r, producers, name, true)
	if err == nil {
		err = serve(w, admitted, rest[end:])
	}
	if err != nil {
		s.refuse(w, r, err)
	}
}

// fillJob puts all of a request but its body into a job, and validates it.
func (s *Server) fillJob(job *queue.Job, r *request) error {
	job.Method = r.Method
	job.Headers = make([]queue.Header, 0, len(r.Header))
	ring := s.keys.Load()
	for name, values := range r.Header {
		if !endToEnd(r.Header, name) {
			continue
		}
		for _, value := range values {
			// A client set up for /v1 may send the shaper's token both ways.
			if name != "Authorization" || ring.find(bearer(value)) == nil {
				job.Headers = append(job.Headers, queue.Header{Name: name, Value: value})
			}
		}
	}
	slices.SortStableFunc(job.Headers, func(a, b queue.Header) int { return strings.Compare(a.Name, b.Name) })
	for _, option := range optionHeaders {
		values := r.Header[option.header]
		if len(values) > 1 {
			return invalid(option.header, "is given %d times", len(values))
		}
		if len(values) == 1 {
			if err := job.SetOption(option.field, values[0]); err != nil {
				return blameHeader(err)
			}
		}
	}
	return blameHeader(job.Validate())
}

// endToEnd reports whether a header is for the far end, and not for this hop or for the shaper.
func endToEnd(header http.Header, name string) bool {
	return !queue.IsReserved(name) && name != "Proxy-Authenticate" && !httpguts.HeaderValuesContainsToken(header["Connection"], name)
}

// blameHeader renames the field of a job's error after the header that set it.
func blameHeader(err error) error {
	if field, ok := errors.AsType[*queue.FieldError](err); ok {
		if field.Field == "id" {
			return invalid(idempotencyKey, "%s", field.Problem)
		}
		for _, option := range optionHeaders {
			if option.field == field.Field {
				return invalid(option.header, "%s", field.Problem)
			}
		}
	}
	return err
}

func (s *Server) async(w http.ResponseWriter, r *request, path string) error {
	job := queue.Job{ID: r.Header.Get(idempotencyKey), Path: path}
	err := s.fillJob(&job, r)
	if err != nil {
		return s.rejectJob(w, r, err)
	}
	// The id reaches the partner as Idempotency-Key. The reply is for the shaper, which must be able to read it.
	job.Headers = slices.DeleteFunc(job.Headers, func(h queue.Header) bool {
		return h.Name == idempotencyKey || h.Name == "Accept-Encoding"
	})
	held := claim{budget: &s.bodies}
	defer held.release()
	if job.Body, err = s.readBody(w, r.Request, int64(r.route.Config().MaxJobBytes), &held); err != nil {
		return s.refuseBody(w, r, err)
	}
	return s.admitJob(w, r, r.route.SubmitParsed, job)
}
