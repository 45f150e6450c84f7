package rows

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// kinds are the types that a template can give a value.
var kinds = []string{"text", "number", "integer", "boolean", "json"}

var (
	integerForm = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)
	numberForm  = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	groupedForm = regexp.MustCompile(`^-?[1-9]\d{0,2}\.\d{3}$`)
	booleans    = map[string]string{"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}
)

// notation is how a file writes fractions.
type notation int

const (
	decimalPoint notation = iota
	decimalComma
	// eitherMark is for files with semicolons, which mostly come from where 1.234 is a thousand and more.
	eitherMark
)

func (b *blank) appendValue(to []byte, value string, numbers notation) ([]byte, error) {
	trimmed := strings.TrimSpace(value)
	switch {
	case b.place == inPath && trimmed == "":
		return nil, errors.New("is empty, so the path would name something else")
	case b.place == inPath && strings.Trim(trimmed, "./\\") == "":
		return nil, fmt.Errorf("is %.20q, so the path would name something else", value)
	case b.place == inPath && trimmed != value:
		return nil, fmt.Errorf("is %.40q, whose outer spaces would be part of the path; remove them", value)
	case b.place == inPath:
		return append(to, strings.ReplaceAll(escape(value), "%40", "@")...), nil
	case b.place == inQuery && trimmed == "" && !b.optional:
		return nil, fmt.Errorf("is empty, so the query may match anything; write {{%s?}} to allow that", b.name)
	case b.place == inQuery:
		return append(to, escape(value)...), nil
	case b.place == inForm:
		return append(to, url.QueryEscape(value)...), nil
	case b.place == inString:
		quoted := appendQuoted(nil, value)
		return append(to, quoted[1:len(quoted)-1]...), nil
	case trimmed == "" && b.optional:
		return append(to, "null"...), nil
	case b.kind == "text":
		return appendQuoted(to, value), nil
	case trimmed == "":
		return nil, fmt.Errorf("is empty; write {{%s:%s?}} to send null for that", b.name, b.kind)
	}
	typed, err := convert(trimmed, b.kind, numbers)
	return append(to, typed...), err
}

// escape leaves nothing that has a meaning in a URL, not even + and :, as url.PathEscape would.
func escape(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") }

func appendQuoted(to []byte, text string) []byte {
	to, _ = jsontext.AppendQuote(to, text) // fails only for what is not UTF-8
	return to
}

// convert returns the JSON of a value. Numbers keep their digits, so nothing is rounded.
func convert(value, kind string, numbers notation) (string, error) {
	switch kind {
	case "integer":
		if !integerForm.MatchString(value) {
			return "", fmt.Errorf("is %.40q, which is not an integer: digits only, with no zero in front", value)
		}
	case "boolean":
		if word, ok := booleans[strings.ToLower(value)]; ok {
			return word, nil
		}
		return "", fmt.Errorf("is %.40q, which is not true, false, yes, no, 1 or 0", value)
	case "json":
		if !jsontext.Value(value).IsValid() {
			return "", fmt.Errorf("is %.40q, which is not JSON", value)
		}
	default:
		return numbers.read(value)
	}
	return value, nil
}

func (n notation) read(value string) (string, error) {
	pointed := strings.Replace(value, ",", ".", 1)
	switch {
	case n == decimalComma && (strings.Contains(value, ".") || !numberForm.MatchString(pointed)):
		return "", fmt.Errorf("is %.40q, which is not a number such as 1234,5", value)
	case n == decimalComma:
		return pointed, nil
	case n == eitherMark && groupedForm.MatchString(value):
		return "", fmt.Errorf("is %q, where the point may mark thousands; if it marks decimals, give --decimal .", value) //nolint:revive,staticcheck // the point is the flag's value
	case numberForm.MatchString(value):
		return value, nil
	case numberForm.MatchString(pointed):
		return "", fmt.Errorf("is %.40q, which is not a number such as 1234.5; if the comma marks decimals, give --decimal ,", value)
	}
	return "", fmt.Errorf("is %.40q, which is not a number such as 1234.5", value)
}
