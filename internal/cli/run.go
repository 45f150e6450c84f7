package cli

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/internal/batch"
	"github.com/egressshaper/egress-shaper/internal/config"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

type runFlags struct {
	batchFlags
	route, costRate string
	json            bool
}

func runBatchCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "run FILE",
		Short: "Send a file of requests at the partner's rate, with no server",
		Long: `Send a file of requests at the partner's rate, with no server.

After Ctrl-C or a crash the same command carries on, and after success it sends nothing again.
Runs against one host take turns, and share its cap. The exit code is 0 only if every row was delivered.

` + batchFileHelp,
		Example: `  shaper run jobs.jsonl --target http://127.0.0.1:9000 --rate 100/s --results out.jsonl
  shaper run contacts.csv --target http://127.0.0.1:9000 --rate 10/s -X PUT --path '/contacts/{{email}}' --dry-run`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return f.run(command, args[0]) },
	}
	addConfigFlags(command)
	flags := command.Flags()
	flags.StringVarP(&f.route, "route", "r", "", "the `name` of a route in the config (or SHAPER_ROUTE); not needed where there is one")
	f.define(command, "a `header` as 'Name: value', added as each request is sent and never stored")
	flags.StringVar(&f.costRate, "cost-rate", "", "the partner's cap on cost, as a `rate` such as 90000/min")
	config.BindFlag(flags, "timeout", "the `time` that the partner may stay silent (default 2m)")
	config.BindFlag(flags, "retry.max_attempts", "the `number` of attempts at a row that keeps failing (default 10)")
	config.BindFlag(flags, "retry.max_hold", "the `time` after which a row that is throttled or held by an outage fails (default 72h)")
	flags.BoolVar(&f.json, "json", false, "print the summary as JSON")
	return command
}

func (f *runFlags) run(command *cobra.Command, file string) error {
	if err := f.complete(command, file); err != nil {
		return err
	}
	target, err := f.target(command)
	if err != nil {
		return err
	}
	ctx := command.Context()
	if !f.dryRun {
		return f.carryOut(ctx, "delivered", f.json, func() (batch.Summary, error) { return batch.Run(ctx, f.options, target) })
	}
	preview, err := batch.PreviewRun(ctx, f.options, target, f.show)
	if err != nil {
		return err
	}
	locate := func(job *queue.Job) string {
		base, _, _ := strings.Cut(strings.ReplaceAll(target.Route.ShownTarget(), route.KeyMark, url.PathEscape(job.Key)), "?")
		if strings.HasPrefix(job.Path, "/") {
			base = strings.TrimSuffix(base, "/")
		}
		return base + job.Path
	}
	return printPreview(command.OutOrStdout(), &preview, locate, slices.Sorted(maps.Keys(target.Route.Headers)))
}

func (f *runFlags) target(command *cobra.Command) (target batch.Target, err error) {
	cfg, err := loadConfig(command)
	if err != nil {
		return target, err
	}
	if target.Route, err = f.pick(cfg.Routes); err != nil {
		return target, usageError{err}
	}
	if err := f.adjust(&target.Route); err != nil {
		return target, usageError{err}
	}
	for _, warning := range cfg.Warnings {
		f.display.Note(warning)
	}
	if cfg.Backend != config.EmbeddedBackend {
		f.display.Note("a run does not use " + string(cfg.Backend) + ", so it does not share its cap with the shapers there; `shaper send` does")
	}
	if target.Route.CallbackRoute != "" {
		f.display.Note("a run posts nothing to callback_route; --results has the outcomes")
	}
	if f.options.Rows.Cost != "" && !slices.ContainsFunc(target.Route.Limits, func(l route.Limit) bool { return l.Unit == route.Cost }) {
		f.display.Note("--cost has no effect, since no limit counts cost; add one with --cost-rate")
	}
	target.Grace = cfg.ShutdownGrace
	target.Log, _ = newLog(f.display, config.Log{Level: "warn"})
	return target, nil
}

func (f *runFlags) pick(routes []route.Config) (route.Config, error) {
	wanted := f.route
	if len(routes) > 1 {
		wanted = cmp.Or(wanted, os.Getenv("SHAPER_ROUTE"))
	}
	var names []string
	for _, r := range routes {
		if r.Name == wanted || wanted == "" && len(routes) == 1 {
			return r, nil
		}
		names = append(names, r.Name)
	}
	return route.Config{}, fmt.Errorf("--route must name one of the config's routes: %s", shorten(strings.Join(names, ", "), 500))
}

// adjust adds the flags' headers and limit to a route.
func (f *runFlags) adjust(r *route.Config) error {
	headers := map[string]route.Secret{}
	maps.Copy(headers, r.Headers)
	given := map[string]bool{}
	for _, h := range f.headers {
		if given[strings.ToLower(h.Name)] {
			return fmt.Errorf("--header %s is given twice; join the values with a comma", h.Name)
		}
		maps.DeleteFunc(headers, func(name string, _ route.Secret) bool { return strings.EqualFold(name, h.Name) })
		headers[h.Name], given[strings.ToLower(h.Name)] = route.Secret(h.Value), true
	}
	if r.Headers = headers; f.costRate != "" {
		rate, err := limit.ParseRate(f.costRate)
		if err != nil {
			return fmt.Errorf("--cost-rate: %w", err)
		}
		r.Limits = append(slices.Clip(r.Limits), route.Limit{Rate: rate, Unit: route.Cost})
	}
	return r.Validate()
}
