package queue

import (
	"encoding/base64"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

const jsonSpace = " \t\r\n"

// AppendJSON appends the job as one line of JSON, which ParseJob reads back to an equal job.
// A body that the plain forms would alter gets a body_type.
func (j *Job) AppendJSON(to []byte) []byte {
	to = append(to, '{')
	to = textMember(to, "id", j.ID)
	to = textMember(to, "method", j.Method)
	to = textMember(to, "path", j.Path)
	if len(j.Headers) > 0 {
		to = appendHeaders(member(to, "headers"), j.Headers)
	}
	to, implied := appendBody(to, j.Body, j.BodyKind)
	if implied != j.BodyKind {
		to = textMember(to, "body_type", j.BodyKind.String())
	}
	to = textMember(to, "key", j.Key)
	switch {
	case math.IsNaN(j.Cost) || math.IsInf(j.Cost, 0):
		to = textMember(to, "cost", strconv.FormatFloat(j.Cost, 'g', -1, 64))
	case j.Cost != 0:
		to = jsontext.AppendFloat(member(to, "cost"), j.Cost, 64)
	}
	if j.Priority != Normal {
		to = textMember(to, "priority", j.Priority.String())
	}
	if j.Delay != 0 {
		to = textMember(to, "delay", j.Delay.String())
	}
	if j.TTL != 0 {
		to = textMember(to, "ttl", j.TTL.String())
	}
	return append(to, '}')
}

// MarshalJSON is AppendJSON. Note that encoding/json respaces and re-escapes a JSON body.
func (j Job) MarshalJSON() ([]byte, error) { return j.AppendJSON(nil), nil }

// member starts a member of the open object.
func member(to []byte, name string) []byte {
	return append(append(append(comma(to), '"'), name...), '"', ':')
}

// textMember writes a member, unless its text is empty.
func textMember(to []byte, name, text string) []byte {
	if text == "" {
		return to
	}
	return appendText(member(to, name), text)
}

// appendText writes a string, or {"base64": …} for bytes that a JSON string cannot hold.
func appendText(to []byte, text string) []byte {
	if quoted, err := jsontext.AppendQuote(to, text); err == nil {
		return quoted
	}
	return append(appendBase64(append(to, `{"base64":`...), []byte(text)), '}')
}

func appendBase64(to, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(to, '"'), data), '"')
}
