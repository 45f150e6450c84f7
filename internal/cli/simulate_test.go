package cli

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf8"
)

func saveArrivals(t *testing.T, name string, data []byte) {
	t.Helper()
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

// unwrapped runs simulate, and checks for texts that may be broken across lines.
func unwrapped(t *testing.T, line string, texts ...string) string {
	t.Helper()
	out := expect(t, Shaper(), "simulate "+line, 0)
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(out), " "), text) {
			t.Errorf("%s: no %q in:\n%s", line, text, out)
		}
	}
	return out
}

func TestSimulateNeedsOnlyARate(t *testing.T) {
	out := unwrapped(t, "--rate 100/s", "5600 arrivals in 1m", "Sent 5600 of 5600", "Overflow none", "Refused none",
		"leaky_bucket 0", "token_bucket 0", "fixed_window 0", "sliding_window_log 0", "sliding_window_counter 0",
		"Recommended: max_queue_depth: 850.", "The present 10000 takes it all too.")
	// The burst stands over seconds 10 to 15 of the load in, and the load out never reaches that row.
	if !strings.Contains(out, "     240 │          █████\n") || !strings.Contains(out, "requests/s\n     240 │\n") {
		t.Errorf("the charts are wrong:\n%s", out)
	}
	for line := range strings.SplitSeq(out, "\n") {
		if utf8.RuneCountInString(line) > textWidth {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestSimulateSaysWhenNoDepthWillDo(t *testing.T) {
	out := unwrapped(t, "--rate 100/s --depth 100 --steady 120/s --burst-factor 1 --length 20s",
		"at max_queue_depth, answered 429", "No depth will do if this traffic keeps up: the mean load is 120/s, and rate lets out 99.5/s.")
	if strings.Contains(out, "Recommended") {
		t.Errorf("it recommends a depth:\n%s", out)
	}
}

func TestSimulateTakesARouteAndLogs(t *testing.T) {
	workspace(t, `target: http://127.0.0.1:9
routes:
  - {name: crm, rate: 10/s, max_queue_depth: 30, overflow_action: dead_letter}
  - {name: llm, rate: 50/s, algorithm: token_bucket, burst: 5, limits: [{rate: 100/s, unit: cost, per: key}]}
`)
	line := []byte(`10.0.0.1 - - [31/Jan/2026:09:30:00 +0000] "GET / HTTP/1.1" 200 5` + "\r\n")
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	if _, err := zipper.Write(bytes.Repeat(line, 60)); err != nil || zipper.Close() != nil {
		t.Fatal(err)
	}
	saveArrivals(t, "access.log", bytes.Repeat(line, 40))
	saveArrivals(t, "access.log.1.gz", packed.Bytes())
	unwrapped(t, "-c shaper.yaml -r crm access.log access.log.1.gz", "Route crm: 10/s", "100 arrivals in 1s", "spread evenly", "kept as dead letters")
	unwrapped(t, "-c shaper.yaml -r llm --cost 2 --keys 3 --rate 20/s --depth 77 --algorithm fixed-window",
		"Route llm: 20/s by fixed_window, max_queue_depth 77", "of 3 keys")

	saveArrivals(t, "keys.jsonl", []byte(`{"time":1.5,"key":"\u202eevil","cost":99}`+"\n"+`{"time":1.6,"key":"\u202eevil","cost":99}`))
	unwrapped(t, "-c shaper.yaml -r llm keys.jsonl", `the mean cost of key "\u202eevil"`)

	saveArrivals(t, "torn.log", append(line, "10.0.0.1 - - [31/J"...))
	saveArrivals(t, "torn.gz", packed.Bytes()[:packed.Len()-12])
	expect(t, Shaper(), "simulate --rate 1/s torn.log", 1, "torn.log line 2: ", "--skip-bad")
	unwrapped(t, "--rate 1/s --skip-bad torn.log", "1 arrival,", "Bad lines skipped: 1")
	expect(t, Shaper(), "simulate --rate 1/s --skip-bad torn.gz", 1, "torn.gz cannot be read: unexpected EOF")
	expect(t, Shaper(), "simulate -c shaper.yaml -r llm", 1, "refuses every arrival: cost", "--cost")
	for flags, want := range map[string]string{
		"":                                  "give --rate",
		"--rate fast":                       "is not a rate",
		"--rate 1/s --depth 0":              "max_queue_depth",
		"--rate 1/s --algorithm drip":       "leaky_bucket",
		"--rate 1/s --length 60":            "needs a unit",
		"--rate 1/s --burst-factor 0":       "--burst-factor 1",
		"--rate 1/s --steady 1/s torn.log":  "--steady shapes a burst profile",
		"--rate 1/s --key-field client":     "goes with a file",
		"--rate 1/s --route crm":            "--route goes with --config",
		"-c shaper.yaml":                    "name one with --route: crm, llm",
		"-c shaper.yaml -r erp":             `no route "erp", only crm, llm`,
		"--rate 100000/s --burst-length 1h": "at most 20000000",
	} {
		expect(t, Shaper(), "simulate "+flags, 2, want)
	}
}

func TestSimulatePrintsJSON(t *testing.T) {
	root := Shaper()
	root.SetIn(strings.NewReader(strings.Repeat(`{"time":1700000000000}`+"\n", 5)))
	var report struct {
		Outcome struct {
			Sent, Overflow int
			Wait           struct{ Max float64 } `json:"wait_ms"`
		}
		Algorithms []struct{ Algorithm string }
		Advice     struct {
			Least int `json:"least_depth"`
		}
	}
	if err := json.Unmarshal([]byte(expect(t, root, "simulate --rate 10/s --depth 3 --json -", 0)), &report); err != nil {
		t.Fatal(err)
	}
	want := "{{3 2 {201}} [{leaky_bucket} {token_bucket} {fixed_window} {sliding_window_log} {sliding_window_counter}] {5}}"
	if got := fmt.Sprint(report); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
