//go:build brokers && linux

package deploy

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
)

const root = "../.."

// bin holds shaper, drainer and partner.
var bin string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		log.Fatal(err)
	}
}

func buildAndRun(m *testing.M) (err error) {
	if bin, err = os.MkdirTemp("", "shaper-deploy"); err != nil {
		return err
	}
	defer os.RemoveAll(bin)
	if _, err = nodetest.Build(bin); err != nil {
		return err
	}
	build := exec.Command("go", "build", "-C", root+"/bench", "-o", bin+"/", "./partner")
	build.Stderr = os.Stderr
	if err = build.Run(); err != nil {
		return err
	}
	if err = os.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH")); err != nil {
		return err
	}
	m.Run()
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, check func() error) {
	t.Helper()
	must(t, child.Await(check))
}

// source is the text of a file of the repository.
func source(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(root, path))
	must(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// swap is a replacement that must apply, so that no edit of a file leaves a real address in a test.
func swap(t *testing.T, text, old, with string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("no %q in:\n%s", old, text)
	}
	return strings.ReplaceAll(text, old, with)
}

func freeAddr(t *testing.T) string {
	t.Helper()
	addr, err := child.FreeAddr()
	must(t, err)
	return addr
}

// output runs a program at the repository's root. It must succeed, and complain of nothing.
func output(t *testing.T, env []string, argv ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = root, append(os.Environ(), env...), &complaints
	out, err := cmd.Output()
	if err != nil || complaints.Len() > 0 {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &complaints)
	}
	return string(out)
}

// start runs a program until the test ends.
func start(t *testing.T, argv ...string) *child.Process {
	t.Helper()
	p, err := child.StartGroup(t.TempDir(), exec.Command(argv[0], argv[1:]...))
	must(t, err)
	t.Cleanup(func() {
		p.KillGroup()
		showIfFailed(t, p)
	})
	return p
}

// startNode runs a shaper or a drainer until the test ends, on a free port of loopback.
func startNode(t *testing.T, env []string, argv ...string) *nodetest.Node {
	t.Helper()
	n, err := nodetest.StartNode(t.TempDir(), env, argv[0], argv[1:]...)
	must(t, err)
	t.Cleanup(func() {
		n.Kill()
		showIfFailed(t, n.Process)
	})
	return n
}

func showIfFailed(t *testing.T, p *child.Process) {
	if t.Failed() {
		t.Logf("log of process %d:\n%.5000s", p.PID(), p.Output())
	}
}
