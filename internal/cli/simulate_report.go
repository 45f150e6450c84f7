package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/egressshaper/egress-shaper/shaper/route"
	"github.com/egressshaper/egress-shaper/shaper/simulate"
)

const textWidth = 80

func printSimulation(to io.Writer, report *simulate.Report) error {
	var out strings.Builder
	wrap(&out, fmt.Sprintf("Route %s: %s by %s, max_queue_depth %d, replies in %s.",
		report.Route, report.Rate, report.Outcome.Algorithm, report.MaxQueueDepth, brief(report.ReplyTime)))
	wrap(&out, describeLoad(report))
	for _, note := range report.Notes {
		wrap(&out, note)
	}
	for _, section := range []func(*strings.Builder, *simulate.Report){drawSeries, printOutcome, printAlgorithms, printAdvice} {
		out.WriteByte('\n')
		section(&out, report)
	}
	_, err := io.WriteString(to, out.String())
	return err
}

// wrap writes a safe paragraph.
func wrap(to *strings.Builder, text string) {
	line := ""
	for word := range strings.FieldsSeq(safe(text)) {
		if line != "" && len(line)+len(word) >= textWidth {
			fmt.Fprintln(to, line)
			line = ""
		}
		line = strings.TrimPrefix(line+" "+word, " ")
	}
	fmt.Fprintln(to, line)
}

func describeLoad(report *simulate.Report) string {
	load := report.Load
	text := count(load.Arrivals, "arrival")
	if load.Keys > 0 {
		text += " of " + count(load.Keys, "key")
	}
	if load.Length == 0 {
		return text + ", at one instant."
	}
	unit, per := unitOfRate(report)
	return fmt.Sprintf("%s in %s: a mean of %s/%s, and %d in the busiest second.",
		text, brief(load.Length), figure(load.MeanPerSecond*per), unit, load.BusiestSecond)
}

func printOutcome(to *strings.Builder, report *simulate.Report) {
	t, o := newTable(to), &report.Outcome
	part := func(n int, why string) string {
		return fmt.Sprintf("%d (%s%%) %s", n, figure(100*float64(n)/float64(report.Load.Arrivals)), why)
	}
	t.row("Sent", fmt.Sprintf("%d of %d; all is over at %s", o.Sent, report.Load.Arrivals, brief(o.Finished)))
	t.row("Wait", fmt.Sprintf("p50 %s, p90 %s, p99 %s, longest %s", brief(o.Wait.P50), brief(o.Wait.P90), brief(o.Wait.P99), brief(o.Wait.Max)))
	t.row("Peak depth", o.PeakDepth)
	if o.Backpressure > 0 {
		t.row("Backpressure", "on for "+brief(o.Backpressure))
	} else {
		t.row("Backpressure", "never on")
	}
	action := "answered 429"
	if report.OverflowAction == route.DeadLetter {
		action = "kept as dead letters while there is room"
	}
	type loss struct {
		jobs int
		why  string
	}
	for _, group := range []struct {
		name   string
		always bool
		losses []loss
	}{
		{"Overflow", true, []loss{{o.Overflow, "at max_queue_depth, " + action}, {o.KeyOverflow, "at max_queue_depth_per_key, " + action}}},
		{"Refused", true, []loss{{o.Shed, "by backpressure, answered 503"}, {o.IngressLimit, "by ingress_limit, answered 429"}, {o.Invalid, "as invalid, answered 400"}}},
		{"Expired", false, []loss{{o.Expired, "waited past the ttl"}}},
		{"Unsent", false, []loss{{o.Unsent, "still queued after 30 years"}}},
	} {
		name := group.name
		for _, l := range group.losses {
			if l.jobs > 0 {
				t.row(name, part(l.jobs, l.why))
				name = ""
			}
		}
		if name != "" && group.always {
			t.row(name, "none")
		}
	}
	t.Flush()
}

func printAlgorithms(to *strings.Builder, report *simulate.Report) {
	t, windows := newTable(to), report.Outcome.Fullest
	t.row("", "Not", "Wait", "Wait", "Peak", "Fullest", "Fullest")
	t.row("Algorithm", "sent", "p50", "p99", "depth", brief(windows[0].Length), brief(windows[1].Length))
	for _, o := range report.Algorithms {
		t.row(o.Algorithm, report.Load.Arrivals-o.Sent, brief(o.Wait.P50), brief(o.Wait.P99), o.PeakDepth, o.Fullest[0].Requests, o.Fullest[1].Requests)
	}
	t.Flush()
}

func printAdvice(to *strings.Builder, report *simulate.Report) {
	advice, opening := &report.Advice, "Recommended:"
	if over := advice.Overload; over != nil {
		unit, per := unitFor(over.Allowed)
		what := "the mean load"
		if over.Unit == route.Cost {
			what = "the mean cost"
		}
		if over.Key != "" {
			what += fmt.Sprintf(" of key %q", over.Key)
		}
		wrap(to, fmt.Sprintf("No depth will do if this traffic keeps up: %s is %s/%s, and %s lets out %s/%[3]s. Send less, or raise that limit.",
			what, figure(over.Load*per), unit, over.Limit, figure(over.Allowed*per)))
		opening = fmt.Sprintf("For this %s alone:", brief(report.Load.Length))
	}
	text := fmt.Sprintf("%s max_queue_depth: %d", opening, advice.Depth)
	if advice.DepthPerKey > 0 {
		text += fmt.Sprintf(" and max_queue_depth_per_key: %d", advice.DepthPerKey)
	}
	o := &advice.Outcome
	text += fmt.Sprintf(". The queue then peaks at %d, nothing overflows, and the longest wait is %s.", o.PeakDepth, brief(o.Wait.Max))
	if o.Expired > 0 {
		text += fmt.Sprintf(" The ttl then ends %s.", count(o.Expired, "job"))
	}
	if o.Unsent > 0 {
		text += fmt.Sprintf(" That leaves out the %d still queued after 30 years.", o.Unsent)
	}
	if advice.LeastDepth > 0 {
		text += fmt.Sprintf(" The least depth that takes it all is %d.", advice.LeastDepth)
	}
	if now := &report.Outcome; now.Overflow+now.KeyOverflow+now.Shed == 0 && report.MaxQueueDepth != advice.Depth {
		text += fmt.Sprintf(" The present %d takes it all too.", report.MaxQueueDepth)
	}
	wrap(to, text)
}
