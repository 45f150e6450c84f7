//go:build brokers && unix

package redis

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/egressshaper/egress-shaper/internal/redistest"
	"github.com/egressshaper/egress-shaper/queue"
)

func TestMain(m *testing.M) {
	// Most of these tests sleep through a lease's term, so many fit on a core. The command line still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// deadline is for conditions that should come true within seconds.
const deadline = 60 * time.Second

var roomy = queue.Bounds{Max: 1 << 30}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func cli(t testing.TB, server *redistest.Server, args ...string) string {
	t.Helper()
	output, err := server.CLI(args...)
	must(t, err)
	return output
}

func infoOf(t testing.TB, server *redistest.Server) info { return parseInfo(cli(t, server, "info")) }

func configOf(server *redistest.Server) Config {
	config := DefaultConfig()
	config.URL = server.URL
	return config
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for end := time.Now().Add(deadline); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("after %v, still waiting until %s", deadline, what)
		}
	}
}

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	t.Cleanup(cancel)
	return ctx
}

// node is a process's view of Redis, with the route "crm" open.
type node struct {
	queue.Store
	t       testing.TB
	backend queue.Backend
	logFile string
}

func newNode(t testing.TB, config Config) *node {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	t.Cleanup(func() { log.Close() })
	b, err := Open(t.Context(), config, slog.New(slog.NewTextHandler(log, nil)))
	must(t, err)
	t.Cleanup(func() { b.Close() })
	n := &node{t: t, backend: b, logFile: log.Name()}
	n.Store = n.open("crm")
	return n
}

func (n *node) open(route string) queue.Store {
	n.t.Helper()
	s, err := n.backend.Open(n.t.Context(), queue.Options{Route: route, DedupeWindow: time.Hour, DedupeMaxIDs: 1_000_000})
	must(n.t, err)
	return s
}

func (n *node) log() string {
	text, err := os.ReadFile(n.logFile)
	must(n.t, err)
	return string(text)
}

// own waits for the lease, through any time that the store is away.
func (n *node) own(name string) (lease queue.Lease) {
	n.t.Helper()
	ctx := bounded(n.t)
	eventually(n.t, "the lease is granted", func() bool {
		var err error
		lease, err = n.Acquire(ctx, queue.Owner{Node: name})
		return err == nil
	})
	return lease
}

func (n *node) add(batch ...queue.Submission) []queue.Result {
	n.t.Helper()
	appended, err := n.Append(n.t.Context(), batch, roomy)
	must(n.t, err)
	return appended.Results
}

func (n *node) state() queue.State {
	n.t.Helper()
	state, err := n.State(n.t.Context(), roomy)
	must(n.t, err)
	return state
}

// drain reads count jobs and settles them as delivered.
func (n *node) drain(feed queue.Feed, count int) (entries []queue.Entry) {
	n.t.Helper()
	ctx := bounded(n.t)
	for len(entries) < count {
		batch, err := feed.Next(ctx, count-len(entries))
		must(n.t, err)
		settlements := make([]queue.Settlement, len(batch.Entries))
		for i, e := range batch.Entries {
			settlements[i] = queue.Settlement{Position: e.Position, ID: e.Job.ID, Fingerprint: e.Job.Fingerprint(), State: queue.Delivered, Status: 200}
		}
		must(n.t, n.Settle(ctx, settlements))
		entries = append(entries, batch.Entries...)
	}
	return entries
}

// jobs makes submissions with no ids, and bodies of a size.
func jobs(count, size int) []queue.Submission {
	batch := make([]queue.Submission, count)
	for i := range batch {
		batch[i].Job = queue.Job{Path: "/items/" + strconv.Itoa(i), Body: fmt.Appendf(nil, "%0*d", size, i), BodyKind: queue.BodyText}
	}
	return batch
}

func awaitDone(t testing.TB, lease queue.Lease) {
	t.Helper()
	select {
	case <-lease.Done():
	case <-time.After(deadline):
		t.Fatal("the lease has not ended")
	}
}

// refusal returns the message of an Open that must fail, having checked it for some words.
func refusal(t testing.TB, config Config, words ...string) string {
	t.Helper()
	b, err := Open(bounded(t), config, nil)
	if err == nil {
		t.Fatal(errors.Join(errors.New("Open succeeded"), b.Close()))
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error lacks %q: %v", word, err)
		}
	}
	t.Log(err)
	return err.Error()
}
