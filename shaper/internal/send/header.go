package send

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

var contentTypes = [...]string{queue.BodyText: "text/plain; charset=utf-8", queue.BodyJSON: "application/json"}

// lines are a request's headers. They are added from the strongest source to the weakest.
type lines []queue.Header

func (l lines) index(name string) int {
	return slices.IndexFunc(l, func(h queue.Header) bool {
		return len(h.Name) == len(name) && strings.EqualFold(h.Name, name)
	})
}

// with adds a header that has a value, unless one of its name is there.
func (l lines) with(name, value string) lines {
	if value == "" || l.index(name) >= 0 {
		return l
	}
	return append(l, queue.Header{Name: name, Value: value})
}

// headerSet is the headers that a route adds.
type headerSet struct {
	route lines
	keys  map[string]route.Key
	// scratch is reused from one request to the next.
	scratch lines
}

func newHeaderSet(cfg *route.Config) *headerSet {
	set := &headerSet{keys: cfg.Keys}
	for _, name := range slices.Sorted(maps.Keys(cfg.Headers)) {
		set.route = append(set.route, queue.Header{Name: name, Value: string(cfg.Headers[name])})
	}
	return set
}

// merge returns a message's headers under own, the key's and the route's. They are good until the
// next call.
func (s *headerSet) merge(m *Message, own lines, bearer string) (lines, error) {
	job, all := m.Job, append(s.scratch[:0], own...)
	for name, value := range s.keys[job.Key].Headers {
		all = all.with(name, string(value))
	}
	all = all.with("Authorization", bearer)
	for _, h := range s.route {
		if all.index(h.Name) < 0 {
			all = append(all, h)
		}
	}
	added := len(all)
	for i, h := range job.Headers {
		if !httpguts.ValidHeaderFieldName(h.Name) || !httpguts.ValidHeaderFieldValue(h.Value) {
			return nil, &queue.FieldError{Field: "headers", Problem: fmt.Sprintf("header %d holds a character that HTTP does not allow", i+1)}
		}
		if all[:added].index(h.Name) < 0 && !queue.IsReserved(h.Name) {
			all = append(all, h)
		}
	}
	if !m.Call {
		all = all.with("Idempotency-Key", job.ID).with("Content-Type", contentTypes[min(job.BodyKind, queue.BodyJSON)])
	}
	s.scratch = all.with("User-Agent", "shaper")
	return s.scratch, nil
}
