package queue

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// bodyFields gathers body, body_base64 and body_type, which come in any order.
type bodyFields struct {
	data         []byte
	kind         BodyKind
	given, typed bool
}

func (b *bodyFields) set(field string, value jsontext.Value) error {
	if field == "body_type" {
		text, _ := decodeText(field, value)
		i := slices.Index(bodyKindNames, strings.ToLower(text))
		if i < 0 {
			return fieldError(field, "must be json, text or bytes")
		}
		b.kind, b.typed = BodyKind(i), true
		return nil
	}
	if b.given {
		return fieldError("body_base64", "cannot be given together with body")
	}
	data, kind, err := decodeBody(field, value)
	if b.given = true; len(data) > 0 {
		b.data = data
	}
	if !b.typed {
		b.kind = kind
	}
	return err
}

func decodeBody(field string, value jsontext.Value) ([]byte, BodyKind, error) {
	switch {
	case field == "body_base64":
		if value.Kind() == '"' {
			text, _ := unquote(value)
			encoding := base64.RawStdEncoding
			if bytes.ContainsAny(text, "-_") {
				encoding = base64.RawURLEncoding
			}
			if data, err := encoding.AppendDecode(nil, bytes.TrimRight(text, "=\r\n")); err == nil {
				return data, BodyBytes, nil
			}
		}
		return nil, 0, fieldError(field, "must be a string in base64")
	case value.Kind() == '"':
		data, err := jsontext.AppendUnquote(make([]byte, 0, len(value)-2), value)
		if err != nil {
			return nil, 0, fieldError(field, "holds half of a surrogate pair")
		}
		return data, BodyText, nil
	case tooDeep(value):
		return nil, 0, fieldError(field, "is nested more than %d levels deep", MaxNesting)
	}
	return bytes.Clone(value), BodyJSON, nil
}

// tooDeep reports whether valid JSON is nested beyond MaxNesting.
func tooDeep(value []byte) bool {
	if len(value) <= 2*MaxNesting {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(value) && depth <= MaxNesting; i++ {
		switch c := value[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > MaxNesting
}

// appendBody writes a body in the most readable form that keeps every byte and stays on one line.
// It returns the kind that a reader would take it for, without body_type.
func appendBody(to, body []byte, kind BodyKind) ([]byte, BodyKind) {
	switch {
	case len(body) == 0 && kind == BodyBytes:
		return to, BodyBytes
	case !utf8.Valid(body):
	case kind == BodyJSON && fitsInline(body):
		return append(member(to, "body"), body...), BodyJSON
	default:
		// Escapes can make text six times as long, and a broker bounds its records.
		quoted, _ := jsontext.AppendQuote(member(to, "body"), body)
		if len(quoted)-len(to) <= base64.StdEncoding.EncodedLen(len(body))+readableSlack {
			return quoted, BodyText
		}
	}
	return appendBase64(member(to, "body_base64"), body), BodyBytes
}

// readableSlack is how many bytes more than base64 a body may take to stay readable.
const readableSlack = 4096

// fitsInline reports whether a JSON body, written as the value of "body", reads back the same.
func fitsInline(body jsontext.Value) bool {
	return body.Kind() != '"' && body.Kind() != 'n' && !bytes.ContainsAny(body, "\r\n") &&
		len(bytes.Trim(body, jsonSpace)) == len(body) && body.IsValid(asGiven) && !tooDeep(body)
}
