package queue

import (
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// The limits on a job. That on its body is the route's.
const (
	MaxIDBytes     = 255
	MaxKeyBytes    = 255
	MaxPathBytes   = 16 << 10 // escaped, with the query
	MaxHeaders     = 128
	MaxHeaderBytes = 64 << 10 // all names and values together
	MaxNesting     = 512      // of a JSON body
	MaxCost        = 1e15
	MaxDelay       = 366 * day
	MaxTTL         = 3660 * day

	maxMethodBytes = 32
	day            = 24 * time.Hour
)

// FieldError says what is wrong with a job. It never repeats a header's value, a path or a body,
// which may hold secrets.
type FieldError struct {
	// Field is the field of the job's JSON, or empty where the fault is not in one field.
	Field   string
	Problem string
}

func (e *FieldError) Error() string {
	if e.Field == "" {
		return e.Problem
	}
	return e.Field + ": " + e.Problem
}

func fieldError(field, format string, args ...any) error {
	return &FieldError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

// Validate checks all that needs no route, and returns a *FieldError for the first fault.
// It also puts the job in its one spelling: the method in capitals, and the path escaped and,
// unless it is empty or only a query, starting with a slash.
func (j *Job) Validate() error {
	if err := checkName("id", j.ID, MaxIDBytes); err != nil {
		return err
	}
	if err := checkName("key", j.Key, MaxKeyBytes); err != nil {
		return err
	}
	method, err := cleanMethod(j.Method)
	if err != nil {
		return err
	}
	path, err := cleanPath(j.Path)
	if err != nil {
		return err
	}
	if err := checkHeaders(j.Headers); err != nil {
		return err
	}
	switch {
	case j.BodyKind > BodyJSON:
		return fieldError("body_type", "must be json, text or bytes")
	case !(j.Cost >= 0 && j.Cost <= MaxCost):
		return fieldError("cost", "is %v, and must be from 0 to %v", j.Cost, MaxCost)
	case j.Priority < Low || j.Priority > High:
		return fieldError("priority", "must be high, normal or low")
	case j.Delay < 0 || j.Delay > MaxDelay:
		return fieldError("delay", "is %v, and must be from 0s to %dd", j.Delay, MaxDelay/day)
	case j.TTL < 0 || j.TTL > MaxTTL:
		return fieldError("ttl", "is %v, and must be from 0s to %dd", j.TTL, MaxTTL/day)
	case j.TTL > 0 && j.TTL <= j.Delay:
		return fieldError("ttl", "is %v, so the job would expire within its delay of %v; both count from acceptance", j.TTL, j.Delay)
	}
	j.Method, j.Path = method, path
	return nil
}

// checkName checks an id or a key. Both travel in headers, which drop the spaces around a value.
func checkName(field, name string, limit int) error {
	switch {
	case name == "":
		return nil
	case len(name) > limit:
		return fieldError(field, "is %d bytes long, and the limit is %d", len(name), limit)
	case !utf8.ValidString(name):
		return fieldError(field, "is not UTF-8 text")
	case strings.ContainsFunc(name, unicode.IsControl):
		return fieldError(field, "holds a line break or another control character")
	case name[0] == ' ' || name[len(name)-1] == ' ':
		return fieldError(field, "starts or ends with a space")
	}
	return nil
}

func cleanMethod(given string) (string, error) {
	foreign := func(r rune) bool { return r != '-' && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z') }
	if len(given) > maxMethodBytes || strings.ContainsFunc(given, foreign) {
		return "", fieldError("method", "%.40q is not an HTTP method, such as POST or GET", given)
	}
	switch method := strings.ToUpper(given); method {
	case http.MethodConnect:
		return "", fieldError("method", "CONNECT is not allowed: it asks for a tunnel")
	case http.MethodTrace, "TRACK":
		return "", fieldError("method", "%s is not allowed: its reply would show the route's secret headers", method)
	default:
		return method, nil
	}
}
