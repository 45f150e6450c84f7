package api

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

const (
	jsonType  = "application/json"
	linesType = "application/x-ndjson"
)

// streamWriter gives a client its time for each piece of an answer, however long the whole is.
type streamWriter struct {
	server *Server
	w      http.ResponseWriter
}

func (s streamWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		s.server.allowWrite(s.w)
		n, err = s.w.Write(p[written:min(len(p), written+256<<10)])
		written += n
	}
	return written, err
}

func (s streamWriter) flush() error {
	s.server.allowWrite(s.w)
	return http.NewResponseController(s.w).Flush()
}

// write sends a whole answer. If that fails the client has gone, and there is nobody to tell.
func (s *Server) write(w http.ResponseWriter, status int, contentType string, body []byte) {
	header := w.Header()
	header["Content-Type"] = []string{contentType}
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	w.WriteHeader(status)
	_, _ = streamWriter{s, w}.Write(body)
}

func (s *Server) writeJSON(w http.ResponseWriter, status int, contentType string, document any) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	body, err := json.Marshal(document)
	if err != nil {
		panic(err) // every document is made of types that encode
	}
	s.write(w, status, contentType, append(body, '\n'))
}

// answer sends a document with 200, unless there is an error to return.
func (s *Server) answer(w http.ResponseWriter, document any, err error) error {
	if err == nil {
		s.writeJSON(w, http.StatusOK, jsonType, document)
	}
	return err
}

// setLevel tells a producer how full the route is.
func setLevel(header http.Header, level shaper.Level) {
	if level.Limit > 0 {
		figures := []string{strconv.Itoa(level.Limit), strconv.Itoa(level.Remaining), strconv.Itoa(level.Reset)}
		header["X-Ratelimit-Limit"] = figures[0:1:1]
		header["X-Ratelimit-Remaining"] = figures[1:2:2]
		header["X-Ratelimit-Reset"] = figures[2:3:3]
	}
	if level.Backpressure {
		header.Set(client.HeaderBackpressure, "on")
		header.Set("Retry-After", strconv.Itoa(max(1, level.RetryAfter)))
	}
}

// setRoom tells a producer of batches how large the next may be.
func setRoom(header http.Header, route *shaper.Route, level shaper.Level) {
	if level.Limit == 0 {
		return
	}
	bounds := route.Config().Bounds()
	room := bounds.Max - level.Depth
	if level.Backpressure {
		room = 0
	} else if bounds.On > 0 {
		room = min(room, bounds.On-level.Depth)
	}
	header.Set(client.HeaderRoom, strconv.Itoa(max(0, room)))
}

// answerJob answers a job that came alone. It returns a refusal as the error.
func (s *Server) answerJob(w http.ResponseWriter, receipt *shaper.Receipt, level shaper.Level) error {
	setLevel(w.Header(), level)
	if !receipt.Accepted() {
		return &client.Error{
			Status: receipt.Status, Detail: receipt.Detail, Reason: client.Reason(receipt.Reason), Field: receipt.Field,
			ID: receipt.ID, State: client.Refused, RetryAfter: receipt.RetryAfter, Lettered: receipt.Lettered,
		}
	}
	s.write(w, receipt.Status, jsonType, appendReceipt(make([]byte, 0, 128), receipt, 0))
	return nil
}

// appendReceipt writes a receipt on a line, with the number of its job's line unless that is zero.
// It is on the path of every job, where reflection would cost more than admission does.
func appendReceipt(to []byte, r *shaper.Receipt, line int) []byte {
	to, _ = jsontext.AppendQuote(append(to, `{"id":`...), r.ID)
	to = appendNumber(to, `,"status":`, int64(r.Status))
	to = append(append(append(to, `,"state":"`...), r.State...), '"')
	if r.State == shaper.Queued {
		to = appendNumber(to, `,"position":`, int64(r.Position))
		to = appendNumber(to, `,"eta_ms":`, r.ETAMillis)
	}
	if line > 0 {
		to = appendNumber(to, `,"line":`, int64(line))
	}
	if r.RetryAfter > 0 {
		to = appendNumber(to, `,"retry_after":`, int64(r.RetryAfter))
	}
	if r.Lettered {
		to = append(to, `,"dead_letter":true`...)
	}
	to = appendText(to, `,"reason":`, r.Reason)
	to = appendText(to, `,"field":`, r.Field)
	to = appendText(to, `,"detail":`, r.Detail)
	return append(to, "}\n"...)
}

func appendNumber(to []byte, member string, n int64) []byte {
	return strconv.AppendInt(append(to, member...), n, 10)
}

func appendText(to []byte, member, text string) []byte {
	if text != "" {
		to, _ = jsontext.AppendQuote(append(to, member...), text) // bytes that are not UTF-8 are replaced
	}
	return to
}
