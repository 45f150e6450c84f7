package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/internal/batch"
	"github.com/egressshaper/egress-shaper/queue"
)

const batchFileHelp = `FILE is JSON Lines of jobs, CSV with a header, or - for standard input. A row of CSV becomes a JSON
body of text values, unless --body or --form says otherwise. In those and in --path, {{column}} stands
for a value; --body also has {{column:number}}, :integer, :boolean and :json, and {{column?}} for null.`

// batchFlags are the flags that run and send share.
type batchFlags struct {
	options    batch.Options
	body, form string
	headerText []string
	headers    []queue.Header
	dryRun     bool
	show       int
	display    *batchDisplay
}

func (b *batchFlags) define(command *cobra.Command, headerUsage string) {
	flags, o := command.Flags(), &b.options
	flags.SortFlags = false
	flags.StringVarP(&o.Results, "results", "o", "", "write each row's outcome to this `file`, as JSON Lines")
	flags.BoolVar(&b.dryRun, "dry-run", false, "check the file, and print the first requests and how long all will take")
	flags.IntVar(&b.show, "show", 5, "the `number` of requests that --dry-run prints")
	flags.BoolVar(&o.RetryFailed, "retry-failed", false, "send the rows that failed again")
	flags.BoolVar(&o.Again, "again", false, "forget the progress, and send every row as a new batch")
	flags.StringVarP(&o.Rows.Method, "method", "X", "", "the HTTP `method` (default POST)")
	flags.StringVar(&o.Rows.Path, "path", "", "the path's `template`, such as '/contacts/{{email}}'")
	flags.StringVar(&b.body, "body", "", "the JSON body's `template`, or @FILE; '' for none")
	flags.StringVar(&b.form, "form", "", "the `template` of a body of form fields, such as 'to={{phone}}&text={{note}}', or @FILE")
	flags.StringArrayVarP(&b.headerText, "header", "H", nil, headerUsage)
	flags.StringVar(&o.Rows.ID, "id", "", "the `column` that holds each job's id, which the partner gets as Idempotency-Key")
	flags.StringVar(&o.Rows.Key, "key", "", "the `column` that holds each job's key")
	flags.StringVar(&o.Rows.Cost, "cost", "", "the `column` that holds each job's cost, or a number")
	flags.StringVar(&o.Rows.Format, "format", "", "the file's `format`, csv or jsonl, where it cannot be told")
	flags.StringVar(&o.Rows.Encoding, "encoding", "", "the file's `encoding`, such as windows-1252 (default UTF-8, or what its BOM says)")
	flags.StringVar(&o.Rows.Separator, "separator", "", "the `character` between cells, or tab, where it cannot be told")
	flags.IntVar(&o.Rows.HeaderLine, "header-line", 0, "the `line` of the columns' names, where it cannot be told")
	flags.StringVar(&o.Rows.Decimal, "decimal", "", "the decimal `mark` in numbers: . or ,")
	flags.StringVar(&o.StateDir, "state-dir", "", "the `directory` for progress (default $XDG_STATE_HOME/shaper or ~/.local/state/shaper)")
}

// complete checks the flags, and fills in the options.
func (b *batchFlags) complete(command *cobra.Command, file string) (err error) {
	o := &b.options
	b.display = newBatchDisplay(command.ErrOrStderr())
	o.File, o.Stdin, o.Stdout, o.Audience = file, command.InOrStdin(), command.OutOrStdout(), b.display
	if o.Rows.Body, err = templateFlag(command, "body", b.body); err != nil {
		return err
	}
	if o.Rows.Form, err = templateFlag(command, "form", b.form); err != nil {
		return err
	}
	if err := cmp.Or(o.Rows.Check(), b.parseHeaders()); err != nil {
		return usageError{err}
	}
	if o.StateDir != "" {
		return nil
	}
	base := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return usageError{fmt.Errorf("%w, so give --state-dir", err)}
		}
		base = filepath.Join(home, ".local", "state")
	}
	o.StateDir = filepath.Join(base, "shaper")
	return nil
}

func templateFlag(command *cobra.Command, name, text string) (*string, error) {
	if !command.Flags().Changed(name) {
		return nil, nil
	}
	if path, ok := strings.CutPrefix(text, "@"); ok {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", name, err)
		}
		text = strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	}
	return &text, nil
}

// parseHeaders quotes no value in its errors, since that may be a secret.
func (b *batchFlags) parseHeaders() error {
	for i, text := range b.headerText {
		name, value, ok := strings.Cut(text, ":")
		switch value = strings.TrimSpace(value); {
		case !ok:
			return fmt.Errorf("--header number %d must be written 'Name: value'", i+1)
		case strings.Contains(value, "{{"):
			return fmt.Errorf("--header number %d cannot hold a {{column}}; jobs in JSON Lines can have headers of their own", i+1)
		}
		b.headers = append(b.headers, queue.Header{Name: strings.TrimSpace(name), Value: value})
	}
	if err := (&queue.Job{Headers: b.headers}).Validate(); err != nil {
		return errors.New("--header" + strings.TrimPrefix(err.Error(), "headers"))
	}
	return nil
}

// carryOut runs a batch, prints its summary, and returns an error unless every row went through.
// The verb says what became of those that did.
func (b *batchFlags) carryOut(ctx context.Context, verb string, asJSON bool, work func() (batch.Summary, error)) error {
	began, out := time.Now(), b.options.Stdout
	summary, err := work()
	b.display.clear()
	if b.options.Results == "-" {
		out = b.display.to
	}
	switch {
	case err != nil && ctx.Err() != nil:
		err = errors.New("interrupted; the same command carries on from here")
	case err != nil && summary.Done() == summary.Earlier:
		return err
	case err == nil && summary.Failed > 0:
		err = fmt.Errorf("%s failed; add --retry-failed to send what failed again", count(summary.Failed, "row"))
	}
	for _, failure := range summary.Failures {
		b.display.Note(describeFailure(&failure))
	}
	if asJSON {
		return errors.Join(err, printJSON(out, summary, "  "))
	}
	_, printErr := fmt.Fprintln(out, describeSummary(&summary, verb, time.Since(began)))
	return errors.Join(err, printErr)
}

func describeFailure(r *batch.Result) string {
	text := fmt.Sprintf("line %d: %s: %s", r.Line, r.Reason, r.Error)
	if r.Reply != nil && r.Reply.Text != "" {
		text += ": " + shorten(strings.Join(strings.Fields(r.Reply.Text), " "), 200)
	}
	return text
}

func describeSummary(s *batch.Summary, verb string, took time.Duration) string {
	text := fmt.Sprintf("%d %s, %d failed", s.Sent, verb, s.Failed)
	if s.Duplicates > 0 {
		text += ", " + count(s.Duplicates, "duplicate")
	}
	switch {
	case s.Total == 0:
		return "Nothing to send: the input has no rows."
	case s.Earlier == s.Total:
		return "Nothing to send: this batch has already been run (" + text + "). To send every row again, add --again."
	case s.Total > s.Done():
		text += fmt.Sprintf(", %d not sent", s.Total-s.Done())
	}
	if s.Earlier > 0 {
		return fmt.Sprintf("%s; this run finished %d of them in %s.", text, s.Done()-s.Earlier, span(took))
	}
	return text + " in " + span(took) + "."
}
