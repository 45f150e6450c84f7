package batch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a batch and its partner. It is also the batch's audience.
type rig struct {
	*testing.T
	Options
	target  Target
	partner *partner.Partner

	mu   sync.Mutex
	told strings.Builder
}

func newRig(t *testing.T, lines ...string) *rig {
	t.Parallel()
	p, err := partner.Start("127.0.0.1:0", partner.Options{Detail: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	dir := t.TempDir()
	r := &rig{T: t, partner: p, target: Target{Route: route.Default(), Log: slog.New(slog.DiscardHandler), Grace: time.Millisecond}}
	r.Options = Options{File: filepath.Join(dir, "in"), Results: filepath.Join(dir, "out"), StateDir: filepath.Join(dir, "state"), Audience: r}
	r.target.Route.Target, r.target.Route.Rate = p.URL(), limit.Rate{Count: 20_000, Period: time.Second}
	r.save(lines...)
	return r
}

func (r *rig) Note(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.told.WriteString(text + "\n")
}

func (r *rig) Show(p Progress) { r.Note(p.Hold + ": " + p.Detail) }

func (r *rig) hasTold(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(r.told.String(), text)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) save(lines ...string) {
	r.must(os.WriteFile(r.File, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
}

func job(path string) string { return `{"path":"` + path + `"}` }

// run checks the tally of a run, and the number of requests that the partner has had in all.
func (r *rig) run(want Tally, requests int) {
	r.Helper()
	summary, err := Run(r.Context(), r.Options, r.target)
	if err != nil || summary.Tally != want || r.partner.Count() != requests {
		r.Fatalf("%+v, %v and %d requests; want %+v and %d", summary, err, r.partner.Count(), want, requests)
	}
}

// refuse checks that a run sends nothing, and why.
func (r *rig) refuse(texts ...string) {
	r.Helper()
	before := r.partner.Count()
	_, err := Run(r.Context(), r.Options, r.target)
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) || r.partner.Count() != before {
			r.Fatalf("%v and %d requests; want %q and none", err, r.partner.Count()-before, text)
		}
	}
}

// start runs in the background until stop is called.
func (r *rig) start() (stop func() error) {
	ctx, cancel := context.WithCancel(r.Context())
	ended, options, target := make(chan error, 1), r.Options, r.target
	go func() {
		_, err := Run(ctx, options, target)
		ended <- err
	}()
	return func() error {
		cancel()
		return <-ended
	}
}

func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	r.must(child.Await(func() error {
		if holds() {
			return nil
		}
		return errors.New("never saw " + what)
	}))
}

// results checks each result's line number and state, in the order of the file.
func (r *rig) results(want string) (all []Result) {
	r.Helper()
	data, err := os.ReadFile(r.Results)
	r.must(err)
	for line := range bytes.Lines(data) {
		all = append(all, Result{})
		r.must(json.Unmarshal(line, &all[len(all)-1]))
	}
	slices.SortFunc(all, func(a, b Result) int { return a.Line - b.Line })
	var got []string
	for _, result := range all {
		got = append(got, strings.TrimSpace(fmt.Sprint(result.Line, " ", result.State, " ", result.Reason)))
	}
	if strings.Join(got, ", ") != want {
		r.Fatalf("results are %q, want %s", got, want)
	}
	return all
}

func (r *rig) keys() (keys []string) {
	for _, a := range r.partner.Arrivals("") {
		keys = append(keys, a.Headers.Get("Idempotency-Key"))
	}
	return keys
}

func TestABatchIsSentOnceUnlessForcedOrAnother(t *testing.T) {
	r := newRig(t, job("/a?reply=hi"), "", job("/a?reply=hi"))
	r.run(Tally{Sent: 2}, 2)
	r.run(Tally{Sent: 2}, 2)
	if first := r.results("1 delivered, 3 delivered")[0]; first.Reply.Text != "hi" || !slices.Contains(r.keys(), first.ID) {
		t.Errorf("the result is %+v, and the keys are %q", first, r.keys())
	}
	r.target.Route.Target = strings.Replace(r.partner.URL(), "127.0.0.1", "LOCALHOST", 1) + "/"
	r.run(Tally{Sent: 2}, 2)

	r.Again, r.target.Route.Target = true, r.partner.URL()
	r.run(Tally{Sent: 2}, 4)
	r.results("1 delivered, 3 delivered")
	r.Again, r.Results = false, ""
	r.target.Route.Target += "/v2"
	r.run(Tally{Sent: 2}, 6)
	r.Rows.Path = "/b"
	r.run(Tally{Sent: 2}, 8)
	if keys := slices.Compact(slices.Sorted(slices.Values(r.keys()))); len(keys) != 8 {
		t.Errorf("8 jobs had the keys %q", keys)
	}
}

func TestRetryFailedReplacesTheirResults(t *testing.T) {
	r := newRig(t, job("/a"), job("/b?status=400&times=1"), job("/c?status=404"))
	r.run(Tally{Sent: 1, Failed: 2}, 3)
	r.run(Tally{Sent: 1, Failed: 2}, 3)
	before := r.results("1 delivered, 2 failed rejected, 3 failed rejected")
	r.save(job("/a"), job("/b?status=400&times=1"), job("/mended"))
	r.RetryFailed = true
	r.run(Tally{Sent: 3}, 5)
	if after := r.results("1 delivered, 2 delivered, 3 delivered"); after[1].ID != before[1].ID || after[2].ID == before[2].ID {
		t.Errorf("only the edited row should have a new id: %+v, then %+v", before, after)
	}
}

func TestAChangedFile(t *testing.T) {
	r := newRig(t, job("/a"), job("/b"))
	r.run(Tally{Sent: 2}, 2)
	r.save(job("/a"), job("/new"), job("/b"))
	r.refuse("line 2 is not the row that was sent", "--again")
	r.save(job("/a"))
	r.refuse("ends before row 2")
	r.save("\ufeff"+job("/a")+"\r", "", job("/b"), job("/added"))
	r.run(Tally{Sent: 3}, 3)
}

func TestAFailedRowThatIsRemovedNoLongerCounts(t *testing.T) {
	r := newRig(t, job("/a"), job("/b?status=400"))
	r.run(Tally{Sent: 1, Failed: 1}, 2)
	r.save(job("/a"))
	r.run(Tally{Sent: 1}, 2)
}

func TestAFileChangedWhileItIsReadIsNoticed(t *testing.T) {
	r := newRig(t, slices.Repeat([]string{job("/a")}, 20_000)...)
	in, err := openInput(t.Context(), &r.Options)
	r.must(err)
	defer func() { r.must(in.close()) }()
	r.save(slices.Repeat([]string{job("/bb")}, 20_000)...)
	for row, err := in.next(); err == nil || !strings.Contains(err.Error(), "changed while"); row, err = in.next() {
		if err != nil || row.Job.Path != "/a" {
			t.Fatalf("row %d is %q, %v", row.Number, row.Job.Path, err)
		}
	}
}

func TestBadRowsStopAFileBeforeAnythingIsSent(t *testing.T) {
	r := newRig(t, `{"id":"x"}`, `{"pth":1}`, `{"id":"x","path":"/other"}`, `{"headers":{"Authorization":"s"}}`, `{"body":"12345"}`)
	r.target.Route.MaxJobBytes = 4
	r.refuse("4 rows are bad", "line 2: pth", "line 3: has the id of line 1", "line 4: headers", "line 5: body")
	r.save(`{"id":"x"}`, `{"id":"y"}`, `{"id":"x"}`)
	r.run(Tally{Sent: 2, Duplicates: 1}, 2)
	r.results("1 delivered, 2 delivered, 3 duplicate")
}

func TestRepeatedIDsAreFoundBeyondMemory(t *testing.T) {
	var ids idIndex
	defer ids.close()
	const count = 150_000
	for row := 1; row <= count+2; row++ {
		if err := ids.add(task{row: row, line: row + 1, id: fmt.Sprint(row % count), fingerprint: uint64(row / (count + 2))}); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	err := ids.eachRepeat(func(row, line, first int, same bool) { got = append(got, fmt.Sprint(row, line, first, same)) })
	if slices.Sort(got); err != nil || ids.shards[0].older == nil || !slices.Equal(got, []string{"150001 150002 2 true", "150002 150003 3 false"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestResultsOverwriteNothingElse(t *testing.T) {
	r := newRig(t, job("/a"))
	r.run(Tally{Sent: 1}, 1)
	r.Rows.Method, r.Again = "PUT", true
	r.refuse("something other than this batch's results")
	r.Rows.Method, r.Again, r.StateDir = "", false, t.TempDir()
	r.refuse("whose progress is not in")
	r.results("1 delivered")
	r.must(os.WriteFile(r.Results, []byte("{"), 0o600))
	r.refuse("something other than")
	r.Results = r.File
	r.refuse("is the input")
}

func TestResultsThatTheLedgerMissedAreDropped(t *testing.T) {
	r := newRig(t, job("/a"))
	r.run(Tally{Sent: 1}, 1)
	line, err := os.ReadFile(r.Results)
	r.must(err)
	unrecorded := bytes.Replace(line, []byte(`"row":1,"line":1`), []byte(`"row":2,"line":2`), 1)
	r.must(os.WriteFile(r.Results, slices.Concat(line, unrecorded, line[:40]), 0o600))
	r.save(job("/a"), job("/b"))
	r.run(Tally{Sent: 2}, 2)
	r.results("1 delivered, 2 delivered")
}

func TestProgressOfANewerFormatIsLeftAlone(t *testing.T) {
	r := newRig(t, job("/a"))
	r.run(Tally{Sent: 1}, 1)
	ledgers, _ := filepath.Glob(filepath.Join(r.StateDir, "batches", strings.Repeat("?", 32)))
	const newer = "shaper progress 2 x\n"
	r.must(os.WriteFile(ledgers[0], []byte(newer), 0o600))
	r.Again = true
	r.refuse("version 2", queue.ErrNewerFormat.Error())
	if now, _ := os.ReadFile(ledgers[0]); string(now) != newer {
		t.Errorf("it now holds %q", now)
	}
}

func TestAFileLongerThanTheWindow(t *testing.T) {
	const count = runRows + 500
	r := newRig(t, slices.Repeat([]string{`{"key":"one"}`}, count)...)
	r.run(Tally{Sent: count}, count)
}

func TestAStreamIsSentAsItComesAndCarriesOn(t *testing.T) {
	r := newRig(t)
	pipe, into := io.Pipe()
	defer into.Close()
	r.File, r.Stdin = "-", pipe
	stop := r.start()
	fmt.Fprintln(into, job("/a"))
	r.await("a result", func() bool { data, _ := os.ReadFile(r.Results); return len(data) > 0 })
	if err := stop(); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	r.Stdin = strings.NewReader(strings.Join([]string{job("/a"), `{"id":"x"}`, `{"id":"x"}`, `{"id":"x","path":"/c"}`, "oops", job("/d")}, "\n"))
	if _, err := Run(t.Context(), r.Options, r.target); err == nil || !strings.Contains(err.Error(), "line 5") || r.partner.Count() != 2 {
		t.Fatalf("%v, after %d requests", err, r.partner.Count())
	}
	r.results("1 delivered, 2 delivered, 3 duplicate, 4 failed conflict")
}

func TestAHoldIsExplained(t *testing.T) {
	for query, want := range map[string]string{
		"status=401":                       "the partner answered 401",
		"status=429&header=Retry-After:60": "throttled by the partner: going on in",
		"delay=1m":                         "waiting for replies",
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t, job("/a?"+query))
			stop := r.start()
			r.await(want, func() bool { return r.hasTold(want) })
			_ = stop()
		})
	}
}

func TestTheNextRunKeepsTheCap(t *testing.T) {
	r := newRig(t, job("/a"))
	r.target.Route.Rate = limit.Rate{Count: 1, Period: time.Hour}
	r.run(Tally{Sent: 1}, 1)
	r.Again = true
	stop := r.start()
	r.await("the wait", func() bool { return r.hasTold("earlier runs have used the cap") })
	_ = stop()
	r.Again, r.target.Route.Rate = false, limit.Rate{Count: 100, Period: time.Second}
	r.run(Tally{Sent: 1}, 2)
}

func TestAtMostOnceHoldsAcrossRuns(t *testing.T) {
	r := newRig(t, job("/a?delay=1m"))
	r.target.Route.Delivery = route.AtMostOnce
	stop := r.start()
	r.await("the request", func() bool { return r.partner.Count() == 1 })
	// A copy of the state now is what kill -9 would leave.
	crashed := t.TempDir()
	r.must(os.CopyFS(filepath.Join(crashed, "batches"), os.DirFS(filepath.Join(r.StateDir, "batches"))))
	_ = stop()
	r.StateDir, r.Results = crashed, r.Results+"2"
	r.run(Tally{Failed: 1}, 1)
	r.results("1 failed unknown")
}

func TestPreviewCountsEveryLimitAndSavesNothing(t *testing.T) {
	r := newRig(t, slices.Repeat([]string{`{"key":"a"}`, `{"key":"b"}`}, 11)...)
	r.target.Route.HeadroomPercent = 0
	r.target.Route.Limits = []route.Limit{{Rate: limit.Rate{Count: 1, Period: time.Minute}, Per: route.PerKey}}
	p, err := PreviewRun(t.Context(), r.Options, r.target, 3)
	if err != nil || p.Requests != 22 || len(p.First) != 3 || p.Takes.Round(time.Second) != 10*time.Minute {
		t.Errorf("%+v, %v", p, err)
	}
	if files, _ := os.ReadDir(filepath.Dir(r.File)); len(files) != 1 || r.partner.Count() != 0 {
		t.Errorf("it left %v, and sent %d", files, r.partner.Count())
	}
}

func TestTheRateIsSteadyBetweenSlowRows(t *testing.T) {
	var meter speedometer
	for tick := range 3000 {
		since := time.Duration(tick) * showEvery
		rate := meter.rate(time.Unix(0, 0).Add(since), int(since/time.Minute))
		if since >= 2*time.Minute && (rate*60 < 0.99 || rate*60 > 1.01) {
			t.Fatalf("after %s the rate is %g a minute", since, rate*60)
		}
	}
}
