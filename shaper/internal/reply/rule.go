package reply

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/internal/send"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func matches(rule *route.ThrottleRule, r *send.Result) bool {
	if rule.Status != 0 && rule.Status != r.Status {
		return false
	}
	if name, text, _ := strings.Cut(rule.Header, ":"); name != "" {
		text = strings.ToLower(strings.TrimSpace(text))
		holds := func(value string) bool { return holdsText(strings.ToLower(value), text) }
		if !slices.ContainsFunc(r.Header.Values(strings.TrimSpace(name)), holds) {
			return false
		}
	}
	return bytes.Contains(r.Body, []byte(rule.BodyContains))
}

// holdsText is strings.Contains, except that a number must be whole: "Remaining: 0" is not to
// match 100, and send a delivered job again.
func holdsText(value, text string) bool {
	digit := func(s string, i int) bool { return i >= 0 && i < len(s) && s[i] >= '0' && s[i] <= '9' }
	for i := 0; i+len(text) <= len(value); i++ {
		cut := digit(text, 0) && digit(value, i-1) || digit(text, len(text)-1) && digit(value, i+len(text))
		if !cut && strings.HasPrefix(value[i:], text) {
			return true
		}
	}
	return false
}

// pauseFromBody reads a wait at a dotted path in JSON. In a list, a number picks an element, and
// a name is looked for in each.
func pauseFromBody(path string, body []byte) time.Duration {
	var document any
	if path == "" || json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &document) != nil {
		return 0
	}
	return waitAt(document, strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' }))
}

func waitAt(value any, path []string) (wait time.Duration) {
	if len(path) == 0 {
		switch value := value.(type) {
		case float64:
			return bounded(value)
		case string:
			return parseSpan(value)
		}
		return 0
	}
	switch value := value.(type) {
	case map[string]any:
		return waitAt(value[path[0]], path[1:])
	case []any:
		if i, err := strconv.Atoi(path[0]); err == nil && i >= 0 && i < len(value) {
			return waitAt(value[i], path[1:])
		}
		for _, element := range value {
			wait = max(wait, waitAt(element, path))
		}
	}
	return wait
}
