package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/shaper/client"
)

func dlqShowCommand() *cobra.Command {
	return talksToShaper(&cobra.Command{
		Use:     "show ID",
		Short:   "Show a dead letter's job and the partner's last reply",
		Example: "  shaper dlq show inv-1042 --route crm",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, r *remote, args []string) error {
		if err := r.chooseRoute(ctx); err != nil {
			return err
		}
		letter, err := r.DeadLetter(ctx, r.route, args[0])
		if err != nil {
			return err
		}
		if r.json {
			return printJSON(r.out, letter, "  ")
		}
		return printLetter(r.out, &letter)
	})
}

func printLetter(to io.Writer, letter *client.DeadLetter) error {
	t := newTable(to)
	t.row("id", letter.ID)
	t.row("reason", letter.Reason)
	t.row("at", letter.At.Local().Format(time.RFC3339))
	t.row("attempts", letter.Attempts)
	if letter.Error != "" {
		t.row("why", letter.Error)
	}
	t.row()
	t.row("Job:")
	if err := t.Flush(); err != nil {
		return err
	}
	job := jsontext.Value(letter.Job).Clone()
	_ = job.Compact(jsontext.PreserveRawStrings(false)) // & for \u0026; after an error it is as it was
	if err := printJSON(to, json.RawMessage(job), "  "); err != nil || letter.Reply == nil {
		return err
	}
	reply := letter.Reply
	fmt.Fprintf(to, "\nLast reply: %d %s\n", reply.Status, http.StatusText(reply.Status))
	for _, name := range slices.Sorted(maps.Keys(reply.Headers)) {
		fmt.Fprintln(to, "  "+safe(name+": "+strings.Join(reply.Headers[name], ", ")))
	}
	body := strings.TrimRight(string(reply.Body()), "\r\n")
	if reply.Truncated {
		body += "..."
	}
	if body == "" {
		return nil
	}
	// The margin keeps the partner's lines from passing for ours.
	_, err := fmt.Fprintln(to, "\n  | "+strings.ReplaceAll(safeLines(body), "\n", "\n  | "))
	return err
}
