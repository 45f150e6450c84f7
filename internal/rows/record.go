package rows

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// record is one row of CSV.
type record struct {
	line  int
	cells []string
}

// width counts the cells up to the last that is not blank.
func (r *record) width() int {
	n := len(r.cells)
	for n > 0 && strings.TrimSpace(r.cells[n-1]) == "" {
		n--
	}
	return n
}

// splitter cuts lines into records. It differs from encoding/csv in taking a quote inside an
// unquoted cell (5" disk) and spaces around a quoted one, while still refusing a quote that is
// never closed, which would swallow the rows after it.
type splitter struct {
	lines     *lines
	separator string
	// padded drops the spaces around unquoted cells.
	padded bool
	cells  []string
}

// next returns a record that is valid until the next call.
func (s *splitter) next() (record, error) {
	text, err := s.lines.next()
	if err != nil {
		return record{}, err
	}
	r := record{line: s.lines.number, cells: s.cells[:0]}
	for rest, more := string(text), true; more; {
		var cell string
		if inner, quoted := strings.CutPrefix(strings.TrimLeft(rest, " "), `"`); quoted {
			if cell, rest, err = s.unquote(inner, r.line); err != nil {
				return r, err
			}
			var stray string
			if stray, rest, more = strings.Cut(rest, s.separator); strings.TrimSpace(stray) != "" {
				return r, &Fault{r.line, fmt.Errorf(`cell %d goes on after its closing quote; a quote inside quotes is written ""`, len(r.cells)+1)}
			}
		} else if cell, rest, more = strings.Cut(rest, s.separator); s.padded {
			cell = strings.TrimSpace(cell)
		}
		if r.cells = append(r.cells, cell); len(r.cells) > maxColumns {
			return r, &Fault{r.line, fmt.Errorf("has more than %d cells", maxColumns)}
		}
	}
	s.cells = r.cells
	return r, nil
}

// unquote reads from just after an opening quote to its closing one, over as many lines as that takes.
func (s *splitter) unquote(text string, line int) (cell, rest string, err error) {
	var whole strings.Builder
	for whole.Len() <= MaxRowBytes {
		part, after, found := strings.Cut(text, `"`)
		whole.WriteString(part)
		switch {
		case !found:
			next, err := s.lines.next()
			if errors.Is(err, io.EOF) {
				return "", "", &Fault{line, errors.New("a quote is opened and never closed")}
			} else if err != nil {
				return "", "", err
			}
			whole.WriteByte('\n')
			text = string(next)
		case strings.HasPrefix(after, `"`):
			whole.WriteByte('"')
			text = after[1:]
		default:
			return whole.String(), after, nil
		}
	}
	return "", "", fmt.Errorf("line %d: a quote is opened and not closed within %d MB", line, MaxRowBytes>>20)
}
