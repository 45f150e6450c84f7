// Package rows streams jobs out of JSON Lines and CSV, as programs, spreadsheets and people save them.
package rows

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressshaper/egress-shaper/queue"
)

// Options say how a file is read and what becomes of a row. Each is the text of the flag of its name.
type Options struct {
	Format, Encoding, Separator, Decimal string
	HeaderLine                           int

	Method string
	// Path, Body and Form are templates. With neither Body nor Form, the row is the body.
	Path       string
	Body, Form *string
	// ID and Key name columns. Cost names a column, or is a number.
	ID, Key, Cost string
}

// Row is one job of a file.
type Row struct {
	// Number counts rows from 1. Line is the line of the file on which the row starts.
	Number, Line int
	// Job has passed Validate.
	Job queue.Job
}

// Fault is a bad row. The rows after it can still be read.
type Fault struct {
	Line int
	Err  error
}

func (f *Fault) Error() string { return fmt.Sprintf("line %d: %v", f.Line, f.Err) }

// Reader reads the rows of one file, holding one at a time.
type Reader struct {
	// Notes tell what was passed over on the way to the first row.
	Notes []string

	lines  *lines
	mould  *mould
	table  *table // nil for JSON Lines
	number int
}

// NewReader reads as far as it must to know the file's layout. The name gives a hint of its format.
func NewReader(from io.Reader, name string, options Options) (*Reader, error) {
	mould, err := newMould(&options)
	if err != nil {
		return nil, err
	}
	lines, err := newLines(from, options.Encoding)
	if err != nil {
		return nil, err
	}
	r := &Reader{lines: lines, mould: mould}
	csv, err := isCSV(lines, name, options.Format)
	switch {
	case err != nil:
		return nil, err
	case csv:
		if r.table, r.Notes, err = openTable(lines, &options, mould.columns()); err == nil && r.table != nil {
			err = mould.bind(r.table)
		}
	case len(mould.columns()) > 0 || options.Body != nil || options.Form != nil:
		if len(lines.peek(1)) > 0 {
			err = errors.New("--body, --form and the names of columns are for CSV, but this is JSON Lines, where each line is a whole job with its own path, body, id, key and cost")
		}
	}
	return r, err
}

// Check reports what is wrong with options whatever the file.
func (o Options) Check() error {
	_, separatorErr := parseSeparator(o.Separator)
	_, err := NewReader(strings.NewReader(""), "", o)
	return cmp.Or(err, separatorErr)
}

func isCSV(lines *lines, name, format string) (bool, error) {
	switch strings.ToLower(format) {
	case "csv":
		return true, nil
	case "jsonl":
		return false, nil
	case "":
	default:
		return false, fmt.Errorf("--format is %.20q, and must be csv or jsonl", format)
	}
	switch strings.ToLower(filepath.Ext(name)) {
	case ".jsonl", ".ndjson", ".json":
		return false, nil
	}
	// Any line will do, or JSON Lines with a bad first line would be sent as a table.
	for n := 1; n <= sampleLines; n++ {
		ahead := lines.peek(n)
		if len(ahead) < n {
			break
		}
		text := strings.Join(strings.Fields(ahead[n-1]), "")
		looksJSON := slices.ContainsFunc([]string{`{"`, `{}`, `[{`}, func(start string) bool { return strings.HasPrefix(text, start) })
		if (looksJSON || text == "{") && !strings.Contains(strings.Join(ahead[:n-1], ""), `"`) {
			return false, nil
		}
	}
	return true, nil
}

// Next returns the next row, a *Fault, or io.EOF. After any other error nothing more can be read.
func (r *Reader) Next() (row Row, err error) {
	if r.table == nil {
		row, err = r.nextJob()
	} else {
		row, err = r.nextRecord()
	}
	r.number++
	row.Number = r.number
	return row, err
}

func (r *Reader) nextJob() (Row, error) {
	for {
		text, err := r.lines.next()
		if err != nil {
			return Row{}, err
		}
		if text = bytes.TrimSpace(text); len(text) == 0 {
			continue
		}
		row := Row{Line: r.lines.number}
		if text[0] == '[' || string(text) == "{" {
			return row, fmt.Errorf("line %d: the file must be JSON Lines, with one whole job on each line; `jq -c '.[]'` makes that of an array, and `jq -c .` of indented jobs", row.Line)
		}
		if row.Job, err = queue.ParseJob(text); err != nil {
			return row, &Fault{row.Line, err}
		}
		r.mould.complete(&row.Job)
		return row, nil
	}
}

func (r *Reader) nextRecord() (Row, error) {
	record, err := r.table.next()
	if err != nil {
		return Row{}, err
	}
	job, err := r.mould.cast(record.cells)
	if err != nil {
		return Row{}, &Fault{record.line, err}
	}
	return Row{Line: record.line, Job: job}, nil
}
