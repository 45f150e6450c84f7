package route

import (
	"fmt"
	"strings"
)

// Fault is one thing wrong with a config.
type Fault struct {
	// Field is the path of the key, such as limits[1].burst.
	Field string
	// Value is what the key holds, or empty where that is missing, secret or beside the point.
	Value string
	// Problem says what is allowed.
	Problem string
}

func (f Fault) Error() string {
	if f.Value == "" {
		return f.Field + ": " + f.Problem
	}
	return fmt.Sprintf("%s is %q: %s", f.Field, f.Value, f.Problem)
}

// Faults is everything that is wrong with a config, so that one edit can mend it all.
type Faults []Fault

func (fs Faults) Error() string {
	lines := make([]string, len(fs))
	for i, f := range fs {
		lines[i] = f.Error()
	}
	return strings.Join(lines, "\n")
}

// Err returns the faults as an error, or nil when there are none.
func (fs Faults) Err() error {
	if len(fs) == 0 {
		return nil
	}
	return fs
}

// Require adds a fault unless ok.
func (fs *Faults) Require(ok bool, field string, value any, problem string) {
	if !ok {
		*fs = append(*fs, Fault{Field: field, Value: fmt.Sprint(value), Problem: problem})
	}
}

// OneOf adds a fault unless value is one of those allowed.
func OneOf[T ~string](fs *Faults, field string, value T, allowed ...T) {
	names := make([]string, len(allowed))
	for i, name := range allowed {
		if name == value {
			return
		}
		names[i] = string(name)
	}
	fs.Require(false, field, value, "must be "+Either(names))
}

// Either lists alternatives in words: "a, b or c".
func Either(names []string) string {
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}

// within adds a fault unless value is from low to high. NaN is not.
func within[T ~int | ~int64 | ~float64](fs *Faults, field string, value, low, high T) {
	if ok := low <= value && value <= high; !ok {
		fs.Require(false, field, value, fmt.Sprintf("must be from %v to %v", low, high))
	}
}
