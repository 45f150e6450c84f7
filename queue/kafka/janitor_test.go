//go:build brokers

package kafka

import (
	"bytes"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
)

func stored(t *testing.T, client *broker.Client, p broker.Partition) (size int) {
	for _, record := range contents(t, client, p) {
		size += len(record.Value)
	}
	return size
}

// What a starting node reads is at most what the topic keeps, so this bounds start-up too.
func TestOneOldJobDoesNotKeepHistory(t *testing.T) {
	t.Parallel()
	options, first := newRoute(), newNode(t)
	route := first.open(options)
	route.admit(queue.Job{ID: "old", Key: "k", Body: []byte("still here"), Delay: time.Hour})
	lease := route.acquire("one")
	feed := lease.Feed()
	old := route.read(feed, 1)[0]
	check(t, route.Settle(t.Context(), []queue.Settlement{{Position: old.Position, State: queue.Queued, Progress: queue.Progress{Attempts: 3}}}))
	check(t, lease.Save(t.Context(), []queue.Note{{Name: "quota", Value: []byte("7")}}))

	passing := make([]queue.Job, 1000)
	for i := range passing {
		passing[i].Body = bytes.Repeat([]byte{'x'}, 1000)
	}
	for range 40 {
		route.admit(passing...)
		route.deliver(route.read(feed, len(passing))...)
	}
	client := connect(t, cluster.Brokers)
	eventually(t, "the journal is trimmed past the old job", func() bool {
		return must(client.Start(t.Context(), route.journal))(t) > int64(old.Position.Minor>>24)
	})
	check(t, lease.Release(t.Context()))
	first.Close()
	if size := stored(t, client, route.journal) + stored(t, client, route.snapshots); size > 25<<20 {
		t.Errorf("of 40 MB of finished jobs, %d bytes are kept", size)
	}

	route = newNode(t).open(options)
	lease = route.acquire("two")
	got := route.read(lease.Feed(), 1)[0]
	if got.Position != old.Position || !got.At.Equal(old.At) || got.Progress.Attempts != 3 ||
		!bytes.Equal(got.Job.AppendJSON(nil), old.Job.AppendJSON(nil)) {
		t.Errorf("the old job was %+v, and is %+v", old, got)
	}
	if notes, _, err := lease.Checkpoint(t.Context()); len(notes) != 1 || string(notes[0].Value) != "7" {
		t.Errorf("the checkpoint is %v, %v", notes, err)
	}
	route.deliver(got)
	route.depthBecomes(0)
}

func TestDeepBacklogSurvivesSnapshots(t *testing.T) {
	t.Parallel()
	options, first := newRoute(), newNode(t)
	route := first.open(options)
	jobs := make([]queue.Job, 40_000) // their snapshot takes several records
	for i := range jobs {
		jobs[i] = queue.Job{Cost: float64(i), Body: bytes.Repeat([]byte{'x'}, 200)}
	}
	route.admit(jobs...)
	route.deliver(route.read(route.acquire("one").Feed(), 1000)...)
	client := connect(t, cluster.Brokers)
	eventually(t, "the finished jobs are trimmed", func() bool { return must(client.Start(t.Context(), route.journal))(t) > 1 })
	first.Close()

	route = newNode(t).open(options)
	for i, e := range route.read(route.acquire("two").Feed(), len(jobs)-1000) {
		if e.Job.Cost != float64(1000+i) || e.Fault != "" {
			t.Fatalf("entry %d is %+v", i, e)
		}
	}
}

func TestJobThatSomebodyDeletedBecomesAFault(t *testing.T) {
	t.Parallel()
	route := newNode(t).open(newRoute())
	route.admit(queue.Job{ID: "deleted"})
	client := connect(t, cluster.Brokers)
	end := must(client.End(t.Context(), route.journal))(t)
	route.admit(queue.Job{ID: "kept"})
	check(t, client.Trim(t.Context(), route.journal, end))
	if fed := route.read(route.acquire("one").Feed(), 2); fed[0].Fault == "" || fed[0].Job.ID == "" || fed[1].Job.ID != "kept" {
		t.Errorf("the entries are %+v", fed)
	}
	_, err := newNode(t).Open(t.Context(), route.options)
	mentions(t, err, route.journal.Topic, "has lost records")
}

func TestFullRouteWritesNothing(t *testing.T) {
	t.Parallel()
	route := newNode(t).open(newRoute())
	route.admit(queue.Job{})
	body := []byte("turned away")
	if got := must(route.Append(t.Context(), []queue.Submission{{Job: queue.Job{Body: body}}}, queue.Bounds{Max: 1}))(t); got.Results[0].Verdict != queue.Full {
		t.Fatalf("the answer is %+v", got)
	}
	for _, record := range contents(t, connect(t, cluster.Brokers), route.journal) {
		if bytes.Contains(record.Value, body) {
			t.Error("the journal has the refused job")
		}
	}
}
