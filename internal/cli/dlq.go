package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/client"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func dlqCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "dlq",
		Aliases: []string{"dead-letters"},
		Short:   "List, show, replay and purge dead letters",
		Example: `  shaper dlq list --route crm
  shaper dlq show inv-1042
  shaper dlq replay --reason exhausted`,
		// Without these cobra would take a misspelt subcommand for a wish for help, and exit with 0.
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(dlqListCommand(), dlqShowCommand(), dlqReplayCommand(), dlqPurgeCommand())
	return command
}

// reasonFlag is --reason. It refuses an empty value, such as an unset shell variable leaves,
// which would otherwise pick every letter.
type reasonFlag queue.Reason

func (f *reasonFlag) String() string { return string(*f) }
func (f *reasonFlag) Type() string   { return "reason" }

func (f *reasonFlag) Set(text string) error {
	var faults route.Faults
	*f = reasonFlag(strings.ToLower(text))
	route.OneOf(&faults, "it", queue.Reason(*f), dlq.Reasons...)
	if len(faults) > 0 {
		return errors.New(faults[0].Problem)
	}
	return nil
}

func (f *reasonFlag) addTo(command *cobra.Command) {
	reasons := make([]string, len(dlq.Reasons))
	for i, reason := range dlq.Reasons {
		reasons[i] = string(reason)
	}
	command.Flags().Var(f, "reason", "only the letters with this reason: "+route.Either(reasons))
	_ = command.RegisterFlagCompletionFunc("reason", cobra.FixedCompletions(reasons, cobra.ShellCompDirectiveNoFileComp))
}

// filter picks the letters with the reason, and with the ids if there are any.
func (f *reasonFlag) filter(ids []string) client.LetterFilter {
	if len(ids) == 0 {
		ids = nil
	}
	return client.LetterFilter{Reason: queue.Reason(*f), IDs: ids}
}
