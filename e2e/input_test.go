//go:build brokers && unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/redistest"
)

func TestBadJobsAreRefusedAndTheirNeighboursAreNot(t *testing.T) {
	onEach(t, everyStore, "rate: 100/s\nmax_job_bytes: 1000", func(d *deployment) {
		n := d.serve()
		for i, bad := range []struct {
			job    string
			status int
			names  string
		}{
			{`{"path":"/../out"}`, 400, "path"},
			{`{"path":"/a/%2e%2E/%2e%2e/out"}`, 400, "path"},
			{`{"path":"//` + d.partner.Addr() + `/out"}`, 400, "path"},
			{`{"path":"` + d.partner.URL() + `/out"}`, 400, "path"},
			{`{"headers":{"X-Note":"a\r\nX-Other: b"}}`, 400, "headers"},
			{`{"headers":{"Authorization":"Bearer abc"}}`, 400, "store_credentials"},
			{`{"pth":"/a"}`, 400, "pth"},
			{`{"delay":30}`, 400, "delay"},
			{`{"body":"` + strings.Repeat("x", 1001) + `"}`, 413, "body"},
			{`{"path":`, 400, "JSON"},
		} {
			answer := d.do(n, http.MethodPost, routePath+"/jobs", bad.job)
			if answer.Status != bad.status || !strings.Contains(string(answer.Body), bad.names) || answer.Header.Get("Content-Type") != "application/problem+json" {
				d.Errorf("%.60s got %d %s, want a problem document of %d that names %s", bad.job, answer.Status, answer.Body, bad.status, bad.names)
			}
			good := jobs(2, fmt.Sprintf("/good/%d/%%d", i))
			receipts, err := n.Submit(route, []string{lines(good)[0], bad.job, lines(good)[1]})
			must(d.T, err)
			if receipts[0].Status != 202 || receipts[1].Status != bad.status || receipts[2].Status != 202 {
				d.Errorf("a batch around %.60s got %+v", bad.job, receipts)
			}
			d.expect(good[0].Path, receipts[0].ID)
			d.expect(good[1].Path, receipts[2].ID)
		}
		d.awaitDrained(n)
		d.quietFor(0, len(d.accepted))
	})
}

func TestABadConfigStopsStartUp(t *testing.T) {
	t.Parallel()
	for settings, says := range map[string][]string{
		"rate: 5/s\nmax_queue_dept: 10":    {"max_queue_dept", "max_queue_depth"},
		"rate: 5/s\noverflow_action: drop": {"overflow_action", "drop", "reject_with_429", "dead_letter"},
		"rate: 5/s\ntimeout: 10":           {"timeout", "10", "unit"},
		"rate: 0/s":                        {"rate", "0/s"},
		"":                                 {"rate"},
	} {
		d := deploy(t, store{}, settings)
		d.refusesToServe(says...)
		d.refuses([]string{"check", "--config", d.configPath()}, says...)
	}
}

func TestAnOpenAddressNeedsTokens(t *testing.T) {
	t.Parallel()
	d := deploy(t, store{}, "rate: 5/s\nlisten: 0.0.0.0:8080")
	d.refuses([]string{"check", "--config", d.configPath()}, "listen", "auth")
	d.configure("rate: 5/s\nlisten: 0.0.0.0:8080\nauth: none")
	d.run("check", "--config", d.configPath())
}

func TestAWebPageCannotDriveAShaperThatHasNoTokens(t *testing.T) {
	t.Parallel()
	d := deploy(t, store{}, "rate: 5/s")
	n := d.serve()
	for _, header := range [][]string{{"Origin", "https://page.example"}, {"Host", "page.example"}} {
		for _, path := range []string{routePath + "/jobs", routePath + "/pause", "/async/default/a", "/proxy/default/a"} {
			if answer := d.do(n, http.MethodPost, path, "{}", header...); answer.Status != http.StatusForbidden {
				t.Errorf("%s with %v got %d", path, header, answer.Status)
			}
		}
	}
	d.awaitStatus(n, nodetest.Status{})
	d.quietFor(0, 0)
}

func TestARedisThatCanLoseJobsIsRefused(t *testing.T) {
	t.Parallel()
	for fix, args := range map[string][]string{
		"appendonly": {"--appendonly", "no"},
		"noeviction": {"--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"},
	} {
		d := deploy(t, redisStore(redistest.Start(t, args...).URL), "rate: 5/s")
		d.refusesToServe(fix, "allow_volatile")
		d.env = []string{"SHAPER_REDIS_ALLOW_VOLATILE=true"}
		n := d.serve()
		d.submit(n, jobs(1, "/job/%d"))
		d.awaitDrained(n)
	}
}

func TestAWrongBrokerAddressIsNamed(t *testing.T) {
	t.Parallel()
	addr, err := child.FreeAddr()
	must(t, err)
	for _, s := range []store{redisStore("redis://" + addr), kafkaStore(addr)} {
		deploy(t, s, "rate: 5/s").refusesToServe(addr, "refused")
	}
}
