//go:build brokers && unix

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/partner"
)

// A config with no list of routes has one, of this name.
const (
	route     = "default"
	routePath = "/v1/routes/" + route
)

// deployment is one test's config, partner and nodes, and its ledger of accepted jobs.
type deployment struct {
	*testing.T
	store   store
	partner *partner.Partner
	dir     string
	env     []string

	mu       sync.Mutex
	accepted map[string]string // the id of each job that must be delivered, by its path
}

// deploy starts a partner and writes a config: the store's keys, the target, and then settings.
func deploy(t *testing.T, s store, settings string) *deployment {
	t.Helper()
	p, err := partner.Start("127.0.0.1:0", partner.Options{Detail: true})
	must(t, err)
	t.Cleanup(p.Close)
	d := &deployment{T: t, store: s, partner: p, dir: t.TempDir(), accepted: map[string]string{}}
	d.configure(settings)
	return d
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (d *deployment) configPath() string { return filepath.Join(d.dir, "shaper.yaml") }

// configure replaces the config file by a rename, as editors do.
func (d *deployment) configure(settings string) {
	d.Helper()
	text := fmt.Sprintf("%s\ntarget: %s\n%s\n", d.store.config, d.partner.URL(), settings)
	must(d.T, os.WriteFile(d.configPath()+".new", []byte(text), 0o600))
	must(d.T, os.Rename(d.configPath()+".new", d.configPath()))
}

func (d *deployment) serve(flags ...string) *nodetest.Node {
	d.Helper()
	return d.start(binaries.Shaper, append([]string{"serve", "--config", d.configPath()}, flags...)...)
}

func (d *deployment) drainer() *nodetest.Node {
	d.Helper()
	return d.start(binaries.Drainer, "--config", d.configPath())
}

func (d *deployment) start(program string, args ...string) *nodetest.Node {
	d.Helper()
	n, err := nodetest.StartNode(d.dir, d.env, program, args...)
	must(d.T, err)
	d.watch(n.Process)
	return n
}

// watch ends a process with the test, and shows its log if the test failed.
func (d *deployment) watch(p *child.Process) {
	d.Cleanup(func() {
		p.Kill()
		log := p.Output()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "\ngoroutine ") {
			d.Errorf("process %d had a race or a panic", p.PID())
		}
		if d.Failed() {
			d.Logf("log of process %d:\n%.20000s", p.PID(), log)
		}
	})
}

// command starts shaper with arguments.
func (d *deployment) command(args ...string) *child.Process {
	d.Helper()
	cmd := exec.Command(binaries.Shaper, args...)
	cmd.Env = append(cmd.Environ(), d.env...)
	p, err := child.Start(d.dir, cmd)
	must(d.T, err)
	d.watch(p)
	return p
}

// run runs shaper with arguments, which must succeed, and returns what it wrote.
func (d *deployment) run(args ...string) string {
	d.Helper()
	p := d.command(args...)
	must(d.T, p.Wait(child.Patience))
	return p.Output()
}

func (d *deployment) owner(nodes ...*nodetest.Node) *nodetest.Node {
	d.Helper()
	owner, err := nodetest.Owner(route, nodes...)
	must(d.T, err)
	return owner
}

func (d *deployment) do(n *nodetest.Node, method, path, body string, headers ...string) nodetest.Answer {
	d.Helper()
	answer, err := n.Do(method, path, body, headers...)
	must(d.T, err)
	return answer
}

// order posts to a path under the route, such as pause.
func (d *deployment) order(n *nodetest.Node, action, body string) {
	d.Helper()
	must(d.T, n.Call(http.MethodPost, routePath+"/"+action, body, nil))
}

// job is what the tests send. No two of a test's jobs have the same path, which is how the
// partner's log is matched with the ledger.
type job struct {
	Path string `json:"path"`
	Key  string `json:"key,omitempty"`
}

// jobs makes count jobs. The pattern has a %d for each one's number.
func jobs(count int, pattern string) []job {
	made := make([]job, count)
	for i := range made {
		made[i].Path = fmt.Sprintf(pattern, i)
	}
	return made
}

func withKey(key string, batch []job) []job {
	for i := range batch {
		batch[i].Key = key
	}
	return batch
}

func lines(batch []job) []string {
	text := make([]string, len(batch))
	for i, j := range batch {
		line, _ := json.Marshal(j)
		text[i] = string(line)
	}
	return text
}

// offer submits a batch from any goroutine, enters the accepted jobs in the ledger, and counts
// the receipts by status.
func (d *deployment) offer(n *nodetest.Node, batch []job) (map[int]int, error) {
	receipts, err := n.Submit(route, lines(batch))
	statuses := map[int]int{}
	for i, receipt := range receipts {
		statuses[receipt.Status]++
		if receipt.Status == http.StatusAccepted {
			d.expect(batch[i].Path, receipt.ID)
		}
	}
	return statuses, err
}

// expect enters a job in the ledger.
func (d *deployment) expect(path, id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.accepted[path] = id
}

// submit requires that the whole batch is accepted.
func (d *deployment) submit(n *nodetest.Node, batch []job) {
	d.Helper()
	d.submitFor(n, batch, map[int]int{http.StatusAccepted: len(batch)})
}

// submitFor requires so many receipts of each status.
func (d *deployment) submitFor(n *nodetest.Node, batch []job, want map[int]int) {
	d.Helper()
	got, err := d.offer(n, batch)
	must(d.T, err)
	if !maps.Equal(got, want) {
		d.Fatalf("receipts by status are %v, want %v", got, want)
	}
}
