package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/internal/batch"
	"github.com/egressshaper/egress-shaper/queue"
)

func sendCommand() *cobra.Command {
	var f batchFlags
	command := &cobra.Command{
		Use:   "send FILE",
		Short: "Hand a file of requests to a running shaper",
		Long: `Hand a file of requests to a running shaper, as fast as it has room for them.

Progress is kept on this machine, so the same command sends only what is left, however much later.
The exit code is 0 only if every row was accepted.

` + batchFileHelp,
		Example: `  shaper send jobs.jsonl --route crm
  shaper send contacts.csv --route crm --path '/contacts/{{email}}' --key account`,
		Args: cobra.ExactArgs(1),
	}
	talksToShaper(command, func(ctx context.Context, r *remote, args []string) error {
		if err := f.complete(command, args[0]); err != nil {
			return err
		}
		if name := (&queue.Job{Headers: f.headers}).Credential(); name != "" {
			return usageError{fmt.Errorf("--header %s would be stored with every job; put it in the route's `headers`", name)}
		}
		if err := r.chooseRoute(ctx); err != nil {
			return err
		}
		server := batch.Server{Client: r.Client, URL: r.server, Route: r.route, Headers: f.headers}
		if !f.dryRun {
			return f.carryOut(ctx, "accepted", r.json, func() (batch.Summary, error) { return batch.Send(ctx, f.options, server) })
		}
		preview, err := batch.PreviewSend(ctx, f.options, server, f.show)
		if err != nil {
			return err
		}
		return printPreview(r.out, &preview, func(job *queue.Job) string { return "{" + r.route + "}" + job.Path }, nil)
	})
	f.define(command, "a `header` as 'Name: value', stored with each job; not for credentials")
	return command
}
