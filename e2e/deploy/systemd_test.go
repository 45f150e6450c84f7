//go:build brokers && linux

package deploy

import (
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/partner"
)

func TestTheUnitAsAProcess(t *testing.T) {
	t.Parallel()
	p, err := partner.Start("127.0.0.1:0", partner.Options{})
	must(t, err)
	t.Cleanup(p.Close)
	dir := t.TempDir()
	config, file := filepath.Join(dir, "shaper.yaml"), filepath.Join(dir, "shaper.service")
	write(t, config, swap(t, source(t, "configs/minimal.yaml"), "http://127.0.0.1:9000", p.URL()))
	unit := swap(t, swap(t, source(t, "deploy/systemd/shaper.service"), "/usr/local/bin", bin), "/etc/shaper", dir)
	write(t, file, unit)
	// It only warns of an unknown key, which output takes as a failure.
	output(t, nil, "systemd-analyze", "verify", file)

	values := func(key string) (all []string) {
		for _, match := range regexp.MustCompile(`(?m)^`+key+`=(.*)$`).FindAllStringSubmatch(unit, -1) {
			all = append(all, match[1])
		}
		return all
	}
	stop, err := time.ParseDuration(values("TimeoutStopSec")[0] + "s")
	must(t, err)
	if grace := graceOf(t, nil, "--config", config); stop <= grace {
		t.Errorf("it is killed after %s, within its shutdown_grace of %s", stop, grace)
	}

	n := startNode(t, nil, strings.Fields(values("ExecStart")[0])...)
	for _, command := range values("ExecReload") {
		output(t, nil, strings.Fields(strings.ReplaceAll(command, "$MAINPID", strconv.Itoa(n.PID())))...)
	}
	must(t, n.Call(http.MethodGet, "/proxy/default/contacts", "", nil))
	must(t, n.Stop())
}
