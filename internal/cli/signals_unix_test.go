//go:build unix

package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/partner"
)

// spawn starts a shaper as a process of its own, in the workspace.
func spawn(t *testing.T, env ...string) *nodetest.Node {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	n, err := nodetest.StartNode(".", append(env, asCommand+"=1"), self, "serve", "--config", "shaper.yaml")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Kill)
	return n
}

func awaitArrivals(t *testing.T, p *partner.Partner, want int) {
	t.Helper()
	await(t, func() string { return fmt.Sprint(p.Count()) }, fmt.Sprintf("^%d$", want))
}

func TestSIGTERMLetsRequestsUnderWayFinish(t *testing.T) {
	p := startPartner(t)
	workspace(t, "rate: 1000/s\ntarget: "+p.URL())
	n := spawn(t, "SHAPER_CPU_PROFILE=cpu.out")
	submit(t, n, "default", `{"id":"slow","path":"/job?delay=1s"}`)
	called := make(chan error)
	go func() { called <- n.Call(http.MethodGet, "/proxy/default/call?delay=1s", "", nil) }()
	awaitArrivals(t, p, 2)
	if err := errors.Join(n.Stop(), <-called); err != nil {
		t.Fatalf("%v\n%s", err, n.Output())
	}
	if profile, err := os.Stat("cpu.out"); err != nil || profile.Size() == 0 {
		t.Errorf("no profile: %v", err)
	}
	var job struct{ State string }
	if err := spawn(t).Call(http.MethodGet, "/v1/routes/default/jobs/slow", "", &job); err != nil || job.State != "delivered" || p.Count() != 2 {
		t.Errorf("after a restart the job is %s (%v), and the partner has had %d requests", job.State, err, p.Count())
	}
}

func TestAStopIsBounded(t *testing.T) {
	for _, test := range []struct {
		grace   string
		signals int
		code    int
	}{{"100ms", 1, 0}, {"1h", 2, 128 + int(syscall.SIGTERM)}} {
		p := startPartner(t)
		workspace(t, "rate: 1000/s\ntimeout: 1h\nshutdown_grace: "+test.grace+"\ntarget: "+p.URL())
		n := spawn(t)
		submit(t, n, "default", `{"path":"/?delay=1h"}`)
		awaitArrivals(t, p, 1)
		for range test.signals {
			n.Signal(syscall.SIGTERM)
			await(t, n.Output, "stopping")
			time.Sleep(2 * echoSpan)
			if answer, err := n.Do(http.MethodGet, "/readyz", ""); err == nil && answer.Status != http.StatusServiceUnavailable {
				t.Errorf("while stopping, /readyz gave %d", answer.Status)
			}
		}
		err, code := n.Wait(child.Patience), 0
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			code = exit.ExitCode()
		}
		if code != test.code || code == 0 && err != nil {
			t.Errorf("%+v: %v\n%s", test, err, n.Output())
		}
	}
}

func TestSIGHUPReloads(t *testing.T) {
	workspace(t, "rate: 1/s\nlog: {format: json}\ntarget: "+startPartner(t).URL())
	n := spawn(t)
	n.Signal(syscall.SIGHUP)
	await(t, n.Output, `"msg":"config reloaded"`)
	if err := n.Stop(); err != nil {
		t.Error(err)
	}
}
