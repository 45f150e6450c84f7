package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/shaper/client"
)

func statusCommand() *cobra.Command {
	return talksToShaper(&cobra.Command{
		Use:   "status",
		Short: "Show each route's depth, wait and dead letters, and what holds it back",
		Example: `  shaper status
  shaper status --route crm
  shaper status --server http://shaper.internal:8080 --json`,
		Args: cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error {
		if r.route != "" {
			status, err := r.Route(ctx, r.route)
			if err != nil {
				return err
			}
			if r.json {
				return printJSON(r.out, status, "  ")
			}
			return printRoute(r.out, &status)
		}
		list, err := r.Routes(ctx)
		if err != nil {
			return err
		}
		if r.json {
			return printJSON(r.out, list, "  ")
		}
		return printRoutes(r.out, list)
	})
}

func printRoutes(to io.Writer, list client.RouteList) error {
	t := newTable(to)
	t.row("ROUTE", "RATE", "DEPTH", "IN FLIGHT", "WAIT", "DEAD LETTERS", "STATE")
	var notes []string
	for i := range list.Routes {
		s := &list.Routes[i]
		t.row(s.Name, s.Rate, fmt.Sprintf("%d/%d", s.Depth, s.MaxQueueDepth), s.InFlight, millis(s.WaitMillis), s.DeadLetters, state(s))
		if s.ConfiguredRate != "" {
			notes = append(notes, fmt.Sprintf("%s: its owner's rate is %s, but this node's config says %s", s.Name, s.Rate, s.ConfiguredRate))
		}
		if s.LastError != "" {
			notes = append(notes, s.Name+": "+shorten(s.LastError, 200))
		}
	}
	for _, orphan := range list.Orphans {
		notes = append(notes, fmt.Sprintf("%s: not in the config, but the store keeps its %s and %s",
			orphan.Name, count(orphan.Depth, "job"), count(orphan.DeadLetters, "dead letter")))
	}
	if len(notes) > 0 {
		t.row()
	}
	for _, note := range notes {
		t.row(note)
	}
	return t.Flush()
}

func printRoute(to io.Writer, s *client.RouteStatus) error {
	t := newTable(to)
	t.row("route", s.Name)
	t.row("state", state(s))
	t.row("rate", fmt.Sprintf("%s; at most %.4g a second now", s.Rate, s.Pace))
	if s.ConfiguredRate != "" {
		t.row("", "this node's config says "+s.ConfiguredRate)
	}
	t.row("depth", fmt.Sprintf("%d of %d: %d in flight, %d delayed or backing off", s.Depth, s.MaxQueueDepth, s.InFlight, s.Later))
	if s.BackpressureOn > 0 {
		t.row("backpressure", fmt.Sprintf("comes on at %d, goes off below %d", s.BackpressureOn, s.BackpressureOff))
	}
	t.row("wait", fmt.Sprintf("%s for a new job; the oldest has waited %s", millis(s.WaitMillis), millis(s.OldestMillis)))
	if s.Calls > 0 {
		t.row("proxied calls", fmt.Sprint(s.Calls, " waiting"))
	}
	t.row("dead letters", s.DeadLetters)
	if s.Owner != nil {
		t.row("owner", s.Owner.Node+" "+s.Owner.URL)
	}
	if s.LastError != "" {
		t.row("last error", s.LastError)
	}
	for _, key := range s.Busiest {
		if key.Key != "" {
			t.row("key "+shorten(key.Key, 40), count(key.Depth, "job")+", held by "+cmp.Or(key.HeldBy, "nothing"))
		}
	}
	return t.Flush()
}

func state(s *client.RouteStatus) string {
	var words []string
	switch {
	case s.Paused:
		words = append(words, "paused")
	case s.Owner == nil:
		words = append(words, "no owner")
	case s.BreakerOpen:
		words = append(words, "breaker open")
	case s.ThrottledMillis > 0:
		words = append(words, "throttled for "+millis(s.ThrottledMillis))
	case s.Depth == 0 && s.Calls == 0:
		words = append(words, "idle")
	case s.HeldBy == "" || s.HeldBy == "rate": // waiting for its own rate is what a healthy route does
		words = append(words, "sending")
	default:
		words = append(words, "held by "+s.HeldBy)
	}
	if s.Backpressure {
		words = append(words, "backpressure")
	}
	return strings.Join(words, ", ")
}

func millis(n int64) string { return span(time.Duration(n) * time.Millisecond) }
