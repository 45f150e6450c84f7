//go:build brokers

package browser

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/partner"
)

var (
	binaries nodetest.Binaries
	// chromium is the one browser, in which each test opens a tab.
	chromium context.Context
)

func TestMain(m *testing.M) {
	if err := withBrowser(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withBrowser(m *testing.M) error {
	program, err := exec.LookPath("chromium")
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "shaper-browser-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if binaries, err = nodetest.Build(dir); err != nil {
		return err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.UserDataDir(filepath.Join(dir, "profile")), chromedp.WSURLReadTimeout(child.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it does not start otherwise
		// None of the browser's own traffic leaves the machine.
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-sync", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	defer release()
	ctx, stop := chromedp.NewContext(allocator)
	defer stop()
	if err := chromedp.Do(ctx); err != nil {
		return fmt.Errorf("starting %s: %w", program, err)
	}
	chromium = ctx
	m.Run()
	return chromedp.Cancel(ctx)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startPartner(t *testing.T) *partner.Partner {
	p, err := partner.Start("127.0.0.1:0", partner.Options{})
	check(t, err)
	t.Cleanup(p.Close)
	return p
}

// shaper is a process and its config file.
type shaper struct {
	*nodetest.Node
	t      *testing.T
	config string
}

// start runs a program on a config, in which every route's target is the partner.
func start(t *testing.T, p *partner.Partner, config string, command ...string) *shaper {
	t.Helper()
	dir := t.TempDir()
	s := &shaper{t: t, config: filepath.Join(dir, "shaper.yaml")}
	s.configure(p, config)
	var err error
	s.Node, err = nodetest.StartNode(dir, nil, command[0], append(command[1:], "--config", s.config)...)
	check(t, err)
	t.Cleanup(s.Kill)
	return s
}

func serve(t *testing.T, p *partner.Partner, config string) *shaper {
	t.Helper()
	return start(t, p, config, binaries.Shaper, "serve")
}

func (s *shaper) configure(p *partner.Partner, config string) {
	check(s.t, os.WriteFile(s.config, fmt.Appendf(nil, "target: %s\n%s\n", p.URL(), config), 0o600))
}

// submit posts count jobs. A # in the job stands for its number.
func (s *shaper) submit(route string, count int, job string) {
	s.t.Helper()
	jobs := make([]string, count)
	for i := range jobs {
		jobs[i] = strings.ReplaceAll(job, "#", strconv.Itoa(i))
	}
	receipts, err := s.Submit(route, jobs)
	check(s.t, err)
	if receipts[0].State != "queued" {
		s.t.Fatalf("%s was not queued: %+v", job, receipts[0])
	}
}

func (s *shaper) pause(route string) {
	s.t.Helper()
	check(s.t, s.Call(http.MethodPost, "/v1/routes/"+route+"/pause", "", nil))
}

// await waits until the API gives the route that status.
func (s *shaper) await(route string, want nodetest.Status) {
	s.t.Helper()
	check(s.t, child.Await(func() error {
		got, err := s.Status(route)
		if err == nil && got != want {
			err = fmt.Errorf("%s is %+v, not %+v", route, got, want)
		}
		return err
	}))
}
