package simulate

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// Reader gathers arrivals from access logs and JSON Lines, in any order. The zero value is ready.
type Reader struct {
	// TimeField names a JSON line's time, where it has none of the usual names.
	TimeField string
	// KeyField names a JSON line's key, which is otherwise "key". An access log has keys only
	// where it is client or user.
	KeyField string
	// Cost is that of the arrivals that name none.
	Cost float64
	// SkipBad has lines that cannot be read counted and left out.
	SkipBad bool

	arrivals []arrival // with times since 1970
	keys     map[string]uint32
	requests strings.Builder
	clock    clock
	json     jsonLines

	earliest, latest place
	skipped          int
	firstSkipped     error
}

// entry is what a line says. Its bytes last until the next line is read.
type entry struct {
	stamp
	key, method, path []byte
	cost              float64
	priority          queue.Priority
}

// place is a line, and its time.
type place struct {
	name string
	line int
	at   time.Duration
}

func (p place) String() string {
	return fmt.Sprintf("%s line %d (%s)", p.name, p.line, time.Unix(0, int64(p.at)).UTC().Format(time.RFC3339))
}

// LineError is a line that cannot be read.
type LineError struct {
	Name string
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("%s line %d: %v", e.Name, e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// Read adds the arrivals of one file. The name is for errors; that of a bad line is a *LineError.
func (r *Reader) Read(name string, from io.Reader) error {
	if err := validateCost(r.Cost); err != nil {
		return err
	}
	lines, number := newLineScanner(from), 1
	for ; lines.Scan(); number++ {
		// Files joined end to end keep a byte order mark each.
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
		if len(line) == 0 || line[0] == '#' || bytes.HasPrefix(line, []byte("//")) {
			continue
		}
		if len(r.arrivals) == MaxArrivals || uint64(r.requests.Len()) > math.MaxUint32 {
			return fmt.Errorf("%s line %d: at most %d arrivals, with 4 GB of paths, are allowed; take a shorter stretch", name, number, MaxArrivals)
		}
		e, err := r.parse(line)
		if err == nil {
			err = r.add(&e, place{name, number, e.at})
		}
		if err == nil || lines.Err() != nil { // a failed read may have cut the line short
			continue
		}
		if err = (&LineError{name, number, err}); !r.SkipBad {
			return err
		}
		r.skipped, r.firstSkipped = r.skipped+1, cmp.Or(r.firstSkipped, err)
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("%s line %d: is over %d MB long", name, number, MaxLine>>20)
	} else if err != nil {
		return fmt.Errorf("%s cannot be read: %w", name, err)
	}
	return nil
}

func (r *Reader) parse(line []byte) (entry, error) {
	switch {
	case line[0] == '{':
		return r.parseJSON(line)
	case line[0] == '[' && (len(line) == 1 || bytes.HasPrefix(bytes.TrimSpace(line[1:]), []byte("{"))):
		return entry{}, errors.New("begins a JSON array; give one object to a line, as `jq -c '.[]'` does")
	case bytes.HasPrefix(line, []byte("\x1f\x8b")):
		return entry{}, errors.New("is compressed with gzip; unpack it, or end the file's name in .gz")
	}
	return r.parseAccess(line)
}

func (r *Reader) add(e *entry, where place) error {
	key, known := r.keys[string(e.key)]
	if !known && len(e.key) > 0 {
		job := queue.Job{Key: string(e.key)}
		if err := job.Validate(); err != nil {
			return err
		}
		if r.keys == nil {
			r.keys = map[string]uint32{}
		}
		key = uint32(len(r.keys) + 1)
		r.keys[job.Key] = key
	}
	if len(r.arrivals) == 0 || e.at < r.earliest.at {
		r.earliest = where
	}
	if len(r.arrivals) == 0 || e.at > r.latest.at {
		r.latest = where
	}
	// Only a limit's match looks at these, and never at the query.
	path, _, _ := bytes.Cut(e.path, []byte("?"))
	method, path := e.method[:min(len(e.method), math.MaxUint8)], path[:min(len(path), queue.MaxPathBytes)]
	if n := len(r.arrivals); n == cap(r.arrivals) {
		r.arrivals = slices.Grow(r.arrivals, min(n, MaxArrivals-n)) // append would copy them four times over
	}
	r.arrivals = append(r.arrivals, arrival{
		at: e.at, whole: e.whole, cost: cmp.Or(e.cost, r.Cost), priority: e.priority, key: key, order: uint32(len(r.arrivals)),
		request: uint32(r.requests.Len()), method: uint8(len(method)), path: uint16(len(path)),
	})
	r.requests.Write(method)
	r.requests.Write(path)
	return nil
}

// Traffic returns all that was read, in order of time. The Reader is of no use after it.
func (r *Reader) Traffic() (*Traffic, error) {
	switch {
	case len(r.arrivals) == 0 && r.skipped > 0:
		return nil, fmt.Errorf("no line can be read: %s", r.firstSkipped.Error())
	case len(r.arrivals) == 0:
		return nil, errors.New("there are no arrivals: every line is empty")
	case r.latest.at-r.earliest.at > MaxLength:
		return nil, fmt.Errorf("the arrivals span more than 366 days, from %v to %v", r.earliest, r.latest)
	case r.KeyField != "" && len(r.keys) == 0:
		return nil, fmt.Errorf("no line has a key in %q", r.KeyField)
	}
	t := &Traffic{
		start: time.Unix(0, int64(r.earliest.at)).UTC(), arrivals: r.arrivals,
		keys: make([]string, len(r.keys)+1), requests: r.requests.String(),
	}
	for key, index := range r.keys {
		t.keys[index] = key
	}
	for i := range t.arrivals {
		t.arrivals[i].at -= r.earliest.at
	}
	t.sort()
	t.spreadSeconds()
	// n arrivals have n-1 gaps, so the last is given one too.
	if n, last := len(t.arrivals), t.arrivals[len(t.arrivals)-1].at; n > 1 {
		t.length = max(t.length, last+last/time.Duration(n-1))
	}

	t.notes = []string{"The arrivals begin at " + t.start.Format("2006-01-02 15:04:05 UTC.")}
	if t.spread {
		t.notes = append(t.notes, "Times in whole seconds are spread evenly over their second. Real arrivals bunch more, which the recommended depth allows for.")
	}
	if t.notes = append(t.notes, r.clock.notes()...); r.skipped > 0 {
		t.notes = append(t.notes, fmt.Sprintf("Bad lines skipped: %d. The first is %v.", r.skipped, r.firstSkipped))
	}
	return t, nil
}

func (t *Traffic) sort() {
	slices.SortFunc(t.arrivals, func(a, b arrival) int {
		if a.at != b.at {
			return cmp.Compare(a.at, b.at)
		}
		return cmp.Compare(a.order, b.order)
	})
}

// spreadSeconds spaces out the arrivals that share a whole second, which would otherwise be a
// burst at the start of every second.
func (t *Traffic) spreadSeconds() {
	for rest := t.arrivals; len(rest) > 0; {
		second, same, whole := rest[0].at, 0, 0
		for ; same < len(rest) && rest[same].at == second; same++ {
			if rest[same].whole {
				whole++
			}
		}
		for i, n := 0, 0; whole > 1 && i < same; i++ {
			if rest[i].whole {
				rest[i].at += time.Second * time.Duration(n) / time.Duration(whole)
				t.spread, t.length, n = true, second+time.Second, n+1
			}
		}
		rest = rest[same:]
	}
	t.sort()
}
