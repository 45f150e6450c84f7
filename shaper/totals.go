package shaper

import (
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

const (
	// totalsPrefix carries the version of the note's format.
	totalsPrefix = "totals1/"
	// A node posts its totals at most every totalsPeriod. They last totalsTTL, and are renewed before that.
	totalsPeriod = 500 * time.Millisecond
	totalsTTL    = 10 * time.Minute
	// totalsKept is how long a vanished node is remembered by name, in case only its store was away.
	totalsKept = 24 * time.Hour
)

// Totals count a route's traffic on every node.
type Totals struct {
	Accepted int64 `json:"accepted"`
	Refused  int64 `json:"refused"`
	// Sent counts requests to the partner, retries and proxied calls included.
	Sent int64 `json:"sent"`
}

func (t Totals) plus(o Totals) Totals {
	return Totals{t.Accepted + o.Accepted, t.Refused + o.Refused, t.Sent + o.Sent}
}

// tally adds this node's counts to those that the others post. A node that has gone stays in the
// sum, so that it never falls.
type tally struct {
	began             time.Time
	accepted, refused atomic.Int64
	departures        departures
	// unposted means that the counts have changed since they were last posted.
	unposted atomic.Bool

	mu       sync.Mutex
	others   map[string]heard
	departed Totals
}

type heard struct {
	Reading
	// taken is when the node took the reading, and at when it was last seen on the board, both by this node's clock.
	taken, at time.Time
}

func (t *tally) note(instance string) queue.Note {
	value, _ := json.Marshal(t.own()) // finite numbers always encode
	return queue.Note{Name: totalsPrefix + instance, Value: value, TTL: totalsTTL}
}

func (t *tally) hear(instance string, v *view) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, note := range v.Board {
		var theirs Reading
		if name, ok := strings.CutPrefix(note.Name, totalsPrefix); ok && name != instance && json.Unmarshal(note.Value, &theirs) == nil {
			if t.others == nil {
				t.others = map[string]heard{}
			}
			other, known := t.others[name]
			if !known || theirs.ClockMillis > other.ClockMillis { // a store that has failed over can show older counts
				other.Reading, other.taken = theirs, v.began.Add(min(0, note.At.Sub(v.Now)))
			}
			other.at = v.began
			t.others[name] = other
		}
	}
	for name, other := range t.others {
		if v.began.Sub(other.at) > totalsKept {
			t.departed = t.departed.plus(other.Totals)
			delete(t.others, name)
		}
	}
}

func (t *tally) sum() Totals {
	t.mu.Lock()
	defer t.mu.Unlock()
	sum := t.own().plus(t.departed)
	for _, other := range t.others {
		sum = sum.plus(other.Totals)
	}
	return sum
}

func (r *Route) count(counter *atomic.Int64, n int) {
	counter.Add(int64(n))
	r.counted()
}

// departed counts a request as it is written. Replies come in bunches, which would show over the cap.
func (r *Route) departed() {
	r.totals.departures.add(r.totals.clock())
	r.counted()
}

func (r *Route) counted() {
	if !r.totals.unposted.Load() {
		r.totals.unposted.Store(true)
		r.chores.raise()
	}
}

func (r *Route) accepted(jobs int) {
	if jobs > 0 {
		r.count(&r.totals.accepted, jobs)
		r.observer.Accepted(jobs)
	}
}

func (r *Route) refused(reason string, jobs int) {
	if jobs > 0 {
		r.count(&r.totals.refused, jobs)
		r.observer.Refused(reason, jobs)
	}
}
