//go:build brokers && unix

package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

const (
	modulePath = "github.com/egressshaper/egress-shaper"
	release    = "v0.99.0"
)

// shell runs a script in dir, which must succeed, and returns what it printed.
func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// Both ways start from a tagged copy of the working tree, and build for this system alone. The
// test is not parallel, since its compiling would starve the tests that watch a pace.
func TestInstalledCopiesWorkOutsideTheCheckout(t *testing.T) {
	repo := t.TempDir()
	git := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "REPO=" + repo}
	shell(t, checkout, `git ls-files --cached --others --exclude-standard | while read -r f; do [ ! -e "$f" ] || echo "$f"; done |
		tar -cf - -T - | tar -xf - -C "$REPO"`, "REPO="+repo)
	shell(t, repo, `git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm Release && git tag `+release, git...)

	t.Run("archive", func(t *testing.T) {
		dir, name := t.TempDir(), "shaper_"+release+"_"+runtime.GOOS+"_"+runtime.GOARCH
		shell(t, repo, `make dist && cd dist && shasum -a 256 -c SHA256SUMS && tar -xzf "$NAME.tar.gz" -C "$TO"`,
			"PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "NAME="+name, "TO="+dir)
		dir = filepath.Join(dir, name)
		shell(t, dir, `for f in README.md docs/operations.md configs/shaper.schema.json deploy/systemd/shaper.service completions/_shaper; do test -s $f; done
			./shaper check --config configs/minimal.yaml
			bash -c '. completions/shaper.bash && complete -p shaper'`)
		doesItsJob(t, dir)
	})

	t.Run("go install", func(t *testing.T) {
		dir := t.TempDir()
		// The module comes from the repository by git, and its dependencies from this machine's cache.
		// The flags are those of the archive, whose compiled packages it can then reuse.
		downloads := strings.TrimSpace(shell(t, dir, "go env GOMODCACHE")) + "/cache/download"
		shell(t, dir, "go install -trimpath -modcacherw "+modulePath+"/cmd/...@"+release, append(git,
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repo+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+modulePath, "GIT_ALLOW_PROTOCOL=file",
			"GONOPROXY="+modulePath, "GOPROXY=file://"+downloads, "GOSUMDB=off", "GOMODCACHE="+t.TempDir(), "GOBIN="+dir, "CGO_ENABLED=0")...)
		doesItsJob(t, dir)
	})
}

// doesItsJob has the programs in a directory pace a burst, from another directory.
func doesItsJob(t *testing.T, bin string) {
	d := deploy(t, store{}, "rate: 20/s\nheadroom_percent: 20")
	if got := shell(t, d.dir, `"$BIN/shaper" version && "$BIN/drainer" --help`, "BIN="+bin); !strings.Contains(got, "version "+release+" ") {
		t.Errorf("the version is not the tag's:\n%s", got)
	}
	n := d.start(filepath.Join(bin, "shaper"), "serve", "--config", d.configPath())
	d.submit(n, jobs(30, "/job/%d"))
	d.awaitDelivered()
	d.capHeld("", 20, time.Second)
	if page := d.do(n, http.MethodGet, "/", ""); !strings.Contains(string(page.Body), "<title>") {
		t.Errorf("no dashboard: %d %.200s", page.Status, page.Body)
	}
	must(t, n.Stop())
}
