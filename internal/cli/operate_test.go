package cli

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

// serve starts a shaper in this process, and points the commands at it.
func serve(t *testing.T, config string) (*nodetest.Node, *transcript) {
	workspace(t, config)
	log := background(t, Shaper(), "serve --config shaper.yaml")
	n := &nodetest.Node{URL: await(t, log.String, "is ready.*("+loopbackURL+")/v1")}
	t.Setenv("SHAPER_SERVER", n.URL)
	return n, log
}

func submit(t *testing.T, n *nodetest.Node, route string, jobs ...string) {
	t.Helper()
	if _, err := n.Submit(route, jobs); err != nil {
		t.Fatal(err)
	}
}

func awaitOutput(t *testing.T, line, pattern string) {
	t.Helper()
	await(t, func() string { return expect(t, Shaper(), line, 0) }, pattern)
}

func TestPauseStatusAndResume(t *testing.T) {
	p := startPartner(t)
	n, _ := serve(t, "name: crm\nrate: 100/s\nmax_queue_depth: 10\ntarget: "+p.URL())
	expect(t, Shaper(), "pause", 0, "crm is paused")
	submit(t, n, "crm", `{}`, `{}`, `{}`)
	awaitOutput(t, "status", `crm +100/s +3/10 .* paused`)
	expect(t, Shaper(), "status --route crm", 0, "3 of 10", "comes on at 9")
	var list client.RouteList
	if err := json.Unmarshal([]byte(expect(t, Shaper(), "status --json", 0)), &list); err != nil || !list.Routes[0].Paused || p.Count() != 0 {
		t.Fatalf("%+v (%v), with %d sent", list, err, p.Count())
	}
	expect(t, Shaper(), "resume --json", 0, `"paused": false`)
	awaitOutput(t, "status", `0/10 .* idle`)
	if p.Count() != 3 {
		t.Errorf("%d sent", p.Count())
	}
}

func TestDeadLetters(t *testing.T) {
	p := startPartner(t)
	n, _ := serve(t, "rate: 1000/s\ntarget: "+p.URL())
	expect(t, Shaper(), "dlq list", 0, "No dead letters")
	const hostile = "\x1b[2J\u009b\u202eno\rsuch"
	submit(t, n, "default", `{"id":"once","path":"/a?status=404&times=1"}`, `{"id":"rude","path":"/b?status=422&reply=`+url.QueryEscape(hostile)+`"}`)
	many := make([]string, letterPageSize+8)
	for i := range many {
		many[i] = fmt.Sprintf(`{"id":"j%d","path":"/c?status=400"}`, i)
	}
	submit(t, n, "default", many...)
	awaitOutput(t, "status --route default", `dead letters +510`)

	expect(t, Shaper(), "dlq list --limit 2", 0, "REASON", "rejected", "These are the first 2")
	if lines := strings.Count(expect(t, Shaper(), "dlq list --limit 0 --json --reason REJECTED", 0), "\n"); lines != 510 {
		t.Errorf("%d lines", lines)
	}
	expect(t, Shaper(), "dlq show rude", 0, "status=422&reply", "422 Unprocessable", `\x1b[2J\u009b\u202eno\rsuch`)
	for _, line := range []string{"dlq list --limit 0", "dlq show rude", "dlq show rude --json", "status"} {
		if out := expect(t, Shaper(), line, 0); strings.ContainsAny(out, "\x1b\u009b\u202e\r") {
			t.Errorf("%s printed a control character: %q", line, out)
		}
	}

	expect(t, Shaper(), "dlq replay once absent", exitFailure, "Replaying 1 dead letter", "no such dead letter: absent")
	awaitOutput(t, "status", `0/10000 .* 509 `)
	expect(t, Shaper(), "dlq purge rude", 0, "Purged 1 dead letter")
	expect(t, Shaper(), "dlq purge rude", exitFailure, "no such dead letter")
	expect(t, Shaper(), "dlq purge --reason=", exitUsage, "must be overflow")
	expect(t, Shaper(), "dlq purge", exitUsage, "--yes")
	for _, step := range []struct {
		answer, want string
		code         int
	}{{"\n", "nothing was purged", exitFailure}, {"Y\n", "Purged 508", 0}} {
		root := Shaper()
		root.SetIn(strings.NewReader(step.answer))
		expect(t, root, "dlq purge", step.code, "Delete all 508 dead letters", step.want)
	}
	expect(t, Shaper(), "dlq purge --yes --json", 0, `"purged": 0`)
}

func TestTokensAndTheChoiceOfRoute(t *testing.T) {
	n, log := serve(t, `
rate: 1/s
target: `+startPartner(t).URL()+`
routes: [{name: a}, {name: b}]
auth:
  tokens:
    - {name: all, token: hunter2, role: admin}
    - {name: one, token: hunter3, role: admin, routes: [b]}
`)
	expect(t, Shaper(), "status", exitFailure, "SHAPER_TOKEN")
	t.Setenv("SHAPER_TOKEN", "hunter2")
	expect(t, Shaper(), "pause", exitUsage, "--route: a, b")
	expect(t, Shaper(), "pause --token hunter3", 0, "b is paused")
	expect(t, Shaper(), "pause --route c", exitFailure, `no route "c"`)
	expect(t, Shaper(), "__complete pause --route=", 0, "a\nb\n")
	expect(t, Shaper(), "status --server "+strings.TrimPrefix(n.URL, "http://"), 0, "paused")
	if out := expect(t, Shaper(), "status --help", 0) + log.String(); strings.Contains(out, "hunter") {
		t.Error(out)
	}
}

func TestAChangedFileIsApplied(t *testing.T) {
	target := "target: " + startPartner(t).URL() + "\n"
	n, log := serve(t, target+"rate: 1/h\nroutes: [{name: old}]\n")
	metrics := func() string {
		answer, _ := n.Do("GET", "/metrics", "")
		return string(answer.Body)
	}
	expect(t, Shaper(), "pause", 0)
	submit(t, n, "old", `{}`, `{}`)

	saveConfig(t, target+"rate: 5\nroutes: [{name: old}]\n")
	await(t, log.String, `old one stays in force.*shaper.yaml:3: rate`)
	await(t, metrics, `\nshaper_config_last_reload_successful 0`)
	expect(t, Shaper(), "status", 0, "1/h")

	saveConfig(t, target+"rate: 5/s\nroutes: [{name: new}]\nshutdown_grace: 9s\nauth: {tokens: [{name: a, token: hunter2, role: admin}]}\n")
	await(t, log.String, `need a restart.*keys=shutdown_grace`)
	expect(t, Shaper(), "status", exitFailure, "401")
	awaitOutput(t, "status --token hunter2", `(?s)new +5/s.*old: not in the config, but the store keeps its 2 jobs`)
	n.Token = "hunter2"
	await(t, metrics, `\nshaper_config_last_reload_successful 1`)
}
