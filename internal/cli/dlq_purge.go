package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func dlqPurgeCommand() *cobra.Command {
	var reason reasonFlag
	command := &cobra.Command{
		Use:   "purge [ID...]",
		Short: "Delete dead letters for good",
		Long:  "Delete dead letters for good. With no id and no --reason it deletes them all, and asks first.",
		Example: `  shaper dlq purge inv-1042
  shaper dlq purge --reason overflow --route crm
  shaper dlq purge --yes`,
	}
	reason.addTo(command)
	yes := command.Flags().BoolP("yes", "y", false, "delete every letter without asking")
	return talksToShaper(command, func(ctx context.Context, r *remote, ids []string) error {
		if err := r.chooseRoute(ctx); err != nil {
			return err
		}
		if len(ids) == 0 && reason == "" && !*yes {
			if err := confirmPurge(command, r); err != nil {
				return err
			}
		}
		purged, err := r.Purge(ctx, r.route, reason.filter(ids))
		if err != nil {
			return err
		}
		if len(ids) > 0 && purged == 0 {
			return fmt.Errorf("no such dead letter: %s", strings.Join(ids, ", "))
		}
		return r.answer(map[string]int{"purged": purged}, fmt.Sprintf("Purged %s of %s.", count(purged, "dead letter"), r.route))
	})
}

func confirmPurge(command *cobra.Command, r *remote) error {
	if file, ok := command.InOrStdin().(*os.File); ok && !term.IsTerminal(int(file.Fd())) {
		return usageError{fmt.Errorf("this would delete every dead letter of %s; add --yes, or name ids or a --reason", r.route)}
	}
	ctx := command.Context()
	status, err := r.Route(ctx, r.route)
	if err != nil {
		return err
	}
	fmt.Fprintf(command.ErrOrStderr(), "Delete all %s of %s for good? [y/N] ", count(status.DeadLetters, "dead letter"), safe(r.route))
	// A read of the terminal cannot be interrupted, so after Ctrl-C this goroutine ends with the process.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was purged")
}
