//go:build brokers && unix

package redis

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/redistest"
	"github.com/egressshaper/egress-shaper/queue"
)

const jobsKey = "shaper:{crm}:jobs"

// wakesForXADD has redis-cli add jobs to a feed that is waiting. Nothing else would wake it.
func wakesForXADD(t *testing.T, n *node, server *redistest.Server, between func()) {
	feed := n.own("one").Feed()
	for _, id := range []string{"a", "b", "c"} {
		added := make(chan error, 1)
		time.AfterFunc(200*time.Millisecond, func() {
			_, err := server.CLI("xadd", jobsKey, "*", "job", `{"id":"`+id+`"}`)
			added <- err
		})
		if entry := n.drain(feed, 1)[0]; entry.Job.ID != id || !entry.Direct {
			t.Errorf("read %+v, want the direct job %s", entry, id)
		}
		must(t, <-added)
		between()
	}
}

func TestXADDWakesTheFeedThroughLostConnections(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n := newNode(t, configOf(server))
	wakesForXADD(t, n, server, func() {
		cli(t, server, "client", "kill", "type", "pubsub")
		cli(t, server, "client", "kill", "type", "normal")
		cli(t, server, "script", "flush")
	})
	if n.log() != "" {
		t.Errorf("the log has: %s", n.log())
	}
}

func TestXADDIsFoundWhereTrackingIsForbidden(t *testing.T) {
	t.Parallel()
	server, config := withDocumentedUser(t, "-client|tracking")
	n := newNode(t, config)
	wakesForXADD(t, n, server, func() {})
	if strings.Count(n.log(), "\n") != 1 || !strings.Contains(n.log(), "tracking") {
		t.Errorf("want one warning that names the command, have:\n%s", n.log())
	}
}

func TestMisshapenEntriesAreFaults(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n := newNode(t, configOf(server))
	n.add(queue.Submission{Job: queue.Job{ID: "taken"}})
	cases := []struct {
		fields      []string
		fault, body string
	}{
		{[]string{"path", "/a", "body", "b"}, `named "job"`, "path\n/a\nbody\nb"},
		{[]string{"job", "{}", "job", "[]"}, `named "job"`, "job\n{}\njob\n[]"},
		{[]string{"packed", "short"}, `named "job"`, "short"},
		{[]string{"job", `{"id":"taken","body":"other"}`}, "other content", `{"id":"taken","body":"other"}`},
		{[]string{"source", "billing", "job", `{"body":"fine"}`}, "", "fine"},
	}
	for _, c := range cases {
		cli(t, server, append([]string{"xadd", jobsKey, "*"}, c.fields...)...)
	}
	for i, entry := range n.drain(n.own("one").Feed(), 1+len(cases))[1:] {
		if c := cases[i]; !strings.Contains(entry.Fault, c.fault) || (entry.Fault == "") != (c.fault == "") || string(entry.Job.Body) != c.body {
			t.Errorf("%q has the fault %q and the body %q", c.fields, entry.Fault, entry.Job.Body)
		}
	}
}

func TestStreamsAsOtherClientsSeeAndEditThem(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n := newNode(t, configOf(server))
	var err error
	n.Store, err = n.backend.Open(t.Context(), queue.Options{Route: "crm", RoutingKey: "dlq.overflow"})
	must(t, err)
	const lettersKey = "shaper:{crm}:dlq.overflow"
	letter := queue.Letter{Route: "crm", Reason: queue.Overflow, Class: queue.Deferred, Job: queue.Job{ID: "late"}}
	for range 2 {
		_, err = n.AddLetters(t.Context(), []queue.Letter{letter}, queue.LetterBounds{MaxEntries: 1, MaxBytes: 1 << 20})
		must(t, err)
		var read struct{ Reason string }
		lines := strings.Split(cli(t, server, "xrange", lettersKey, "-", "+"), "\n")
		if len(lines) != 3 || lines[1] != "letter" || json.Unmarshal([]byte(lines[2]), &read) != nil || read.Reason != "overflow" {
			t.Fatalf("the stream holds %q", lines)
		}
		if result := n.add(queue.Submission{Job: queue.Job{ID: "a"}})[0]; result.Verdict != queue.Admitted {
			t.Errorf("a job that was deleted by hand is still known: %+v", result)
		}
		cli(t, server, "del", lettersKey, jobsKey)
	}
	if state := n.state(); len(state.Letters) != 0 || state.LetterBytes != 0 {
		t.Errorf("letters that were deleted by hand still count: %+v", state)
	}

	cli(t, server, "set", "shaper:{other}:jobs", "text")
	for word, options := range map[string]queue.Options{"WRONGTYPE": {Route: "other"}, "routing_key": {Route: "crm", RoutingKey: "jobs"}} {
		if _, err := n.backend.Open(t.Context(), options); err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("opening %+v gave %v", options, err)
		}
	}
}
