package rows

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// place is where in a request a value lands, which decides how it is escaped.
type place int

const (
	inPath place = iota
	inQuery
	inForm
	inString // of JSON
	asValue  // of JSON
)

// template is text with {{column}}, {{column:type}} and {{column?}} in it.
type template struct {
	blanks []blank
	tail   string
}

// blank is a place for a value, and the text before it.
type blank struct {
	before   string
	name     string
	kind     string
	optional bool
	place    place
	column   int
}

// parseTemplate reads a template that starts in the given place.
func parseTemplate(text string, at place) (*template, error) {
	t := new(template)
	for {
		start := strings.Index(text, "{{")
		if start < 0 {
			t.tail = text
			return t, nil
		}
		for strings.HasPrefix(text[start+1:], "{{") {
			start++
		}
		inner, rest, closed := strings.Cut(text[start+2:], "}}")
		if !closed {
			return nil, errors.New("has {{ with no }}")
		}
		b := blank{before: text[:start]}
		at = at.after(b.before)
		if err := b.parse(inner, at); err != nil {
			return nil, fmt.Errorf("{{%.60s}} %w", inner, err)
		}
		t.blanks, text = append(t.blanks, b), rest
	}
}

// after returns the place that some literal text leads to.
func (p place) after(text string) place {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case p == inPath && c == '?':
			p = inQuery
		case p == asValue && c == '"':
			p = inString
		case p == inString && c == '"':
			p = asValue
		case p == inString && c == '\\':
			i++
		}
	}
	return p
}

func (b *blank) parse(inner string, at place) error {
	b.place, b.kind = at, "text"
	b.name, b.optional = strings.CutSuffix(strings.TrimSpace(inner), "?")
	if colon := strings.LastIndexByte(b.name, ':'); colon >= 0 {
		b.name, b.kind = b.name[:colon], strings.ToLower(strings.TrimSpace(b.name[colon+1:]))
	}
	switch b.name = strings.TrimSpace(b.name); {
	case b.name == "":
		return errors.New("names no column")
	case !slices.Contains(kinds, b.kind):
		return fmt.Errorf("has the type %.20q, which is none of %s", b.kind, strings.Join(kinds, ", "))
	case b.kind != "text" && at != asValue:
		return errors.New("has a type, which only a JSON value outside quotes can have")
	case b.optional && at == inPath:
		return errors.New("cannot be optional, since the path would then name something else")
	}
	return nil
}

// parseBody is parseTemplate for JSON. It checks that any row will make valid JSON.
func parseBody(text string) (*template, error) {
	t, err := parseTemplate(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")), asValue)
	if err != nil || len(t.blanks) == 0 && t.tail == "" {
		return t, err
	}
	var example []byte
	for _, b := range t.blanks {
		if example = append(example, b.before...); b.place == asValue {
			example = append(example, "null"...)
		} else {
			example = append(example, 'x')
		}
	}
	if !jsontext.Value(append(example, t.tail...)).IsValid(jsontext.AllowDuplicateNames(true)) {
		return nil, errors.New(`is not JSON such as {"name": {{name}}, "age": {{age:integer}}}; for form fields use --form`)
	}
	return t, nil
}

// fill appends the template with a row's values in it.
func (t *template) fill(to []byte, cells []string, numbers notation) (_ []byte, err error) {
	for i := range t.blanks {
		b := &t.blanks[i]
		if to, err = b.appendValue(append(to, b.before...), cells[b.column], numbers); err != nil {
			return nil, fmt.Errorf("column %.60q %w", b.name, err)
		}
	}
	return append(to, t.tail...), nil
}
