package cli

import (
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/internal/config"
	"github.com/egressshaper/egress-shaper/internal/node"
)

func serveCommand() *cobra.Command {
	var noDrain bool
	command := &cobra.Command{
		Use:   "serve",
		Short: "Accept jobs and send them on at the partner's rate",
		Long: `Accept jobs and send them on at the partner's rate.

A change to the config file, or SIGHUP, is applied without a restart. SIGTERM or Ctrl-C
lets requests under way finish; a second one exits at once.`,
		Example: `  shaper serve --target http://127.0.0.1:9000 --rate 100/s
  shaper serve --config shaper.yaml
  shaper serve --config shaper.yaml --no-drain`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if noDrain {
				return runNode(command, node.Options{Role: node.AcceptOnly})
			}
			return runNode(command, node.Options{Role: node.AcceptAndDrain})
		},
	}
	addNodeFlags(command, "the `address` to serve on (default 127.0.0.1:8080); port 0 takes a free one")
	command.Flags().BoolVar(&noDrain, "no-drain", false, "only accept jobs, and leave the sending to drainers")
	return command
}

func addNodeFlags(command *cobra.Command, listenUsage string) {
	addConfigFlags(command)
	config.BindFlag(command.Flags(), "listen", listenUsage)
	config.BindFlag(command.Flags(), "log.level", "the least `level` to log: debug, info (the default), warn or error")
	config.BindFlag(command.Flags(), "log.format", "the log's `format`: text (the default) or json")
}

// runNode fills in the options from the command's config, and runs a node until it is signalled.
func runNode(command *cobra.Command, options node.Options) error {
	// From here on, so that a hang-up during start-up does not kill the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	cfg, err := loadConfig(command)
	if err != nil {
		return err
	}
	tuneCollector()
	stopProfile, err := startProfile(os.Getenv("SHAPER_CPU_PROFILE"))
	if err != nil {
		return fmt.Errorf("SHAPER_CPU_PROFILE: %w", err)
	}
	defer stopProfile()

	options.Config, options.Reload = cfg, hangups
	options.Log, options.Level = newLog(command.ErrOrStderr(), cfg.Log)
	ctx := command.Context()
	n, err := node.Open(ctx, options)
	switch {
	case err == nil:
		return n.Run(ctx)
	case ctx.Err() != nil:
		return nil // told to stop while starting
	}
	return err
}

func startProfile(path string) (stop func(), err error) {
	if path == "" {
		return func() {}, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return func() {
		pprof.StopCPUProfile()
		file.Close()
	}, pprof.StartCPUProfile(file)
}
