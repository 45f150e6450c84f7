package rows

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// sampleLines is how many lines are looked at for the format, the separator and the header.
const sampleLines = 30

var (
	separators = []string{",", ";", "\t", "|"}
	// dataLike matches what is a value rather than a column's name: a number, a date, an address.
	dataLike = regexp.MustCompile(`^\s*([-+]?\d[-\d.,/: ]*|\S+@\S+\.\S+|https?://\S+)\s*$`)
)

// layout is one way to read a file.
type layout struct {
	separator string
	header    record
	// named means that the header has every column that was asked for, and even that the rows below fit it.
	named, even bool
}

func (l *layout) rank() (rank int) {
	// Any file reads evenly as one column, by a separator that it lacks. So that needs every
	// separator's consent, and the one that objects is chosen, to report the rows.
	wide := l.header.width() > 1
	for _, good := range []bool{l.named, wide, l.even == (wide || l.named)} {
		if rank *= 2; good {
			rank++
		}
	}
	return rank
}

// compareLayouts puts the likelier first. Below one header, a cell with a column's name is a value.
func compareLayouts(a, b *layout) int {
	if a.named && b.named && a.header.line != b.header.line {
		return a.header.line - b.header.line
	}
	return b.rank() - a.rank()
}

// findLayout tries each separator, unless one is given. It returns nil for a blank file.
func findLayout(lines *lines, separator string, headerLine int, wanted []string) (*layout, error) {
	if headerLine < 0 || headerLine > 1000 {
		return nil, fmt.Errorf("--header-line is %d, and must be from 1 to 1000", headerLine)
	}
	candidates := separators
	if separator != "" {
		candidates = []string{separator}
	}
	count := headerLine + sampleLines
	var found []*layout
	for _, separator := range candidates {
		if l := tryLayout(lines, count, separator, headerLine, wanted); l != nil {
			found = append(found, l)
		}
	}
	slices.SortStableFunc(found, func(a, b *layout) int {
		return cmp.Or(compareLayouts(a, b), b.header.width()-a.header.width())
	})
	switch {
	case lines.err != nil && !errors.Is(lines.err, io.EOF):
		return nil, lines.err
	case len(found) == 0 && headerLine > 0:
		return nil, fmt.Errorf("--header-line is %d, but no header starts on that line", headerLine)
	case len(found) == 0 && slices.ContainsFunc(lines.peek(count), regexp.MustCompile(`[^\s,;]`).MatchString), len(found) == 0 && lines.err == nil:
		return nil, fmt.Errorf("no header can be read in the first %d lines; check their quotes, or give --header-line", count)
	case len(found) == 0:
		return nil, nil
	}
	best := found[0]
	if len(found) > 1 && compareLayouts(best, found[1]) == 0 && best.header.width() > 1 && best.even {
		return nil, fmt.Errorf("line %d: the separator could be %q or %q; say which with --separator", best.header.line, best.separator, found[1].separator)
	}
	if i := slices.IndexFunc(best.header.cells, dataLike.MatchString); i >= 0 && headerLine == 0 && !best.named {
		return nil, fmt.Errorf("line %d should name the columns, but %.40q looks like a value; add a header, or give --header-line %d if this is one",
			best.header.line, best.header.cells[i], best.header.line)
	}
	return best, nil
}

func tryLayout(lines *lines, count int, separator string, headerLine int, wanted []string) *layout {
	records, faults := sample(lines, count, separator)
	hasWanted := func(r record) bool {
		return len(wanted) > 0 && !slices.ContainsFunc(wanted, func(name string) bool {
			return !slices.ContainsFunc(r.cells, func(cell string) bool { return looseName(cell) == looseName(name) })
		})
	}
	at := slices.IndexFunc(records, hasWanted)
	if headerLine > 0 {
		at = slices.IndexFunc(records, func(r record) bool { return r.line == headerLine && r.width() > 0 })
	} else if at < 0 || slices.ContainsFunc(records[:at], func(r record) bool { return r.width() >= max(2, records[at].width()) }) {
		at = belowTitle(records)
	}
	if at < 0 {
		return nil
	}
	l := &layout{separator: separator, header: records[at], named: hasWanted(records[at])}
	l.even = faults == 0 && !slices.ContainsFunc(records[at:], func(r record) bool {
		return r.width() > l.header.width() || r.width() > 0 && len(r.cells) < l.header.width()
	})
	return l
}

// belowTitle finds the header where no column's name is known. Rows above the widest are a title
// only if they are much narrower and are set apart: by a blank row, a # or a spreadsheet's empty
// cells. Otherwise the first row is the header, and rows that do not fit it are reported.
func belowTitle(records []record) int {
	first := slices.IndexFunc(records, func(r record) bool { return r.width() > 0 })
	if first < 0 {
		return -1
	}
	widest := first
	for i := range records {
		if records[i].width() > records[widest].width() {
			widest = i
		}
	}
	header := &records[widest]
	if widest == first || slices.ContainsFunc(header.cells, dataLike.MatchString) {
		return first
	}
	for _, above := range records[first:widest] {
		apart := records[widest-1].width() == 0 || above.width() == 0 || len(above.cells) >= header.width() ||
			strings.HasPrefix(above.cells[0], "#")
		if !apart || 2*above.width() > header.width() {
			return first
		}
	}
	return widest
}
