package rows

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/egressshaper/egress-shaper/queue"
)

var formHeaders = []queue.Header{{Name: "Content-Type", Value: "application/x-www-form-urlencoded"}}

// mould makes jobs of rows.
type mould struct {
	// base holds what is the same for every row.
	base queue.Job
	// body is nil until bind, where the whole row is the body.
	path, body *template
	fields     []field
	decimal    string
	numbers    notation
	// unnamed are the columns that a body of the whole row would have to leave out.
	unnamed []int
	scratch []byte
}

// field is an option of the job that a column gives.
type field struct {
	option, name string
	column       int
}

func newMould(o *Options) (m *mould, err error) {
	m = &mould{base: queue.Job{Method: o.Method}, decimal: o.Decimal}
	if o.Decimal != "" && o.Decimal != "." && o.Decimal != "," {
		return nil, fmt.Errorf("--decimal is %.20q, and must be a point or a comma", o.Decimal)
	}
	if m.path, err = parseTemplate(o.Path, inPath); err != nil {
		return nil, fmt.Errorf("--path %w", err)
	}
	for _, b := range m.path.blanks {
		m.base.Path += b.before + "x"
	}
	m.base.Path += m.path.tail
	m.fields = []field{{option: "id", name: o.ID}, {option: "key", name: o.Key}}
	if m.base.SetOption("cost", o.Cost) != nil {
		m.fields = append(m.fields, field{option: "cost", name: o.Cost})
	}
	m.fields = slices.DeleteFunc(m.fields, func(f field) bool { return f.name == "" })
	for i := range m.fields {
		m.fields[i].name = strings.Trim(m.fields[i].name, "{} ")
	}
	if err := m.base.Validate(); err != nil {
		return nil, fmt.Errorf("--%w", err)
	}
	return m, m.chooseBody(o)
}

func (m *mould) chooseBody(o *Options) (err error) {
	switch {
	case o.Body != nil && o.Form != nil:
		return errors.New("give --body or --form, not both")
	case o.Form != nil:
		m.base.BodyKind, m.base.Headers = queue.BodyText, formHeaders
		if m.body, err = parseTemplate(*o.Form, inForm); err != nil {
			return fmt.Errorf("--form %w", err)
		}
	case o.Body != nil:
		if m.body, err = parseBody(*o.Body); err != nil {
			return fmt.Errorf("--body %w", err)
		}
		if strings.TrimSpace(*o.Body) != "" {
			m.base.BodyKind = queue.BodyJSON
		}
	case slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodDelete}, m.base.Method):
		m.body = new(template)
	}
	return nil
}

// eachColumn visits every mention of a column.
func (m *mould) eachColumn(visit func(name string, column *int)) {
	for _, t := range []*template{m.path, cmp.Or(m.body, new(template))} {
		for i := range t.blanks {
			visit(t.blanks[i].name, &t.blanks[i].column)
		}
	}
	for i := range m.fields {
		visit(m.fields[i].name, &m.fields[i].column)
	}
}

func (m *mould) columns() (names []string) {
	m.eachColumn(func(name string, _ *int) { names = append(names, name) })
	return names
}

// bind finds the columns in a table's header.
func (m *mould) bind(t *table) (first error) {
	m.eachColumn(func(name string, column *int) {
		var err error
		*column, err = t.column(name)
		first = cmp.Or(first, err)
	})
	if m.decimal == "," {
		m.numbers = decimalComma
	} else if m.decimal == "" && t.separator == ";" {
		m.numbers = eitherMark
	}
	if first != nil || m.body != nil {
		return first
	}
	m.body, m.base.BodyKind = &template{tail: "}"}, queue.BodyJSON
	before, seen := "{", map[string]bool{}
	for i, name := range t.names {
		if name == "" {
			m.unnamed = append(m.unnamed, i)
			continue
		}
		if seen[name] {
			return fmt.Errorf("line %d: two columns are named %.60q; rename one, or choose the fields with --body", t.headerLine, name)
		}
		m.body.blanks = append(m.body.blanks, blank{before: before + string(appendQuoted(nil, name)) + ":", kind: "text", place: asValue, column: i})
		before, seen[name] = ",", true
	}
	return nil
}

// cast makes the job of a row of CSV.
func (m *mould) cast(cells []string) (job queue.Job, err error) {
	for _, i := range m.unnamed {
		if strings.TrimSpace(cells[i]) != "" {
			return job, fmt.Errorf("cell %d has a value, but its column has no name; name it, or choose the fields with --body", i+1)
		}
	}
	job = m.base
	if m.scratch, err = m.path.fill(m.scratch[:0], cells, m.numbers); err != nil {
		return job, err
	}
	job.Path = string(m.scratch)
	if m.scratch, err = m.body.fill(m.scratch[:0], cells, m.numbers); err != nil {
		return job, err
	}
	job.Body = append([]byte(nil), m.scratch...)
	for _, f := range m.fields {
		if err := m.set(&job, f.option, strings.TrimSpace(cells[f.column])); err != nil {
			return job, fmt.Errorf("column %.60q %w", f.name, err)
		}
	}
	err = job.Validate()
	return job, err
}

func (m *mould) set(job *queue.Job, option, value string) (err error) {
	switch {
	case value == "":
		return fmt.Errorf("is empty, and --%s needs it", option)
	case option != "cost":
		return job.SetOption(option, strings.Clone(value)) // or it would keep the whole line in memory
	}
	if value, err = m.numbers.read(value); err == nil {
		job.Cost, _ = strconv.ParseFloat(value, 64) // Validate refuses one that is out of range
	}
	return err
}

// complete gives a job of JSON Lines the method, path and cost that it lacks.
func (m *mould) complete(job *queue.Job) {
	job.Method, job.Path, job.Cost = cmp.Or(job.Method, m.base.Method), cmp.Or(job.Path, m.base.Path), cmp.Or(job.Cost, m.base.Cost)
}
