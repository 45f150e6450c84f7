//go:build brokers

package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
)

var (
	roomy        = queue.Bounds{Max: 1 << 30}
	roomyLetters = queue.LetterBounds{MaxEntries: 1 << 30, MaxBytes: 1 << 40}
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	check(t, child.Await(func() error {
		if !holds() {
			return errors.New("waited in vain until " + what)
		}
		return nil
	}))
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("the error should mention %q, and is: %v", part, err)
		}
	}
}

func configFor(brokers ...string) Config {
	config := DefaultConfig()
	config.Brokers = brokers
	return config
}

func connect(t *testing.T, brokers []string) *broker.Client {
	client := broker.New(brokers, nil, nil)
	t.Cleanup(client.Close)
	return client
}

func newRoute() queue.Options {
	return queue.Options{Route: "t" + queue.NewID(), DedupeWindow: time.Hour, DedupeMaxIDs: 1000}
}

// createTopic makes a topic as a user would, with the broker's defaults.
func createTopic(t *testing.T, name string, partitions int) *broker.Client {
	client := connect(t, cluster.Brokers)
	check(t, client.Create(t.Context(), []broker.Topic{{Name: name, Partitions: partitions, Replicas: 1}}))
	for index := range partitions {
		check(t, patiently(t.Context(), func() error {
			_, err := client.End(t.Context(), broker.Partition{Topic: name, Index: int32(index)})
			return err
		}))
	}
	return client
}

// contents returns what a consumer would find in a partition.
func contents(t *testing.T, client *broker.Client, p broker.Partition) (records []broker.Record) {
	from := broker.Cursor{Partition: p, Offset: must(client.Start(t.Context(), p))(t)}
	must(client.Scan(t.Context(), from, func(r broker.Record) error { records = append(records, r); return nil }))(t)
	return records
}

// node is one process's connection, with what it has logged.
type node struct {
	queue.Backend
	t   *testing.T
	mu  sync.Mutex
	log bytes.Buffer
}

func startNode(t *testing.T, config Config) *node {
	t.Helper()
	n := &node{t: t}
	n.Backend = must(Open(t.Context(), config, slog.New(slog.NewTextHandler(io.MultiWriter(n, t.Output()), nil))))(t)
	t.Cleanup(func() { n.Close() })
	return n
}

func newNode(t *testing.T) *node { return startNode(t, configFor(cluster.Brokers...)) }

func (n *node) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(line)
}

func (n *node) logged(text string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Contains(n.log.String(), text)
}

// opened is a route on a node. Its methods fail the test on any error.
type opened struct {
	*store
	t *testing.T
}

func (n *node) open(options queue.Options) opened {
	n.t.Helper()
	return opened{must(n.Open(n.t.Context(), options))(n.t).(*store), n.t}
}

func (o opened) admit(jobs ...queue.Job) {
	o.t.Helper()
	batch := make([]queue.Submission, len(jobs))
	for i, job := range jobs {
		batch[i].Job = job
	}
	for _, result := range must(o.Append(o.t.Context(), batch, roomy))(o.t).Results {
		if result.Verdict != queue.Admitted {
			o.t.Fatalf("job %s got verdict %d", result.ID, result.Verdict)
		}
	}
}

func (o opened) depth() int { return must(o.State(o.t.Context(), roomy))(o.t).Depth }

func (o opened) depthBecomes(want int) {
	o.t.Helper()
	eventually(o.t, fmt.Sprint("the depth is ", want), func() bool { return o.depth() == want })
}

func (o opened) acquire(name string) queue.Lease {
	o.t.Helper()
	ctx, cancel := context.WithTimeout(o.t.Context(), child.Patience)
	defer cancel()
	return must(o.Acquire(ctx, queue.Owner{Node: name}))(o.t)
}

func (o opened) read(feed queue.Feed, n int) (entries []queue.Entry) {
	o.t.Helper()
	ctx, cancel := context.WithTimeout(o.t.Context(), child.Patience)
	defer cancel()
	for len(entries) < n {
		entries = append(entries, must(feed.Next(ctx, n-len(entries)))(o.t).Entries...)
	}
	return entries
}

func (o opened) deliver(entries ...queue.Entry) {
	o.t.Helper()
	check(o.t, o.Settle(o.t.Context(), delivered(entries)))
}

func delivered(entries []queue.Entry) []queue.Settlement {
	batch := make([]queue.Settlement, len(entries))
	for i, e := range entries {
		batch[i] = queue.Settlement{Position: e.Position, State: queue.Delivered, Status: 200}
	}
	return batch
}

func idsAre(t *testing.T, entries []queue.Entry, want ...string) {
	t.Helper()
	var got []string
	for _, e := range entries {
		got = append(got, e.Job.ID)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the jobs are %q, and should be %q", got, want)
	}
}
