package cli

import (
	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/internal/node"
)

// Drainer returns the drainer command.
func Drainer() *cobra.Command {
	command := &cobra.Command{
		Use:   "drainer",
		Short: "Send the jobs in Redis or Kafka on at each partner's rate",
		Long: `Send the jobs in Redis or Kafka on at each partner's rate.

Any number of drainers may share one config. Each route is drained by one of them at a time,
and the others stand by. A drainer accepts no jobs: it serves metrics, probes, and the proxied
calls that other nodes pass to it.`,
		Example: `  drainer --config shaper.yaml
  drainer --config shaper.yaml --listen 127.0.0.1:8081`,
		Version: version(),
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return runNode(command, node.Options{Role: node.DrainOnly, AnyPort: !command.Flags().Changed("listen")})
		},
	}
	addNodeFlags(command, "the `address` to serve on (default: the config's if it names one that is free, else any free port)")
	return command
}
