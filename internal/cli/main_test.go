package cli

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/cobra"
	"go.uber.org/goleak"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/partner"
)

// asCommand, in the environment, makes the test binary run as shaper.
const asCommand = "CLI_TEST_AS_SHAPER"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(Main(Shaper()))
	}
	goleak.VerifyTestMain(m)
}

// transcript is output that a test reads while a command writes it.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func runCommand(ctx context.Context, root *cobra.Command, out *transcript, args []string) int {
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(out)
	return execute(ctx, root)
}

// expect runs a command, and checks its exit code and that its output holds each text.
func expect(t *testing.T, root *cobra.Command, line string, code int, texts ...string) string {
	t.Helper()
	var out transcript
	if got := runCommand(t.Context(), root, &out, strings.Fields(line)); got != code {
		t.Fatalf("%s: exit code %d, want %d:\n%s", line, got, code, &out)
	}
	for _, text := range texts {
		if !strings.Contains(out.String(), text) {
			t.Errorf("%s: no %q in:\n%s", line, text, &out)
		}
	}
	return out.String()
}

// background runs a command until the test ends, when it must exit with 0.
func background(t *testing.T, root *cobra.Command, line string) *transcript {
	out, code := new(transcript), make(chan int)
	ctx, stop := context.WithCancel(context.Background())
	go func() { code <- runCommand(ctx, root, out, strings.Fields(line)) }()
	t.Cleanup(func() {
		stop()
		if got := <-code; got != 0 {
			t.Errorf("%s: exit code %d:\n%s", line, got, out)
		}
	})
	return out
}

// await waits for a text to match a pattern, and returns the last group.
func await(t *testing.T, text func() string, pattern string) (found string) {
	t.Helper()
	form := regexp.MustCompile(pattern)
	err := child.Await(func() error {
		now := text()
		match := form.FindStringSubmatch(now)
		if match == nil {
			return errors.New(now)
		}
		found = match[len(match)-1]
		return nil
	})
	if err != nil {
		t.Fatalf("no %s in: %v", pattern, err)
	}
	return found
}

const loopbackURL = `http://127\.0\.0\.1:\d+`

func startPartner(t *testing.T) *partner.Partner {
	t.Helper()
	p, err := partner.Start("127.0.0.1:0", partner.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// workspace gives the test a working directory of its own, with a shaper.yaml.
func workspace(t *testing.T, config string) {
	t.Chdir(t.TempDir())
	saveConfig(t, config)
}

func saveConfig(t *testing.T, config string) {
	t.Helper()
	if err := os.WriteFile("shaper.yaml", []byte("listen: 127.0.0.1:0\n"+config), 0o600); err != nil {
		t.Fatal(err)
	}
}
