package partner

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Reply is a scripted answer. The zero value is an empty 200.
type Reply struct {
	Status int
	// Headers are whole lines, such as "Retry-After: 2".
	Headers []string
	Body    []byte
	Delay   time.Duration
	// Drop closes the connection in place of an answer.
	Drop bool
}

func scripted(query url.Values) Reply {
	status, _ := strconv.Atoi(query.Get("status"))
	delay, _ := time.ParseDuration(query.Get("delay"))
	return Reply{Status: status, Headers: query["header"], Body: []byte(query.Get("reply")), Delay: delay, Drop: query.Has("drop")}
}

func (r Reply) status() int { return cmp.Or(r.Status, http.StatusOK) }

func (r Reply) appendWire(out []byte, method string) []byte {
	out = fmt.Appendf(out, "HTTP/1.1 %d %s\r\nContent-Length: %d\r\n", r.status(), http.StatusText(r.status()), len(r.Body))
	for _, header := range r.Headers {
		out = append(append(out, header...), "\r\n"...)
	}
	out = append(out, "\r\n"...)
	if method == http.MethodHead {
		return out
	}
	return append(out, r.Body...)
}
