package cli

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/egressshaper/egress-shaper/internal/child"
)

func TestMistakesInACommand(t *testing.T) {
	workspace(t, "target: http://127.0.0.1:9000\nrate: 1/s\n")
	closed, err := child.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	expect(t, Shaper(), "stauts", exitUsage, "Did you mean this?", "status")
	expect(t, Shaper(), "dlq lsit", exitUsage, "unknown command")
	expect(t, Shaper(), "dlq show", exitUsage, "shaper dlq show --help")
	expect(t, Shaper(), "serve --rat 1/s", exitUsage, "unknown flag")
	expect(t, Shaper(), "serve", exitUsage, "give --target URL and --rate R")
	expect(t, Shaper(), "serve --target http://127.0.0.1:9000 --rate 5", exitFailure, `--rate: rate is "5"`)
	expect(t, Shaper(), "serve --config absent.yaml", exitFailure, "absent.yaml: cannot be read")
	expect(t, Shaper(), "serve -c shaper.yaml --listen 0.0.0.0:0", exitFailure, "needs auth.tokens")
	expect(t, Shaper(), "serve -c shaper.yaml --no-drain", exitFailure, "set queue_backend to redis or kafka")
	expect(t, Drainer(), "-c shaper.yaml", exitFailure, "drainer: the embedded store")
	expect(t, Shaper(), "status --server "+closed, exitFailure, "is it running?")
	if _, err := os.Stat("shaper-data"); err == nil {
		t.Error("a command that failed made a store")
	}
}

func TestCheck(t *testing.T) {
	workspace(t, "target: http://127.0.0.1:9000\ndrain_interval_ms: 10\nmax_queue_depth: 500\nheaders: {X-Key: hunter2}\n")
	t.Setenv("SHAPER_CONFIG", "shaper.yaml")
	out := expect(t, Shaper(), "check", 0, "at most 100/s, a job every 10.05ms; backpressure from depth 425 until below 350; overflow at 500", "headers.X-Key")
	if strings.Contains(out, "hunter2") || strings.Contains(out, "retry") {
		t.Error(out)
	}
	expect(t, Shaper(), "check --all --rate 7/min", 0, "7/min", "retry.max_attempts", "embedded.path")
	if schema := expect(t, Shaper(), "check --schema", 0, "drain_interval_ms"); !json.Valid([]byte(schema)) {
		t.Error(schema)
	}
}

func TestVersionAndCompletion(t *testing.T) {
	Version = "v9.9.9"
	defer func() { Version = "" }()
	expect(t, Shaper(), "version", 0, "shaper version v9.9.9 (go")
	expect(t, Drainer(), "--version", 0, "drainer version v9.9.9")
	expect(t, Shaper(), "completion zsh", 0, "#compdef shaper")
}

// Each example in the help must name a command, with flags and arguments that it takes.
func TestHelpExamplesParse(t *testing.T) {
	var visit func(*cobra.Command, func() *cobra.Command)
	visit = func(command *cobra.Command, fresh func() *cobra.Command) {
		if command.Example == "" && command.Name() != "version" {
			t.Errorf("%s has no example", command.CommandPath())
		}
		for line := range strings.Lines(command.Example) {
			typed, _, _ := strings.Cut(line, ">")
			found, args, err := fresh().Find(strings.Fields(typed)[1:])
			if err != nil || found.ParseFlags(args) != nil || found.ValidateArgs(found.Flags().Args()) != nil || !found.Runnable() {
				t.Errorf("the example %q does not parse", line)
			}
		}
		for _, sub := range command.Commands() {
			visit(sub, fresh)
		}
	}
	visit(Shaper(), Shaper)
	visit(Drainer(), Drainer)
}

func TestJSONKeepsItsValueAndLosesItsControlCharacters(t *testing.T) {
	const text = "a\x1b\x7f\u009b\u202e\U000e0001<é>\n"
	var out strings.Builder
	var back string
	if err := printJSON(&out, text, ""); err != nil || json.Unmarshal([]byte(out.String()), &back) != nil || back != text {
		t.Fatalf("%q came back as %q (%v)", text, back, err)
	}
	if line := strings.TrimSuffix(out.String(), "\n"); safe(line) != line {
		t.Errorf("%q", line)
	}
}
