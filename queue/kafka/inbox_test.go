//go:build brokers

package kafka

import (
	"bytes"
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"testing"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

func produce(t *testing.T, topic string, index int, values ...string) {
	t.Helper()
	records := make([]broker.Record, len(values))
	for i, value := range values {
		records[i].Value = []byte(value)
	}
	must(connect(t, cluster.Brokers).Produce(t.Context(), broker.Partition{Topic: topic, Index: int32(index)}, records...))(t)
}

func run(t *testing.T, command *exec.Cmd) {
	t.Helper()
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", command.Args[0], err, out)
	}
}

func sourceRoute(t *testing.T, partitions int) (queue.Options, *broker.Client) {
	options := newRoute()
	options.SourceTopic = "orders-" + options.Route
	return options, createTopic(t, options.SourceTopic, partitions)
}

func TestCompressedBatches(t *testing.T) {
	t.Parallel()
	route := newNode(t).open(newRoute())
	feed := route.acquire("one").Feed()
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		var lines strings.Builder
		var ids []string
		for i := range 500 {
			ids = append(ids, fmt.Sprint(codec, i))
			fmt.Fprintf(&lines, `{"id":%q,"body":%q}`+"\n", ids[i], strings.Repeat("soft ", 100))
		}
		kcat := exec.Command("kcat", "-P", "-b", cluster.Brokers[0], "-t", route.backend.topic(route.route, jobsKind), "-z", codec)
		kcat.Stdin = strings.NewReader(lines.String())
		run(t, kcat)
		idsAre(t, route.read(feed, len(ids)), ids...)
	}
}

func TestAbortedTransactionsAreNotQueued(t *testing.T) {
	t.Parallel()
	options, _ := sourceRoute(t, 1)
	route := newNode(t).open(options)
	run(t, cluster.Java("testdata/Transactions.java", cluster.Brokers[0], options.SourceTopic,
		"snappy:a", "lz4:lost1", "snappy:b", "lz4:lost2", "snappy:commit", "lz4:abort",
		"lz4:c", "zstd:lost3", "lz4:commit", "zstd:abort", "zstd:d", "zstd:commit", "gzip:lost4", "gzip:abort"))
	produce(t, options.SourceTopic, 0, `{"id":"e"}`)

	// One route read the transactions as they came, and another reads them all in one fetch.
	options.Route += "-b"
	for _, route := range []opened{route, newNode(t).open(options)} {
		fed := route.read(route.acquire("one").Feed(), 5)
		idsAre(t, fed, "a", "b", "c", "d", "e")
		route.deliver(fed...)
		route.depthBecomes(0)
	}
}

func TestDirectJobThatReusesAnID(t *testing.T) {
	t.Parallel()
	route := newNode(t).open(newRoute())
	produce(t, route.backend.topic(route.route, jobsKind), 0, `{"id":"a","body":"one"}`, `{"id":"a","body":"two"}`)
	fed := route.read(route.acquire("one").Feed(), 2)
	if second := fed[1]; !strings.Contains(second.Fault, "other content") || !strings.Contains(string(second.Job.Body), "two") {
		t.Fatalf("the second entry is %+v", second)
	}
	if found := must(route.Lookup(t.Context(), "a"))(t); found.Position != fed[0].Position {
		t.Fatalf("the id names %v, not the first job at %v", found.Position, fed[0].Position)
	}
}

func TestSourceTopicIsDrainedOnceAndLeftAlone(t *testing.T) {
	t.Parallel()
	const partitions, each = 12, 50
	options, client := sourceRoute(t, partitions)
	options.DedupeWindow = 0
	before := must(client.Settings(t.Context(), options.SourceTopic))(t)
	for index := range partitions {
		var values []string
		for round := range each {
			values = append(values, fmt.Sprintf(`{"key":"%d","cost":%d}`, index, round))
		}
		produce(t, options.SourceTopic, index, values...)
	}
	// Until there is an owner, both nodes copy.
	first, second := newNode(t), newNode(t)
	route, standby := first.open(options), second.open(options)
	lease := route.acquire("one")
	fed := route.read(lease.Feed(), partitions*each)
	next := map[string]float64{}
	for _, e := range fed {
		if e.Job.Cost != next[e.Job.Key] || !e.Direct {
			t.Fatalf("record %v of partition %s should come next, and the entry is %+v", next[e.Job.Key], e.Job.Key, e)
		}
		next[e.Job.Key]++
	}
	route.deliver(fed[1:]...)
	check(t, lease.Release(t.Context()))
	first.Close()

	feed := standby.acquire("two").Feed()
	produce(t, options.SourceTopic, 7, `{"id":"new"}`)
	idsAre(t, standby.read(feed, 2), fed[0].Job.ID, "new")
	standby.depthBecomes(2)

	// The jobs topic is trimmed in the same round as a source topic would be.
	jobs := broker.Partition{Topic: standby.backend.topic(options.Route, jobsKind)}
	produce(t, jobs.Topic, 0, `{}`)
	eventually(t, "the jobs topic is trimmed", func() bool { return must(client.Start(t.Context(), jobs))(t) == 1 })
	if n := len(contents(t, client, broker.Partition{Topic: options.SourceTopic})); n != each {
		t.Errorf("a partition has %d records, not %d", n, each)
	}
	if after := must(client.Settings(t.Context(), options.SourceTopic))(t); !maps.Equal(before, after) {
		t.Errorf("the settings went from %v to %v", before, after)
	}
}

func TestRawSource(t *testing.T) {
	t.Parallel()
	options, client := sourceRoute(t, 1)
	options.SourceRaw = true
	must(client.Produce(t.Context(), broker.Partition{Topic: options.SourceTopic},
		broker.Record{Key: []byte("tenant"), Value: []byte(`{"id": 7}`)},
		broker.Record{Value: []byte{0, 0xff}},
		broker.Record{Key: []byte{0, 0, 0, 7}},
		broker.Record{Key: bytes.Repeat([]byte("long"), 100)},
		broker.Record{Key: bytes.Repeat([]byte("long"), 101)},
	))(t)
	route := newNode(t).open(options)
	fed := route.read(route.acquire("one").Feed(), 5)
	if j := fed[0].Job; j.Key != "tenant" || string(j.Body) != `{"id": 7}` || j.BodyKind != queue.BodyJSON {
		t.Errorf("the JSON record gave %+v", j)
	}
	if e := fed[1]; e.Fault != "" || string(e.Job.Body) != "\x00\xff" || e.Job.BodyKind != queue.BodyBytes {
		t.Errorf("the binary record gave %+v", e)
	}
	if e := fed[2]; e.Fault != "" || e.Job.Key != "00000007" {
		t.Errorf("the record with a binary key gave %+v", e)
	}
	if a, b := fed[3], fed[4]; a.Fault != "" || b.Fault != "" || a.Job.Key == b.Job.Key {
		t.Errorf("the records with long keys gave %+v and %+v", a, b)
	}
}

func TestTopicMadeAnewIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"jobs", "source"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			options, _ := sourceRoute(t, 1)
			topic, first := options.SourceTopic, newNode(t)
			route := first.open(options)
			if kind == "jobs" {
				topic = route.backend.topic(options.Route, jobsKind)
			}
			produce(t, topic, 0, `{"id":"a"}`)
			route.depthBecomes(1)
			first.Close()

			deleteTopics(t, topic)
			client := connect(t, cluster.Brokers)
			eventually(t, "the topic is gone", func() bool { return len(must(client.Describe(t.Context(), []string{topic}))(t).Topics) == 0 })
			createTopic(t, topic, 1)
			produce(t, topic, 0, `{"id":"b"}`, `{"id":"c"}`)
			route = newNode(t).open(options)
			idsAre(t, route.read(route.acquire("one").Feed(), 2), "a", "b")
			route.depthBecomes(3)
		})
	}
}

func TestLongSourceIsCopiedAWindowAtATime(t *testing.T) {
	t.Parallel()
	const batch, total = 10_000, 3 * windowJobs
	options, client := sourceRoute(t, 1)
	for range total / batch {
		produce(t, options.SourceTopic, 0, strings.Split(strings.Repeat(`{"path":"/a/path/of/some/length"}|`, batch), "|")[:batch]...)
	}
	n := newNode(t)
	route := n.open(options)
	feed := route.acquire("one").Feed()
	fed := route.read(feed, windowJobs)
	route.depthBecomes(total)

	// Retention now takes all that has not been copied, but for the last batch.
	source := broker.Partition{Topic: options.SourceTopic}
	var held int
	route.view(func(s *journal.State) { held, _ = s.Held() })
	if held >= 2*windowJobs {
		t.Fatalf("%d jobs were copied", held)
	}
	check(t, client.Trim(t.Context(), source, total-batch))
	eventually(t, "the loss is reported", func() bool { return n.logged(fmt.Sprint("lost=", total-batch-held)) })
	route.depthBecomes(held + batch)
	route.deliver(fed...)
	route.deliver(route.read(feed, held+batch-windowJobs)...)
	route.depthBecomes(0)
}

func TestMissingSourceTopic(t *testing.T) {
	t.Parallel()
	options := newRoute()
	options.SourceTopic = "misspelt"
	_, err := newNode(t).Open(t.Context(), options)
	mentions(t, err, "source_topic misspelt does not exist", cluster.Brokers[0])
}

// The largest job, and a record that is larger still, must both fit the dead-letter topic, or they could never be settled.
func TestLargestRecordsBecomeLetters(t *testing.T) {
	t.Parallel()
	route := newNode(t).open(newRoute())
	route.admit(queue.Job{Body: bytes.Repeat([]byte{0xff}, MaxJobBytes)})
	produce(t, route.backend.topic(route.route, jobsKind), 0, strings.Repeat("\xff", 8_000_000))
	fed := route.read(route.acquire("one").Feed(), 2)
	if !strings.Contains(fed[1].Fault, "8000000 bytes") {
		t.Errorf("the fault is %q", fed[1].Fault)
	}
	for _, e := range fed {
		letter := &queue.Letter{Class: queue.Failed, Job: e.Job, Reply: &queue.Reply{Body: bytes.Repeat([]byte{0xff}, 64<<10)}}
		check(t, route.Settle(t.Context(), []queue.Settlement{{Position: e.Position, State: queue.DeadLettered, Letter: letter}}))
	}
	route.depthBecomes(0)
	if page := must(route.Letters(t.Context(), queue.Position{}, 1))(t); !bytes.Equal(page.Letters[0].Job.Body, fed[0].Job.Body) {
		t.Error("the letter does not have the whole body")
	}
}
