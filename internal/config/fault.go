package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/egressshaper/egress-shaper/shaper/route"
)

// The bounds of an Error's text.
const (
	maxFaultsShown = 50
	maxValueShown  = 200
)

// Fault is one thing wrong, and where it is written.
type Fault struct {
	route.Fault
	// Source is a file, a flag or a variable. It is empty for a key that is missing.
	Source string
	Line   int
}

func (f Fault) Error() string {
	text := f.Problem
	if f.Field != "" {
		if len(f.Value) > maxValueShown {
			f.Value = f.Value[:maxValueShown] + "..."
		}
		text = f.Fault.Error()
	}
	switch {
	case f.Line > 0:
		return fmt.Sprintf("%s:%d: %s", f.Source, f.Line, text)
	case f.Source != "":
		return f.Source + ": " + text
	}
	return text
}

// Error is everything that is wrong with a config.
type Error []Fault

func (e Error) Error() string {
	if len(e) == 1 {
		return e[0].Error()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "the config has %d faults:", len(e))
	for _, f := range e[:min(len(e), maxFaultsShown)] {
		text.WriteString("\n  " + f.Error())
	}
	if more := len(e) - maxFaultsShown; more > 0 {
		fmt.Fprintf(&text, "\n  and %d more", more)
	}
	return text.String()
}

// tidy puts faults in the order of their lines, and drops the repeats that a bad default makes.
func (e Error) tidy() Error {
	seen := make(map[Fault]bool, len(e))
	e = slices.DeleteFunc(e, func(f Fault) bool {
		repeated := seen[f]
		seen[f] = true
		return repeated
	})
	slices.SortStableFunc(e, func(a, b Fault) int { return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Line, b.Line)) })
	return e
}
