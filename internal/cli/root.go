// Package cli holds the commands of shaper and drainer, one to a file.
package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// The exit codes, besides 0.
const (
	exitFailure = 1
	exitUsage   = 2
)

// The groups of commands in the help.
const (
	groupRun     = "run"
	groupOperate = "operate"
)

// Shaper returns the shaper command, with all of its subcommands.
func Shaper() *cobra.Command {
	root := &cobra.Command{
		Use:   "shaper",
		Short: "Take bursts of HTTP requests and send them to a partner at a steady rate",
		Example: `  shaper demo
  shaper serve --target http://127.0.0.1:9000 --rate 100/s
  shaper status`,
		Version: version(),
	}
	root.AddGroup(&cobra.Group{ID: groupRun, Title: "Run:"}, &cobra.Group{ID: groupOperate, Title: "Operate a running shaper:"})
	addTo(root, groupRun, serveCommand(), runBatchCommand(), demoCommand(), checkCommand(), simulateCommand())
	addTo(root, groupOperate, sendCommand(), statusCommand(), pauseCommand(), resumeCommand(), dlqCommand())
	root.AddCommand(versionCommand())
	return root
}

func addTo(root *cobra.Command, group string, commands ...*cobra.Command) {
	for _, command := range commands {
		command.GroupID = group
		root.AddCommand(command)
	}
}

// Main runs a command with the process's arguments and signals, and returns its exit code.
func Main(root *cobra.Command) int {
	ctx, release := untilSignalled(root.ErrOrStderr())
	defer release()
	return execute(ctx, root)
}

// usageError is a mistake in how a command was typed that cobra cannot see for itself.
type usageError struct{ error }

func execute(ctx context.Context, root *cobra.Command) int {
	began := false
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRun = func(*cobra.Command, []string) { began = true }
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintf(root.ErrOrStderr(), "%s: %s\n", root.Name(), safeLines(strings.TrimSpace(err.Error())))
	if _, typed := errors.AsType[usageError](err); typed || !began {
		fmt.Fprintf(root.ErrOrStderr(), "See `%s --help`.\n", command.CommandPath())
		return exitUsage
	}
	return exitFailure
}
