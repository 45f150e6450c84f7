package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/client"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

var statuses = map[client.Reason]int{
	client.ErrInvalid:            http.StatusBadRequest,
	client.ErrUnauthorized:       http.StatusUnauthorized,
	client.ErrForbidden:          http.StatusForbidden,
	client.ErrNotFound:           http.StatusNotFound,
	client.ErrUnknownRoute:       http.StatusNotFound,
	client.ErrMethodNotAllowed:   http.StatusMethodNotAllowed,
	client.ErrSlowRequest:        http.StatusRequestTimeout,
	client.ErrFinished:           http.StatusConflict,
	client.ErrTooLarge:           http.StatusRequestEntityTooLarge,
	client.ErrEncoding:           http.StatusUnsupportedMediaType,
	client.ErrNotOwner:           http.StatusMisdirectedRequest,
	client.ErrIngressLimit:       http.StatusTooManyRequests,
	client.ErrWaitTooLong:        http.StatusTooManyRequests,
	client.ErrTooManyWaiting:     http.StatusTooManyRequests,
	client.ErrInternal:           http.StatusInternalServerError,
	client.ErrPartnerUnreachable: http.StatusBadGateway,
	client.ErrPartnerFailed:      http.StatusBadGateway,
	client.ErrOwnerLost:          http.StatusBadGateway,
	client.ErrBackpressure:       http.StatusServiceUnavailable,
	client.ErrUnavailable:        http.StatusServiceUnavailable,
	client.ErrStoreFull:          http.StatusServiceUnavailable,
	client.ErrBusy:               http.StatusServiceUnavailable,
	client.ErrNoOwner:            http.StatusServiceUnavailable,
}

func problem(reason client.Reason, format string, args ...any) *client.Error {
	p := &client.Error{Reason: reason, Status: statuses[reason], Detail: fmt.Sprintf(format, args...)}
	if p.Status == http.StatusTooManyRequests || p.Status == http.StatusServiceUnavailable {
		p.RetryAfter = 1
	}
	return p
}

// invalid is a fault in one field, header or parameter.
func invalid(field, format string, args ...any) error {
	return &queue.FieldError{Field: fmt.Sprintf("%.60s", field), Problem: fmt.Sprintf(format, args...)}
}

func oneOf[T ~string](words []T) (list string) {
	for i, word := range words {
		switch {
		case i == 0:
		case i == len(words)-1:
			list += " or "
		default:
			list += ", "
		}
		list += string(word)
	}
	return list
}

// problemOf sorts the errors of the handlers and of the engine.
func (s *Server) problemOf(err error) *client.Error {
	if p, ok := errors.AsType[*client.Error](err); ok {
		return p
	}
	if field, ok := errors.AsType[*queue.FieldError](err); ok {
		p := problem(client.ErrInvalid, "%v", err)
		if errors.Is(err, route.ErrTooLarge) {
			p = problem(client.ErrTooLarge, "%v", err)
		}
		p.Field = field.Field
		return p
	}
	switch {
	case errors.Is(err, shaper.ErrStoreFull):
		return problem(client.ErrStoreFull, "%v", err)
	case errors.Is(err, shaper.ErrUnavailable), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return problem(client.ErrUnavailable, "%v", err)
	}
	s.log.Error("a request failed", "error", err)
	return problem(client.ErrInternal, "the shaper failed; its log says why")
}

// refuse answers with a problem document.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	p := s.problemOf(err)
	p.Type, p.Title = cmp.Or(p.Type, "about:blank"), http.StatusText(p.Status)
	header := w.Header()
	header.Set(client.HeaderError, string(p.Reason))
	if p.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(p.RetryAfter))
	}
	if p.Status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", `Bearer realm="shaper"`)
	}
	// net/http gives up on an unread body of over 256 KB, and a client that is still writing it
	// would see a broken connection in place of this answer.
	linger := r.ContentLength < 0 || r.ContentLength > 256<<10
	control := http.NewResponseController(w)
	if linger {
		_ = control.EnableFullDuplex()
		header.Set("Connection", "close")
	}
	s.writeJSON(w, p.Status, "application/problem+json", p)
	if linger && control.Flush() == nil && control.SetReadDeadline(time.Now().Add(2*time.Second)) == nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
}
