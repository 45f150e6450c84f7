package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/internal/config"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func checkCommand() *cobra.Command {
	var all, schema bool
	command := &cobra.Command{
		Use:   "check",
		Short: "Check a config, and print it as it is understood",
		Long: `Check a config, and print it as it is understood, with no secrets.

It reads the flags, the SHAPER_* variables and the files as serve does, and connects to nothing.`,
		Example: `  shaper check --config shaper.yaml
  shaper check --config shaper.yaml --all
  shaper check --schema > shaper.schema.json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if schema {
				return printJSON(command.OutOrStdout(), config.Schema(), "  ")
			}
			cfg, err := loadConfig(command)
			if err != nil {
				return err
			}
			for _, warning := range cfg.Warnings {
				fmt.Fprintln(command.ErrOrStderr(), "warning:", safe(warning))
			}
			return printConfig(command.OutOrStdout(), cfg, all)
		},
	}
	addConfigFlags(command)
	command.Flags().BoolVar(&all, "all", false, "also print the keys that have their defaults")
	command.Flags().BoolVar(&schema, "schema", false, "print the config's JSON Schema, for editors")
	return command
}

func printConfig(to io.Writer, cfg *config.Config, all bool) error {
	t := newTable(to)
	t.row(fmt.Sprintf("The config is valid: %s on the %s store, served at %s.", count(len(cfg.Routes), "route"), cfg.Backend, cfg.Listen))
	for _, s := range cfg.Describe(all) {
		t.row("  "+s.Key, s.Value)
	}
	for i := range cfg.Routes {
		r := &cfg.Routes[i]
		t.row()
		t.row("Route " + r.Name + ": " + summary(r))
		for _, s := range config.DescribeRoute(r, all) {
			t.row("  "+s.Key, s.Value)
		}
	}
	return t.Flush()
}

// summary gives the figures that follow from a route's keys.
func summary(r *route.Config) string {
	rule, bounds := r.Caps()[0].Rule, r.Bounds()
	text := fmt.Sprintf("at most %v", rule.Rate)
	if rule.Paced() {
		text += fmt.Sprintf(", a job every %v", rule.Interval().Round(100*time.Nanosecond))
	}
	if bounds.On > 0 {
		text += fmt.Sprintf("; backpressure from depth %d until below %d", bounds.On, bounds.Off)
	}
	return text + fmt.Sprintf("; overflow at %d.", bounds.Max)
}
