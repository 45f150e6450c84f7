//go:build brokers && unix

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/partner"
)

// produce writes values straight to the broker, with its own client.
func (d *deployment) produce(values []string) {
	d.Helper()
	if d.store.name == "kafka" {
		tool(d.T, strings.Join(values, "\n"), "kcat", "-P", "-z", "gzip", "-b", d.store.addr, "-t", d.store.prefix+"."+route+".jobs")
		return
	}
	var commands strings.Builder
	for _, value := range values {
		fmt.Fprintf(&commands, "XADD %s:{%s}:jobs * job '%s'\n", d.store.prefix, route, value)
	}
	tool(d.T, commands.String(), "redis-cli", "-u", d.store.addr)
}

// lettersAtTheBroker counts, by reason, the dead letters that the broker's own client can read.
func (d *deployment) lettersAtTheBroker() map[string]int {
	d.Helper()
	var out string
	if d.store.name == "kafka" {
		out = tool(d.T, "", "kcat", "-C", "-e", "-q", "-b", d.store.addr, "-t", d.store.prefix+"."+route+".dlq")
	} else {
		out = tool(d.T, "", "redis-cli", "-u", d.store.addr, "XRANGE", d.store.prefix+":{"+route+"}:dlq", "-", "+")
	}
	reasons := map[string]int{}
	for line := range strings.Lines(out) {
		var letter struct{ Reason string }
		if json.Unmarshal([]byte(line), &letter) == nil && letter.Reason != "" {
			reasons[letter.Reason]++
		}
	}
	return reasons
}

func TestProducersThatWriteStraightToTheBroker(t *testing.T) {
	onEach(t, brokers, "rate: 10/s\nmax_queue_depth: 15", func(d *deployment) {
		n := d.serve()
		d.owner(n)
		d.order(n, "pause", "")
		d.produce([]string{"not a job", `{"path":"/../out"}`})
		d.awaitLetters(n, "invalid", 2)
		batch := jobs(20, "/job/%d")
		d.produce(lines(batch))
		d.awaitLetters(n, "overflow", 5)
		d.await(func() error {
			if got := d.lettersAtTheBroker(); got["invalid"] != 2 || got["overflow"] != 5 {
				return fmt.Errorf("the broker's client reads these letters: %v", got)
			}
			return nil
		})
		for _, j := range batch[:15] {
			d.expect(j.Path, "")
		}
		d.order(n, "resume", "")
		d.awaitDelivered()
		d.awaitStatus(n, nodetest.Status{DeadLetters: 7})
		d.quietFor(0, 15)
		d.capHeld("", 10, time.Second)
	})
}

func TestAUsersOwnTopicDrainsUnderOneCap(t *testing.T) {
	t.Parallel()
	s := sharedStore(t, "kafka")
	topic := "orders-" + s.prefix
	created, err := shared.kafka.Client(t).CreateTopics(t.Context(), &kafka.CreateTopicsRequest{
		Topics: []kafka.TopicConfig{{Topic: topic, NumPartitions: 3, ReplicationFactor: 1}},
	})
	must(t, err)
	must(t, created.Errors[topic])
	const count = 90
	var records strings.Builder
	for i := range count {
		fmt.Fprintf(&records, "customer-%d:order %d\n", i%12, i)
	}
	tool(t, records.String(), "kcat", "-P", "-K:", "-b", s.addr, "-t", topic)

	// The backlog is the user's, so it does not overflow the depth.
	d := deploy(t, s, "rate: 30/s\nmax_queue_depth: 10\nsource_format: raw\nsource_topic: "+topic)
	nodes := []*nodetest.Node{d.serve(), d.serve()}
	d.awaitArrivals(40)
	owner := d.owner(nodes...)
	must(t, owner.Stop())
	d.awaitArrivals(count)
	d.awaitStatus(without(nodes, owner)[0], nodetest.Status{})
	d.quietFor(0, count)
	for i := range count {
		body := fmt.Sprint("order ", i)
		if got := d.partner.Arrivals("").Where(func(a partner.Arrival) bool { return string(a.Body) == body }); len(got) != 1 {
			t.Errorf("%q arrived %d times", body, len(got))
		}
	}
	d.capHeld("", 30, time.Second)
	if kept := strings.Count(tool(t, "", "kcat", "-C", "-e", "-q", "-b", s.addr, "-t", topic), "\n"); kept != count {
		t.Errorf("the topic has %d of its %d records", kept, count)
	}
}
