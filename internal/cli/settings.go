package cli

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/internal/config"
)

// addConfigFlags gives a command --config, and the flags that make a route without a file.
func addConfigFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringP("config", "c", "", "the YAML `file` to read (or SHAPER_CONFIG)")
	_ = command.MarkFlagFilename("config", "yaml", "yml", "json") // fails only for an unknown flag
	config.BindFlag(flags, "target", "the partner's base `URL`")
	config.BindFlag(flags, "rate", "the partner's cap, as a `rate` such as 100/s, 7/min or 100/10s")
}

// loadConfig reads the config of a command that has addConfigFlags.
func loadConfig(command *cobra.Command) (*config.Config, error) {
	flags := command.Flags()
	file := cmp.Or(flags.Lookup("config").Value.String(), os.Getenv("SHAPER_CONFIG"))
	cfg, err := config.Load(config.Source{File: file, Flags: flags})
	if err != nil && file == "" && !flags.Changed("target") && !flags.Changed("rate") {
		return nil, usageError{fmt.Errorf("%w\ngive --target URL and --rate R, or --config FILE", err)}
	}
	return cfg, err
}

// newLog returns a logger, and the handle by which its level is changed.
func newLog(to io.Writer, settings config.Log) (*slog.Logger, *slog.LevelVar) {
	level := new(slog.LevelVar)
	level.Set(settings.Level.Level())
	options := &slog.HandlerOptions{Level: level}
	if settings.Format == config.LogJSON {
		return slog.New(slog.NewJSONHandler(to, options)), level
	}
	return slog.New(slog.NewTextHandler(to, options)), level
}
