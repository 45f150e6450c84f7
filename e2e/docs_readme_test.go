//go:build brokers && unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/child"
)

// checkout is the repository's root.
const checkout = ".."

func fileText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// readmeSteps is what each command of the README must print, by a part of its text. A server must
// print it and go on running, and any other command must print it and succeed.
var readmeSteps = []struct {
	part, prints string
	server       bool
}{
	{part: "shaper demo", prints: "(?i)partner"},
	{part: "./partner", prints: "listening on", server: true},
	{part: "shaper serve", prints: "is ready", server: true},
	{part: "/jobs -d", prints: `"state":"queued"`},
	{part: "?wait=", prints: `"state":"delivered"`},
	{part: "/proxy/"},
	{part: "make test", prints: "go test"},
	{part: "go install"},
	{part: "printf"},
	{part: "shaper run", prints: "(?i)delivered"},
}

func TestTheReadmesCommandsWork(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	top, err := filepath.Abs(checkout)
	must(t, err)
	partnerAddr, err := child.FreeAddr()
	must(t, err)
	shaperAddr, err := child.FreeAddr()
	must(t, err)
	ports := strings.NewReplacer("127.0.0.1:9000", partnerAddr, "127.0.0.1:8080", shaperAddr)
	// This test is a part of `make test`, so make is only asked what it would do.
	env := append(os.Environ(), "MAKEFLAGS=n", "GOBIN="+dir, "PATH="+dir+":"+os.Getenv("PATH"), "XDG_STATE_HOME="+t.TempDir(),
		"SHAPER_LISTEN="+shaperAddr, "SHAPER_EMBEDDED_PATH="+filepath.Join(dir, "data"))

	run := func(line, prints string, server bool) string {
		t.Helper()
		script := ports.Replace(line)
		if strings.HasPrefix(line, "go ") || strings.HasPrefix(line, "make ") {
			script = `cd "$0" && ` + script
		}
		cmd := exec.Command("sh", "-c", script, top)
		cmd.Env = env
		p, err := child.StartGroup(dir, cmd)
		must(t, err)
		t.Cleanup(p.KillGroup)
		printed := regexp.MustCompile(prints)
		// A command may have to compile first, on a busy machine.
		for range 5 {
			if err = child.Await(func() error {
				if p.Ended() || server && printed.MatchString(p.Output()) {
					return nil
				}
				return fmt.Errorf("no end after %s", 5*child.Patience)
			}); err == nil {
				break
			}
		}
		if p.Ended() {
			err = p.Wait(child.Patience)
		}
		if err != nil || server == p.Ended() || !printed.MatchString(p.Output()) {
			t.Fatalf("%s\nmust print %q (%v):\n%s", line, prints, err, p.Output())
		}
		return p.Output()
	}

	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(fileText(t, top+"/README.md"), -1) {
	lines:
		for line := range strings.Lines(block[1]) {
			for _, step := range readmeSteps {
				if command, _, _ := strings.Cut(line, "  #"); strings.Contains(command, step.part) {
					run(line, step.prints, step.server)
					continue lines
				}
			}
			t.Fatalf("readmeSteps does not say what this must print: %s", line)
		}
	}

	arrived := run("curl -sS http://127.0.0.1:9000/_partner/log", "", false)
	for _, path := range []string{"/invoices", "/invoices/1042", "/customers/7", "/contacts/ada@example.com", "/contacts/alan@example.com"} {
		if count := strings.Count(strings.ReplaceAll(arrived, "%40", "@"), `"`+path+`"`); count != 1 {
			t.Errorf("%s reached the partner %d times: %s", path, count, arrived)
		}
	}
}
