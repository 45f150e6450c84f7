package queue

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	priorityNames = []string{"low", "normal", "high"}
	bodyKindNames = []string{BodyBytes: "bytes", BodyText: "text", BodyJSON: "json"}
)

// String returns high, normal or low.
func (p Priority) String() string { return priorityNames[min(max(p, Low), High)-Low] }

// String returns bytes, text or json.
func (k BodyKind) String() string { return bodyKindNames[min(k, BodyJSON)] }

// SetOption sets id, method, path, key, cost, priority, delay or ttl from text, as a header, a flag
// or a column gives it. Empty text changes nothing. The job still needs Validate. Errors are *FieldError.
func (j *Job) SetOption(field, text string) error {
	if text == "" {
		return nil
	}
	var err error
	switch field {
	case "id":
		j.ID = text
	case "method":
		j.Method = text
	case "path":
		j.Path = text
	case "key":
		j.Key = text
	case "cost":
		if j.Cost, err = strconv.ParseFloat(strings.TrimSpace(text), 64); err != nil {
			return fieldError(field, "%.40q is not a number", text)
		}
	case "priority":
		i := slices.Index(priorityNames, strings.ToLower(strings.TrimSpace(text)))
		if i < 0 {
			return fieldError(field, "%.40q is not high, normal or low", text)
		}
		j.Priority = Low + Priority(i)
	case "delay":
		j.Delay, err = ParseDuration(text)
	case "ttl":
		j.TTL, err = ParseDuration(text)
	default:
		return unknownField(field)
	}
	if err != nil {
		return &FieldError{Field: field, Problem: err.Error()}
	}
	return nil
}

// ParseDuration reads what time.ParseDuration does, and days such as 7d. Only zero needs no unit.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	number, inDays := strings.CutSuffix(text, "d")
	switch n, err := strconv.ParseFloat(number, 64); {
	case err == nil && !inDays:
		return 0, fmt.Errorf("%.40s needs a unit: ms, s, m, h or d, as in \"30s\"", text)
	case err == nil && math.Abs(n) < float64(math.MaxInt64/day):
		return time.Duration(n * float64(day)), nil
	}
	return 0, fmt.Errorf("%.40q is not a duration such as 500ms, 30s, 10m, 2h or 7d", text)
}
