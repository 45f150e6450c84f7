package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func pauseCommand() *cobra.Command {
	return talksToShaper(&cobra.Command{
		Use:     "pause",
		Short:   "Stop sending a route's jobs, and go on accepting them",
		Long:    "Stop sending a route's jobs, and go on accepting them. The pause holds on every node and through restarts.",
		Example: "  shaper pause --route crm",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error { return r.setPaused(ctx, true) })
}

func resumeCommand() *cobra.Command {
	return talksToShaper(&cobra.Command{
		Use:     "resume",
		Short:   "Send a paused route's jobs again, with no burst",
		Example: "  shaper resume --route crm",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error { return r.setPaused(ctx, false) })
}

func (r *remote) setPaused(ctx context.Context, paused bool) error {
	if err := r.chooseRoute(ctx); err != nil {
		return err
	}
	change, sentence := r.Resume, "%s is sending again."
	if paused {
		change, sentence = r.Pause, "%s is paused, and still accepts jobs."
	}
	if err := change(ctx, r.route); err != nil {
		return err
	}
	return r.answer(map[string]any{"name": r.route, "paused": paused}, fmt.Sprintf(sentence, r.route))
}
