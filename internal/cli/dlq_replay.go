package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func dlqReplayCommand() *cobra.Command {
	var reason reasonFlag
	command := &cobra.Command{
		Use:   "replay [ID...]",
		Short: "Queue dead letters again, as room allows",
		Long: `Queue dead letters again, as room allows.

Copies of refused jobs, which their producers may have sent again, and jobs whose outcome is
unknown are replayed only when they are asked for by id or by --reason.`,
		Example: `  shaper dlq replay --route crm
  shaper dlq replay --reason overflow
  shaper dlq replay inv-1042 inv-1043`,
	}
	reason.addTo(command)
	return talksToShaper(command, func(ctx context.Context, r *remote, ids []string) error {
		if err := r.chooseRoute(ctx); err != nil {
			return err
		}
		done, err := r.Replay(ctx, r.route, reason.filter(ids))
		if err != nil {
			return err
		}
		sentence := fmt.Sprintf("Replaying %s of %s.\n%s", count(done.Letters, "dead letter"), r.route, done.Detail)
		if err := r.answer(done, strings.TrimSpace(sentence)); err != nil || len(done.NotFound) == 0 {
			return err
		}
		return fmt.Errorf("no such dead letter: %s", strings.Join(done.NotFound, ", "))
	})
}
