package queue

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/egressshaper/egress-shaper/internal/spelling"
)

var jobFields = []string{
	"id", "method", "path", "headers", "body", "body_base64", "body_type", "key", "cost", "priority", "delay", "ttl",
}

// otherWords are what other queues and HTTP clients call our fields.
var otherWords = map[string]string{
	"url": "path", "uri": "path", "endpoint": "path", "query": "path", "data": "body", "payload": "body", "json": "body",
	"tenant": "key", "idempotency_key": "id", "job_id": "id", "weight": "cost", "expires": "ttl",
}

// asGiven lets a body through byte for byte, with whatever repeated names and lone surrogates it
// has. The job's own fields are checked for both.
var asGiven = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// ParseJob reads and validates one job in JSON. A null is as good as absent. Errors are *FieldError.
// The job does not alias data.
func ParseJob(data []byte) (Job, error) {
	job, err := decodeJob(data)
	if err == nil {
		err = job.Validate()
	}
	if err != nil {
		return Job{}, err
	}
	return job, nil
}

// UnmarshalJSON is ParseJob.
func (j *Job) UnmarshalJSON(data []byte) (err error) {
	*j, err = ParseJob(data)
	return err
}

// jobReader is pooled, so that a job costs only the allocations that it keeps.
type jobReader struct {
	input   bytes.Buffer
	decoder jsontext.Decoder
}

var jobReaders = sync.Pool{New: func() any { return new(jobReader) }}

func borrowReader(data []byte) *jobReader {
	r := jobReaders.Get().(*jobReader)
	r.input = *bytes.NewBuffer(data) // the decoder reads a bytes.Buffer in place
	r.decoder.Reset(&r.input, asGiven)
	return r
}

func (r *jobReader) release() { jobReaders.Put(r) }

// decodeJob reads a job without validating it, since a dead letter may hold one that is not valid.
func decodeJob(data []byte) (Job, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if !utf8.Valid(data) {
		return Job{}, fieldError("", "the job is not UTF-8 text; binary data goes in body_base64")
	}
	r := borrowReader(data)
	defer r.release()
	return readJob(&r.decoder)
}

func readJob(d *jsontext.Decoder) (job Job, err error) {
	if token, err := d.ReadToken(); err != nil || token.Kind() != '{' {
		return job, fieldError("", `a job is a JSON object, such as {"path": "/invoices", "body": {"total": 12}}`)
	}
	var seen uint
	var body bodyFields
	for d.PeekKind() != '}' {
		quoted, err := d.ReadValue()
		if err != nil {
			return job, syntaxError("", err)
		}
		name, _ := unquote(quoted)
		i := slices.IndexFunc(jobFields, func(field string) bool { return field == string(name) })
		if i < 0 {
			return job, unknownField(string(name))
		}
		field := jobFields[i]
		if seen&(1<<i) != 0 {
			return job, fieldError(field, "is given twice")
		}
		seen |= 1 << i
		value, err := d.ReadValue()
		switch {
		case err != nil:
			err = syntaxError(field, err)
		case value.Kind() == 'n':
		case field == "headers":
			job.Headers, err = decodeHeaders(value)
		case strings.HasPrefix(field, "body"):
			err = body.set(field, value)
		default:
			var text string
			if text, err = decodeText(field, value); err == nil {
				err = job.SetOption(field, text)
			}
		}
		if err != nil {
			return job, err
		}
	}
	if _, err := d.ReadToken(); err != nil {
		return job, syntaxError("", err)
	}
	if len(bytes.Trim(d.UnreadBuffer(), jsonSpace)) > 0 {
		return job, fieldError("", "more follows the job's closing brace; several jobs go one to a line, as JSON Lines")
	}
	job.Body, job.BodyKind = body.data, body.kind
	return job, nil
}

func unknownField(name string) error {
	near := otherWords[strings.ToLower(name)]
	if near == "" {
		near = spelling.Nearest(name, jobFields)
	}
	shown := strings.Trim(quoteBriefly(name), `"`)
	if near != "" {
		return fieldError(shown, "is not a field of a job; did you mean %q?", near)
	}
	return fieldError(shown, "is not a field of a job; the partner's data goes in \"body\". The fields are %s", strings.Join(jobFields, ", "))
}

// quoteBriefly makes a producer's text fit for a message.
func quoteBriefly(text string) string { return fmt.Sprintf("%.60q", text) }

func syntaxError(field string, err error) error {
	var syntax *jsontext.SyntacticError
	if errors.Is(err, io.ErrUnexpectedEOF) || !errors.As(err, &syntax) {
		return fieldError(field, "the JSON ends before the job does")
	}
	return fieldError(field, "not valid JSON at byte %d: %v", syntax.ByteOffset+1, syntax.Err)
}

// unquote returns the text of a valid JSON string. It may alias quoted.
func unquote(quoted []byte) ([]byte, error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], nil
	}
	return jsontext.AppendUnquote(nil, quoted)
}

// decodeText reads a string, a number as it was written, or what appendText makes of other bytes.
func decodeText(field string, value jsontext.Value) (string, error) {
	switch value.Kind() {
	case '"':
		text, err := unquote(value)
		if err != nil {
			return "", fieldError(field, "holds half of a surrogate pair")
		}
		return string(text), nil
	case '0':
		return string(value), nil
	case '{':
		var wrapped struct {
			Bytes []byte `json:"base64"`
		}
		if json.Unmarshal(value, &wrapped, json.RejectUnknownMembers(true)) == nil && wrapped.Bytes != nil {
			return string(wrapped.Bytes), nil
		}
	}
	if field == "cost" {
		return "", fieldError(field, "must be a number")
	}
	return "", fieldError(field, "must be a string")
}
