package queue

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Position is the place of a job or a letter in its log. What the two numbers mean is the back
// end's affair. No record has the zero Position, and a position is never used twice.
// The positions of a route's letters rise in the order that they were stored.
type Position struct {
	Major, Minor uint64
}

// IsZero reports whether p is no record's position.
func (p Position) IsZero() bool { return p == Position{} }

// Compare returns -1, 0 or 1 as p is before, at or after q.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Major, q.Major), cmp.Compare(p.Minor, q.Minor))
}

// String returns the form that ParsePosition reads.
func (p Position) String() string {
	return strconv.FormatUint(p.Major, 10) + "-" + strconv.FormatUint(p.Minor, 10)
}

// ParsePosition reads two numbers joined by a hyphen.
func ParsePosition(text string) (Position, error) {
	before, after, _ := strings.Cut(text, "-")
	major, majorErr := strconv.ParseUint(before, 10, 64)
	minor, minorErr := strconv.ParseUint(after, 10, 64)
	if majorErr != nil || minorErr != nil {
		return Position{}, fmt.Errorf("%q is not a position", text)
	}
	return Position{major, minor}, nil
}
