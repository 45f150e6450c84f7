package queue

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const headerForms = `must be an object such as {"Accept": "text/csv"}, whose values are strings or lists of them, or a list of [name, value] pairs`

// decodeHeaders reads valid JSON in any of the headerForms.
func decodeHeaders(value jsontext.Value) ([]Header, error) {
	if value.Kind() != '{' {
		return decodeHeaderPairs(value)
	}
	r := borrowReader(value)
	defer r.release()
	d := &r.decoder
	_, _ = d.ReadToken() // the value has been read once, so reading it again cannot fail
	var headers []Header
	for d.PeekKind() == '"' {
		quoted, _ := d.ReadValue()
		text, _ := unquote(quoted)
		name := string(text)
		// Validate refuses more than MaxHeaders, which keeps this search short.
		if len(headers) <= MaxHeaders && hasHeader(headers, name) {
			return nil, fieldError("headers", "%s is given twice; give it once, with a list of values", quoteBriefly(name))
		}
		item, _ := d.ReadValue()
		items := []jsontext.Value{item}
		if item.Kind() == '[' {
			var list []jsontext.Value
			_ = json.Unmarshal(item, &list, asGiven)
			items = list
		}
		for _, item := range items {
			text, err := decodeText("headers", item)
			switch kind := item.Kind(); {
			case kind == 'n':
				continue
			case kind == 't' || kind == 'f':
				text = string(item)
			case err != nil:
				return nil, fieldError("headers", "the value of %s must be a string or a list of strings", quoteBriefly(name))
			}
			headers = append(headers, Header{name, text})
		}
	}
	return headers, nil
}

func decodeHeaderPairs(value jsontext.Value) (headers []Header, err error) {
	var pairs [][2]jsontext.Value
	if json.Unmarshal(value, &pairs) != nil {
		return nil, &FieldError{Field: "headers", Problem: headerForms}
	}
	for _, pair := range pairs {
		name, nameErr := decodeText("headers", pair[0])
		text, textErr := decodeText("headers", pair[1])
		if nameErr != nil || textErr != nil {
			return nil, &FieldError{Field: "headers", Problem: headerForms}
		}
		headers = append(headers, Header{name, text})
	}
	return headers, nil
}

func hasHeader(headers []Header, name string) bool {
	return slices.ContainsFunc(headers, func(h Header) bool { return h.Name == name })
}

// appendHeaders writes an object where one keeps the order, and otherwise a list of pairs.
func appendHeaders(to []byte, headers []Header) []byte {
	start := len(to)
	to = append(to, '{')
	for i := 0; i < len(headers); {
		name, end := headers[i].Name, i+1
		if i > MaxHeaders || !utf8.ValidString(name) || hasHeader(headers[:i], name) {
			return appendHeaderPairs(to[:start], headers)
		}
		for end < len(headers) && headers[end].Name == name {
			end++
		}
		to = append(appendText(comma(to), name), ':')
		if end == i+1 {
			to = appendText(to, headers[i].Value)
		} else {
			to = append(to, '[')
			for _, h := range headers[i:end] {
				to = appendText(comma(to), h.Value)
			}
			to = append(to, ']')
		}
		i = end
	}
	return append(to, '}')
}

func appendHeaderPairs(to []byte, headers []Header) []byte {
	to = append(to, '[')
	for _, h := range headers {
		to = appendText(append(comma(to), '['), h.Name)
		to = append(appendText(comma(to), h.Value), ']')
	}
	return append(to, ']')
}

// comma separates what comes next from what is already in the open object or list.
func comma(to []byte) []byte {
	if bytes.HasSuffix(to, []byte("{")) || bytes.HasSuffix(to, []byte("[")) {
		return to
	}
	return append(to, ',')
}
