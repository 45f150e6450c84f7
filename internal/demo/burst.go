package demo

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/internal/node"
	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/shaper/client"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	partnerCap = 100
	rowSpan    = 250 * time.Millisecond
	barWidth   = 40
	// patience bounds the demo on a machine that is too busy to run it.
	patience = time.Minute
)

// bursts holds how many jobs are posted at the start of each row of the chart.
var bursts = []int{200, 0, 0, 0, 0, 60, 0, 0, 140}

// Burst sends bursts to a strict partner, first directly and then through a shaper, and prints
// what each side saw.
func Burst(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	strict, err := partner.Start(freePort, partner.Options{Cap: partnerCap})
	if err != nil {
		return err
	}
	defer strict.Close()
	fmt.Fprintf(out, "A strict partner allows %d requests a second, and answers 429 to any more.\n\n", partnerCap)

	if err := unshaped(ctx, strict.URL(), bursts[0]); err != nil {
		return err
	}
	direct := strict.Report("/", partnerCap)
	fmt.Fprintf(out, "With no shaper, a burst of %d requests: %d got 429.\n\n", direct.Arrivals, direct.Throttled)
	strict.Reset()

	routes := []route.Config{newRoute("demo", strict.URL(), partnerCap)}
	return stage(ctx, freePort, routes, slog.New(slog.DiscardHandler), func(ctx context.Context, n *node.Node) error {
		fmt.Fprintf(out, "Through a shaper with `rate: %v`:\n\n", routes[0].Rate)
		accepted, err := chart(ctx, out, n.URL(), strict)
		if err == nil {
			summarize(out, accepted, strict.Arrivals("/"))
		}
		return err
	})
}

func unshaped(ctx context.Context, url string, requests int) error {
	direct := http.Client{Transport: &http.Transport{}}
	defer direct.CloseIdleConnections()
	for range requests {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
		if err != nil {
			return err
		}
		reply, err := direct.Do(request)
		if err != nil {
			return err
		}
		reply.Body.Close()
	}
	return nil
}

// chart posts the bursts, and prints a row as each span ends, until every job has been delivered.
func chart(ctx context.Context, out io.Writer, url string, strict *partner.Partner) (accepted int, err error) {
	producer, err := client.New(url, client.Options{})
	if err != nil {
		return 0, err
	}
	defer producer.Close()
	row := func(at, posted, postedBar, seen, seenBar any) {
		fmt.Fprintln(out, strings.TrimRight(fmt.Sprintf("%7v  %4v %-*v  %4v %v", at, posted, barWidth, postedBar, seen, seenBar), " "))
	}
	row("time", "in", "(accepted from producers)", "out", "(seen by the partner)")
	start := time.Now()
	for i, shown := 0, 0; i < len(bursts) || shown < accepted; i++ {
		posted := 0
		if i < len(bursts) {
			if posted, err = post(ctx, producer, accepted, bursts[i]); err != nil {
				return 0, err
			}
		}
		accepted += posted
		from, to := start.Add(time.Duration(i)*rowSpan), start.Add(time.Duration(i+1)*rowSpan)
		// The partner may read a request a little after the time that it gives it.
		if err := sleepUntil(ctx, to.Add(rowSpan/25)); err != nil {
			return 0, fmt.Errorf("the demo ended early: %w", err)
		}
		sofar := strict.Arrivals("/").Where(func(a partner.Arrival) bool { return a.Time().Before(to) })
		arrived := len(sofar.Where(func(a partner.Arrival) bool { return !a.Time().Before(from) }))
		shown = len(sofar.Where(delivered))
		row(fmt.Sprintf("%.2fs", from.Sub(start).Seconds()), posted, bar(posted), arrived, bar(arrived))
	}
	return accepted, nil
}

func delivered(a partner.Arrival) bool { return a.Status == http.StatusOK }

func post(ctx context.Context, producer *client.Client, first, count int) (accepted int, err error) {
	jobs := make([]client.Job, count)
	for i := range jobs {
		jobs[i].Path = fmt.Sprint("/orders/", first+i)
	}
	receipts, err := producer.SubmitAll(ctx, "demo", jobs)
	for _, receipt := range receipts {
		if receipt.State == client.Queued {
			accepted++
		}
	}
	return accepted, err
}

// bar draws both columns to the one scale.
func bar(count int) string {
	most := slices.Max(bursts)
	return strings.Repeat("█", min(barWidth, (count*barWidth+most/2)/most))
}

func summarize(out io.Writer, accepted int, arrivals partner.Arrivals) {
	report, gaps := arrivals.Report(partnerCap), arrivals.Gaps()
	slices.Sort(gaps)
	fmt.Fprintf(out, "\n%d jobs accepted, %d delivered, %d got 429.\n", accepted, len(arrivals.Where(delivered).ByURI()), report.Throttled)
	if len(gaps) > 0 {
		fmt.Fprintf(out, "The partner's busiest second had %d requests; %.1f%% of its cap was used; the median gap was %v.\n",
			report.Worst1s, 100*report.UseOfCap, gaps[len(gaps)/2].Round(10*time.Microsecond))
	}
	fmt.Fprint(out, "\nNow try it on your own partner:\n  shaper serve --target https://api.partner.example --rate 100/s\n")
}
