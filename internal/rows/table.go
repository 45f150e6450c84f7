package rows

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/egressshaper/egress-shaper/internal/spelling"
)

// maxColumns is the width of an Excel sheet.
const maxColumns = 16384

// table is CSV below its header.
type table struct {
	splitter
	headerLine int
	// names are the header's cells, trimmed. Some may be empty.
	names []string
}

// openTable reads up to and including the header. The table is nil for a file with nothing in it.
func openTable(lines *lines, options *Options, wanted []string) (t *table, notes []string, err error) {
	separator, err := parseSeparator(options.Separator)
	if err != nil {
		return nil, nil, err
	}
	if first := lines.peek(1); len(first) == 1 {
		// Excel's own way to name the separator.
		if named, ok := strings.CutPrefix(strings.ToLower(strings.Trim(first[0], `" `)), "sep="); ok && named != "" {
			if _, _ = lines.next(); separator == "" {
				separator = string([]rune(named)[0])
			}
		}
	}
	found, err := findLayout(lines, separator, options.HeaderLine, wanted)
	if err != nil || found == nil {
		return nil, nil, err
	}
	t = &table{splitter: splitter{lines: lines, separator: found.separator}, headerLine: found.header.line}
	for lines.number < t.headerLine-1 {
		if text, _ := lines.next(); strings.Trim(string(text), " "+t.separator) != "" && options.HeaderLine == 0 && notes == nil {
			notes = append(notes, fmt.Sprintf("line %d is taken as the header, and what is above it as a title", t.headerLine))
		}
	}
	header, err := t.splitter.next()
	if err != nil {
		return nil, nil, err
	}
	cells := header.cells[:header.width()]
	// A header typed as "a, b, c" shows that the spaces are layout, not data.
	t.padded = len(cells) > 1 && !slices.ContainsFunc(cells[1:], func(cell string) bool { return cell == strings.TrimSpace(cell) })
	for _, cell := range cells {
		t.names = append(t.names, strings.TrimSpace(cell))
	}
	return t, notes, nil
}

func parseSeparator(text string) (string, error) {
	switch strings.ToLower(text) {
	case "tab", `\t`:
		return "\t", nil
	case "comma":
		return ",", nil
	case "semicolon":
		return ";", nil
	}
	if len([]rune(text)) > 1 || strings.ContainsAny(text, "\" \r\n") {
		return "", fmt.Errorf("--separator is %.20q, and must be tab or one character, such as ';'", text)
	}
	return text, nil
}

// next returns the next row that is not blank, with a cell for each name.
func (t *table) next() (record, error) {
	for {
		r, err := t.splitter.next()
		if err != nil {
			return r, err
		}
		switch width := r.width(); {
		case width == 0:
		case width > len(t.names):
			return r, &Fault{r.line, fmt.Errorf("has %d cells, but the header on line %d has %d; quote a value that holds %q, or give --separator or --header-line",
				width, t.headerLine, len(t.names), t.separator)}
		case len(r.cells) < len(t.names):
			return r, &Fault{r.line, fmt.Errorf("has only %d of the %d cells of the header on line %d; an empty cell still needs its %q",
				len(r.cells), len(t.names), t.headerLine, t.separator)}
		case len(t.names) > 1 && slices.EqualFunc(r.cells[:width], t.names, sameName):
			// The header again, where files were joined.
		case t.isTotal(&r):
			return r, &Fault{r.line, errors.New("looks like a row of totals; remove it or, if it is data, move it up")}
		default:
			return r, nil
		}
	}
}

// isTotal reports whether a row is the last, has gaps and is labelled as a sum.
func (t *table) isTotal(r *record) bool {
	isBlank := func(text string) bool { return strings.Trim(text, " "+t.separator) == "" }
	label := strings.Trim(r.cells[0], " :")
	if !strings.EqualFold(label, "total") && !strings.EqualFold(label, "totals") && !strings.EqualFold(label, "grand total") {
		return false
	}
	return slices.ContainsFunc(r.cells[:len(t.names)], isBlank) &&
		!slices.ContainsFunc(t.lines.peek(sampleLines), func(line string) bool { return !isBlank(line) })
}

func sameName(a, b string) bool { return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b)) }

// looseName is a name without its letter case and with its spaces, hyphens and underscores alike.
func looseName(name string) string {
	return strings.Join(strings.Fields(strings.ToLower(strings.NewReplacer("_", " ", "-", " ").Replace(name))), " ")
}

// column finds a name as it is written or, failing that, loosely.
func (t *table) column(name string) (int, error) {
	for _, form := range []func(string) string{strings.TrimSpace, looseName} {
		matches := func(other string) bool { return form(other) == form(name) }
		if i := slices.IndexFunc(t.names, matches); i >= 0 {
			if slices.ContainsFunc(t.names[i+1:], matches) {
				return 0, fmt.Errorf("line %d: two columns are named %.60q; rename one", t.headerLine, name)
			}
			return i, nil
		}
	}
	problem := fmt.Sprintf("line %d: the header has no column %.60q", t.headerLine, name)
	if near := spelling.Nearest(name, t.names); near != "" {
		return 0, fmt.Errorf("%s; did you mean %.60q?", problem, near)
	}
	return 0, fmt.Errorf("%s; it has %.300s. If that is misread, give --separator or --header-line", problem, fmt.Sprintf("%q", t.names))
}

// sample splits the lines ahead, without using them up. It leaves out those that cannot be split.
func sample(from *lines, count int, separator string) (records []record, faults int) {
	s := splitter{lines: &lines{ahead: from.peek(count), number: from.number, err: io.EOF}, separator: separator}
	for {
		s.cells = nil
		switch r, err := s.next(); {
		case errors.Is(err, io.EOF):
			return records, faults
		case err != nil:
			faults++
		default:
			records = append(records, r)
		}
	}
}
