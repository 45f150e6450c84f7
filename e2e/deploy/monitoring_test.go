//go:build brokers && linux

package deploy

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/redistest"
)

// startMonitored runs docker-compose.yml but for Grafana and the feeder, and waits for a scrape of each node.
func startMonitored(t *testing.T) (*stack, *prom, *redistest.Server) {
	s := newStack(t, services(t, nil))
	redis := s.startRedis()
	s.startPartnerAndNodes()
	addr := freeAddr(t)
	s.swaps = append(s.swaps, "_interval: 5s", "_interval: 1s")
	process := start(t, slices.Concat([]string{"prometheus"}, s.argv("prometheus"),
		[]string{"--web.listen-address=" + addr, "--storage.tsdb.path=" + t.TempDir()})...)
	p := &prom{"http://" + addr, func() { process.Signal(syscall.SIGHUP) }}
	p.awaitSamples(t, `shaper_route_has_owner{route="crm"} == 1`, 3)
	return s, p, redis
}

func (s *stack) submit(route string, count int, job string) {
	s.Helper()
	_, err := s.shaper.Submit(route, slices.Repeat([]string{job}, count))
	must(s.T, err)
}

func (s *stack) order(route, action string) {
	s.Helper()
	must(s.T, s.shaper.Call(http.MethodPost, "/v1/routes/"+route+"/"+action, "", nil))
}

func TestTheDashboardOnARealPrometheus(t *testing.T) {
	t.Parallel()
	s, p, _ := startMonitored(t)
	all := targets(t)
	s.feed().KillGroup()

	for _, variable := range board(t).Templating.List[1:] {
		parts := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(*variable.Query.String)
		p.awaitSamples(t, fmt.Sprintf("count by (%s) (%s)", parts[2], withVariables(parts[1])), map[string]int{"job": 1, "route": 2}[parts[2]])
	}

	// Three nodes report each of these.
	s.order("crm", "pause")
	await(t, func() error {
		s.submit("crm", 200, "{}") // a reply that was on its way may have freed a place
		status, err := s.shaper.Status("crm")
		must(t, err)
		drawn, err := p.lines(all, "")
		if err != nil {
			return err
		}
		for line, want := range map[string]float64{
			"Depth: crm jobs":                         1000,
			"Queue fullness: crm":                     1,
			"In and out, under the cap: crm cap":      80,
			"Pace: crm backpressure":                  1,
			"Pace: stores backpressure":               0,
			"What holds a route back: crm paused":     1,
			"What holds a route back: crm no owner":   0,
			"Dead letters held: crm refused":          float64(status.DeadLetters) - drawn["Dead letters held: crm failed"],
			"Routes owned: " + s.shaper.Addr:          0,
			"Nodes' health: " + s.shaper.Addr + " up": 1,
		} {
			if got, ok := drawn[line]; !ok || got != want {
				return fmt.Errorf("%s is %v, want %v, in %v", line, got, want, drawn)
			}
		}
		return nil
	})

	// After a takeover, two nodes have sent for one route, and the line is of both.
	const byNode = `sum by (instance) (rate(shaper_requests_sent_total{route="crm"}[10m])) > 0`
	s.order("crm", "resume")
	owner, err := nodetest.Owner("crm", s.drainers...)
	must(t, err)
	p.awaitSamples(t, byNode+` and on (instance) up{instance="`+owner.Addr+`"}`, 1)
	must(t, owner.Stop())
	s.submit("crm", 500, "{}")
	p.awaitSamples(t, byNode, 2)
	at := strconv.FormatInt(time.Now().Unix()+1, 10)
	await(t, func() error {
		parts, err := p.query(byNode, at)
		must(t, err)
		drawn, err := p.lines(all, at)
		if got := drawn["In and out, under the cap: crm sent"]; err == nil && math.Abs(got-parts[0].value-parts[1].value) > 1e-9 {
			err = fmt.Errorf("the line of sends is at %v, and the nodes have %v", got, parts)
		}
		return err
	})
}

const troubledRoutes = `
  - {name: failing, target: "http://partner:9000/failing?status=500", rate: 20/s}
  - {name: expiring, target: "http://partner:9000/expiring?status=422", rate: 5/s, dead_letter_queue: {retention_hours: 0.5}}
  - {name: stale, target: "http://partner:9000/stale", rate: 1/day}
`

// Each alert is brought about in the real processes, and must be on once for its subject.
func TestEveryAlertOnARealPrometheus(t *testing.T) {
	t.Parallel()
	s, p, redis := startMonitored(t)
	unseen := alertNames(t)
	for _, name := range unseen {
		p.awaitAlert(t, name)
	}
	expect := func(name string, subjects ...string) {
		t.Helper()
		p.awaitAlert(t, name, subjects...)
		unseen = slices.DeleteFunc(unseen, func(n string) bool { return n == name })
	}
	edit := func(path, more string) {
		text, err := os.ReadFile(s.local(path))
		must(t, err)
		write(t, s.local(path), string(text)+s.local(more))
	}

	// A job's age is that of its place in the stream.
	for i := range 2 {
		_, err := redis.CLI("XADD", "shaper:{stale}:jobs", fmt.Sprint(time.Now().Add(-time.Hour).UnixMilli(), "-", i), "job", "{}")
		must(t, err)
	}
	s.order("crm", "pause")
	s.submit("crm", 900, "{}")
	edit("/etc/shaper/shaper.yaml", troubledRoutes)
	p.awaitSamples(t, `shaper_route_has_owner{route="expiring"} == 1`, 3)
	s.submit("failing", 40, "{}")
	s.submit("expiring", 1, "{}")
	expect("ShaperQueueFilling", "crm")
	expect("ShaperBreakerOpen", "failing")
	expect("ShaperDeadLettersGrowing", "expiring rejected")
	expect("ShaperDeadLettersExpiring", "expiring")
	expect("ShaperOldestJob", "stale")
	expect("ShaperBackpressure", "crm")

	edit("/etc/shaper/shaper.yaml", "  - {name: unfinished}\n")
	expect("ShaperReloadFailed", s.shaper.Addr, s.drainers[0].Addr, s.drainers[1].Addr)

	for _, drainer := range s.drainers {
		must(t, drainer.Stop())
	}
	expect("ShaperNodeDown", s.drainers[0].Addr, s.drainers[1].Addr)
	expect("ShaperNoOwner", "crm", "stores", "failing", "expiring", "stale")

	redis.Kill()
	expect("ShaperStoreDown", s.shaper.Addr)

	write(t, s.local("/etc/prometheus/prometheus.yml"), "global: {evaluation_interval: 1s}\nrule_files: [alerts.yml]\nscrape_configs: [{job_name: shaper, scrape_interval: 1s}]\n")
	p.reload()
	expect("ShaperAbsent", "")

	if len(unseen) > 0 {
		t.Errorf("never brought about: %v", unseen)
	}
}
