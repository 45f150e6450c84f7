package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

const letterPageSize = 500

func dlqListCommand() *cobra.Command {
	var reason reasonFlag
	command := &cobra.Command{
		Use:   "list",
		Short: "List dead letters, oldest first",
		Long:  "List dead letters, oldest first. With --json each is a line of JSON, with its whole job and last reply.",
		Example: `  shaper dlq list --route crm
  shaper dlq list --reason rejected --limit 0 --json > rejected.jsonl`,
		Args: cobra.NoArgs,
	}
	reason.addTo(command)
	limit := command.Flags().IntP("limit", "n", 100, "the most letters to list; 0 lists all")
	return talksToShaper(command, func(ctx context.Context, r *remote, _ []string) error {
		if *limit < 0 {
			return usageError{errors.New("--limit must be 0 or more")}
		}
		if err := r.chooseRoute(ctx); err != nil {
			return err
		}
		more, err := r.listLetters(ctx, queue.Reason(reason), *limit)
		if more {
			fmt.Fprintf(command.ErrOrStderr(), "These are the first %d; --limit 0 lists all.\n", *limit)
		}
		return err
	})
}

// listLetters prints a page at a time, so that a million letters need no more memory than a few.
func (r *remote) listLetters(ctx context.Context, reason queue.Reason, limit int) (more bool, err error) {
	query, listed, t := client.LetterQuery{Reason: reason, Limit: letterPageSize}, 0, newTable(r.out)
	for {
		if limit > 0 {
			query.Limit = min(letterPageSize, limit-listed+1)
		}
		page, err := r.DeadLetters(ctx, r.route, query)
		if err != nil {
			return false, err
		}
		for i := range page.DeadLetters {
			if limit > 0 && listed == limit {
				return true, t.Flush()
			}
			if listed++; listed == 1 && !r.json {
				t.row("ID", "REASON", "AT", "ATTEMPTS", "REQUEST", "WHY")
			}
			if letter := &page.DeadLetters[i]; !r.json {
				t.row(letter.ID, letter.Reason, letter.At.Local().Format(time.DateTime), letter.Attempts, shorten(requestLine(letter), 50), shorten(letter.Error, 80))
			} else if err := printJSON(r.out, letter, ""); err != nil {
				return false, err
			}
		}
		if page.Next == "" && listed == 0 && !r.json {
			t.row("No dead letters.")
		}
		if err := t.Flush(); err != nil || page.Next == "" {
			return false, err
		}
		query.Cursor = page.Next
	}
}

func requestLine(letter *client.DeadLetter) string {
	job := struct{ Method, Path string }{http.MethodPost, "/"}
	if letter.Unreadable || json.Unmarshal(letter.Job, &job) != nil {
		return "(not a job)"
	}
	return job.Method + " " + job.Path
}
