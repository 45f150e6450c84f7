//go:build brokers && unix

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
)

// deployBatch is a deployment whose batches keep their progress in its own directory.
func deployBatch(t *testing.T, settings string) *deployment {
	t.Parallel()
	d := deploy(t, store{}, settings)
	d.env = append(d.env, "XDG_STATE_HOME="+filepath.Join(d.dir, "state"))
	return d
}

func (d *deployment) saveRows(name string, rows ...string) {
	d.Helper()
	must(d.T, os.WriteFile(filepath.Join(d.dir, name), []byte(strings.Join(rows, "\r\n")), 0o600))
}

// ends waits for a command's exit code, and for texts in its output.
func (d *deployment) ends(p *child.Process, code int, texts ...string) {
	d.Helper()
	err, got := p.Wait(child.Patience), 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got, err = exit.ExitCode(), nil
	}
	if err != nil || got != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(p.Output(), text) }) {
		d.Fatalf("exit code %d, %v; want %d and %q in:\n%s", got, err, code, texts, p.Output())
	}
}

func (d *deployment) says(p *child.Process, text string) {
	d.Helper()
	d.awaitLog(&nodetest.Node{Process: p}, text)
}

// resultsMatch requires one result for each job, whose id every request for that job carried.
func (d *deployment) resultsMatch(name string, batch []job) {
	d.Helper()
	data, err := os.ReadFile(filepath.Join(d.dir, name))
	must(d.T, err)
	ids := map[string]string{}
	for line := range bytes.Lines(data) {
		var result struct {
			Line int
			ID   string
		}
		must(d.T, json.Unmarshal(line, &result))
		ids[batch[result.Line-1].Path] = result.ID
	}
	if count := bytes.Count(data, []byte("\n")); count != len(batch) || len(ids) != count {
		d.Fatalf("%s has %d results, for %d of the %d rows", name, count, len(ids), len(batch))
	}
	unseen := len(ids) - len(d.partner.Arrivals(filepath.Dir(batch[0].Path)).ByURI())
	for _, a := range d.partner.Arrivals(filepath.Dir(batch[0].Path)) {
		if key := a.Headers.Get("Idempotency-Key"); key != ids[a.URI] || unseen != 0 {
			d.Fatalf("%s came with the key %q, its result has %q, and %d rows never came", a.URI, key, ids[a.URI], unseen)
		}
	}
}

func TestRunCarriesOnAfterCtrlC(t *testing.T) {
	d, batch := deployBatch(t, "rate: 20/s\nheadroom_percent: 5"), jobs(50, "/a/%d?delay=200ms")
	d.saveRows("in.jsonl", lines(batch)...)
	args := []string{"run", "in.jsonl", "--config", d.configPath(), "--results", "out.jsonl"}
	p := d.command(args...)
	d.awaitArrivals(10)
	p.Signal(syscall.SIGINT)
	d.ends(p, 1, "not sent", "the same command carries on")
	d.ends(d.command(args...), 0, "carrying on", "50 delivered, 0 failed")
	d.ends(d.command(args...), 0, "already been run", "--again")
	d.onceEach("")
	d.capHeld("", 20, time.Second)
	d.resultsMatch("out.jsonl", batch)
}

func TestRunCarriesOnAfterKills(t *testing.T) {
	d, batch := deployBatch(t, "rate: 50/s\nheadroom_percent: 5"), jobs(150, "/a/%d")
	d.saveRows("in.jsonl", lines(batch)...)
	args := []string{"run", "in.jsonl", "--config", d.configPath(), "--results", "out.jsonl", "-H", "Authorization: Bearer hush-hush"}
	for _, count := range []int{1, 30, 7, 25} {
		p := d.command(args...)
		d.awaitMore(count)
		p.Kill()
		d.keptNowhere("hush-hush")
	}
	d.ends(d.command(args...), 0, "150 delivered, 0 failed")
	d.capHeld("", 50, time.Second)
	d.resultsMatch("out.jsonl", batch)
	if repeats := d.partner.Count() - len(batch); repeats > 25 {
		t.Errorf("four kills repeated %d requests", repeats)
	}
}

// keptNowhere looks through every file of the deployment: state, results and output.
func (d *deployment) keptNowhere(secret string) {
	d.Helper()
	must(d.T, filepath.WalkDir(d.dir, func(path string, entry fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); err == nil && !entry.IsDir() && bytes.Contains(data, []byte(secret)) {
			return fmt.Errorf("%s holds the secret", path)
		}
		return err
	}))
}

func TestRunsAtOnceShareOneCapAndNothingElse(t *testing.T) {
	d := deployBatch(t, "rate: 20/s\nheadroom_percent: 5")
	start := func(name string) *child.Process {
		d.saveRows(name+".jsonl", lines(jobs(30, "/"+name+"/%d"))...)
		return d.command("run", name+".jsonl", "--config", d.configPath(), "--results", name+".out", "-H", "X-Run: "+name)
	}
	first := start("a")
	d.awaitArrivals(3)
	first.Signal(syscall.SIGSTOP)
	second := start("b")
	d.says(second, "another run is sending to")
	first.Kill()
	d.awaitMore(3)
	first = start("a")
	d.ends(first, 0, "30 delivered")
	d.ends(second, 0, "30 delivered")

	d.capHeld("", 20, time.Second)
	for _, a := range d.partner.Arrivals("") {
		if run := a.Headers.Get("X-Run"); run != a.URI[1:2] {
			t.Errorf("%s came with the header of run %q", a.URI, run)
		}
	}
	d.resultsMatch("a.out", jobs(30, "/a/%d"))
	d.resultsMatch("b.out", jobs(30, "/b/%d"))
}

func TestRunOfASpreadsheet(t *testing.T) {
	d := deployBatch(t, "")
	d.saveRows("in.csv", "\ufeffEmail;Zip;Status", "a/b@x.example;00123;200", "c@x.example;7;404")
	args := []string{"run", "in.csv", "--target", d.partner.URL(), "--rate", "1/s", "-X", "put", "--path", "/c/{{email}}?status={{status}}&times=1", "-H", "X-Api-Key: hush"}
	d.ends(d.command(append(args, "--dry-run")...), 0, "PUT "+d.partner.URL()+"/c/a%2Fb@x.example", "X-Api-Key: ***", "2 requests", "about 1")
	d.quietFor(0, 0)
	d.ends(d.command(args...), 1, "line 3: rejected", "1 delivered, 1 failed", "--retry-failed")
	d.ends(d.command(append(args, "--retry-failed")...), 0, "2 delivered, 0 failed")
	d.quietFor(0, 3)
	if a := d.partner.Arrivals("")[0]; a.Method != http.MethodPut || string(a.Body) != `{"Email":"a/b@x.example","Zip":"00123","Status":"200"}` ||
		a.Headers.Get("X-Api-Key") != "hush" || a.Headers.Get("Content-Type") != "application/json" {
		t.Errorf("the partner got %s %v %s", a.Method, a.Headers, a.Body)
	}
}

func TestSendWaitsForRoomAndIsSafeToRunAgain(t *testing.T) {
	d, batch := deployBatch(t, "rate: 200/s\nmax_queue_depth: 20\ndedupe_window: 0s"), jobs(120, "/a/%d")
	n := d.serve()
	d.order(n, "pause", "")
	d.saveRows("in.jsonl", lines(batch)...)
	args := []string{"send", "in.jsonl", "--server", n.URL, "--results", "out.jsonl"}
	p := d.command(args...)
	d.says(p, "the route is paused")
	p.Kill()
	p = d.command(args...)
	d.says(p, "the route is paused")
	p.Signal(syscall.SIGINT)
	d.ends(p, 1, "not sent")
	d.order(n, "resume", "")
	d.ends(d.command(args...), 0, "120 accepted, 0 failed")
	d.awaitStatus(n, nodetest.Status{})
	d.ends(d.command(args...), 0, "already been run")
	d.quietFor(100*time.Millisecond, len(batch))
	d.resultsMatch("out.jsonl", batch)
}

func TestSendReportsWhatTheShaperRefuses(t *testing.T) {
	d := deployBatch(t, "rate: 200/s\nmax_job_bytes: 20")
	n := d.serve()
	d.saveRows("in.csv", "note", "same", "same", strings.Repeat("x", 20))
	args := []string{"send", "in.csv", "--server", n.URL}
	d.ends(d.command(append(args, "--route", "nope")...), 1, `no route "nope"`)
	d.ends(d.command(append(args, "-H", "Authorization: hush")...), 2, "would be stored")
	d.ends(d.command(append(args, "--dry-run")...), 0, "3 requests")
	d.ends(d.command(append(args, "-H", "X-Tag: 7")...), 1, "line 4: too_large", "2 accepted, 1 failed")
	d.awaitArrivals(2)
	if tag := d.partner.Arrivals("")[0].Headers.Get("X-Tag"); tag != "7" {
		t.Errorf("X-Tag is %q", tag)
	}
}
