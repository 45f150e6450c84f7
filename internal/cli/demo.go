package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/internal/config"
	"github.com/egressshaper/egress-shaper/internal/demo"
)

func demoCommand() *cobra.Command {
	var serve bool
	var port uint16
	command := &cobra.Command{
		Use:   "demo",
		Short: "Send bursts through a shaper to a strict partner, and show what each side saw",
		Long: `Send bursts through a shaper to a strict partner, and show what each side saw.

Both run in this process, on loopback and a temporary store. Every figure is measured.`,
		Example: `  shaper demo
  shaper demo --serve`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if serve {
				log, _ := newLog(command.ErrOrStderr(), config.Log{Level: "error"})
				return demo.Serve(command.Context(), fmt.Sprint("127.0.0.1:", port), command.OutOrStdout(), log)
			}
			if command.Flags().Changed("port") {
				return usageError{errors.New("--port goes with --serve")}
			}
			return demo.Burst(command.Context(), command.OutOrStdout())
		},
	}
	command.Flags().BoolVar(&serve, "serve", false, "keep a few busy routes running, to look at and operate")
	command.Flags().Uint16Var(&port, "port", 8080, "with --serve, the loopback `port`; a free one is taken if it is in use")
	return command
}
