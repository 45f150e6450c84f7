package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/internal/config"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

// remote is a command's way to a running shaper.
type remote struct {
	*client.Client
	server string
	// route is empty where none was named.
	route string
	json  bool
	out   io.Writer
}

// talksToShaper gives a command the flags that find a shaper, and has it run with a client of that one.
func talksToShaper(command *cobra.Command, run func(ctx context.Context, r *remote, args []string) error) *cobra.Command {
	r, flags := &remote{}, command.Flags()
	// The variables are not the flags' defaults, which the help would print.
	server := flags.StringP("server", "s", "", "the shaper's `URL` (or SHAPER_SERVER; default http://"+config.Default().Listen+")")
	token := flags.String("token", "", "a `token` of the shaper's (or SHAPER_TOKEN, which other users cannot see)")
	flags.StringVarP(&r.route, "route", "r", "", "the route's `name` (or SHAPER_ROUTE); not needed where there is one route")
	flags.BoolVar(&r.json, "json", false, "print JSON")

	connect := func() (err error) {
		url := cmp.Or(*server, os.Getenv("SHAPER_SERVER"), config.Default().Listen)
		if !strings.Contains(url, "://") {
			url = "http://" + url
		}
		r.server, r.route, r.out = url, cmp.Or(r.route, os.Getenv("SHAPER_ROUTE")), command.OutOrStdout()
		r.Client, err = client.New(url, client.Options{Token: cmp.Or(*token, os.Getenv("SHAPER_TOKEN"))})
		return err
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := connect(); err != nil {
			return usageError{err}
		}
		defer r.Close()
		return r.withAdvice(run(command.Context(), r, args))
	}
	_ = command.RegisterFlagCompletionFunc("route", func(command *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if connect() == nil {
			defer r.Close()
			names, _ = r.routeNames(command.Context()) // a shaper that is away completes nothing
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	})
	return command
}

func (r *remote) withAdvice(err error) error {
	switch {
	case errors.Is(err, client.ErrUnreachable):
		return fmt.Errorf("%w; is it running? --server names another", err)
	case errors.Is(err, client.ErrUnknownRoute):
		return fmt.Errorf("there is no route %q; `shaper status` lists them", r.route)
	case errors.Is(err, client.ErrUnauthorized):
		return fmt.Errorf("%w; set SHAPER_TOKEN or --token", err)
	}
	return err
}

func (r *remote) routeNames(ctx context.Context) ([]string, error) {
	list, err := r.Routes(ctx)
	names := make([]string, len(list.Routes))
	for i, status := range list.Routes {
		names[i] = status.Name
	}
	return names, err
}

// chooseRoute settles on the route that was named, or else on the only one.
func (r *remote) chooseRoute(ctx context.Context) error {
	if r.route != "" {
		return nil
	}
	names, err := r.routeNames(ctx)
	if err != nil {
		return err
	}
	if len(names) != 1 {
		return usageError{fmt.Errorf("the shaper has %d routes; name one with --route: %s", len(names), shorten(strings.Join(names, ", "), 500))}
	}
	r.route = names[0]
	return nil
}

// answer prints a value under --json, and a sentence otherwise.
func (r *remote) answer(value any, sentence string) error {
	if r.json {
		return printJSON(r.out, value, "  ")
	}
	_, err := fmt.Fprintln(r.out, safeLines(sentence))
	return err
}
