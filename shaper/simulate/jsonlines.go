package simulate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/egressshaper/egress-shaper/queue"
)

// timeFields are the usual names of a line's time. Of several, the earliest here is taken.
var timeFields = []string{"time", "timestamp", "@timestamp", "ts", "at", "msec", "time_iso8601", "time_local", "start_time", "datetime"}

// The fields that are read, as indexes of jsonLines.values. The time's names follow them.
const (
	keyField = iota
	costField
	priorityField
	methodField
	pathField
	firstTimeField
)

// jsonLines is what reading one JSON line leaves for the next to reuse.
type jsonLines struct {
	decoder jsontext.Decoder
	source  bytes.Buffer
	names   []string
	values  [][]byte
}

func (r *Reader) parseJSON(line []byte) (e entry, err error) {
	j := &r.json
	if j.names == nil {
		j.names = []string{cmp.Or(r.KeyField, "key"), "cost", "priority", "method", "path", r.TimeField}
		if r.TimeField == "" {
			j.names = append(j.names[:firstTimeField], timeFields...)
		}
		j.values = make([][]byte, len(j.names))
	}
	if err := j.split(line); errors.Is(err, io.ErrUnexpectedEOF) {
		return e, fmt.Errorf("%.60q ends before its JSON object does; each object must be whole, on one line", line)
	} else if err != nil {
		return e, fmt.Errorf("is not a JSON object: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	at := firstTimeField
	for at < len(j.values) && len(j.values[at]) == 0 {
		at++
	}
	if at == len(j.values) {
		return e, fmt.Errorf("has no time; it is looked for in %s", strings.Join(j.names[firstTimeField:], ", "))
	}
	if e.stamp, err = r.clock.parse(j.values[at]); err != nil {
		return e, fmt.Errorf("%s: %w", j.names[at], err)
	}
	var job queue.Job
	for _, field := range [...]int{costField, priorityField} {
		if err := job.SetOption(j.names[field], string(j.values[field])); err != nil {
			return e, err
		}
	}
	e.key, e.method, e.path = j.values[keyField], j.values[methodField], j.values[pathField]
	e.cost, e.priority = job.Cost, job.Priority
	return e, job.Validate()
}

// split finds the values of the fields that are read, in any letter case. A string is unquoted,
// and null is as good as absent.
func (j *jsonLines) split(line []byte) error {
	clear(j.values)
	j.source = *bytes.NewBuffer(line)
	d := &j.decoder
	d.Reset(&j.source, lenient...)
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	for d.PeekKind() != '}' {
		name, err := d.ReadValue()
		if err != nil {
			return err
		}
		field := j.find(name[1 : len(name)-1])
		value, err := d.ReadValue()
		if err != nil {
			return err
		}
		if field < 0 || value.Kind() == 'n' {
			continue
		}
		// The decoder's own bytes last only until its next call.
		text := line[int(d.InputOffset())-len(value):][:len(value)]
		if value.Kind() == '"' && bytes.IndexByte(text, '\\') < 0 {
			text = text[1 : len(text)-1]
		} else if value.Kind() == '"' {
			text, _ = jsontext.AppendUnquote(nil, text) // fails only for the invalid UTF-8 that it replaces
		}
		j.values[field] = text
	}
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	if rest := line[d.InputOffset():]; len(rest) > 0 && string(rest) != "," {
		return fmt.Errorf("%.20q follows the object", rest)
	}
	return nil
}

var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func (j *jsonLines) find(name []byte) int {
	for i, known := range j.names {
		if len(known) == len(name) && strings.EqualFold(known, string(name)) {
			return i
		}
	}
	return -1
}
