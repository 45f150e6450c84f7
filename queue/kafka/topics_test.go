//go:build brokers

package kafka

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
)

func TestJobsTopicThatAProducerMade(t *testing.T) {
	t.Parallel()
	options := newRoute()
	jobs := "shaper." + options.Route + ".jobs"
	client := createTopic(t, jobs, 3)
	for index := range 3 {
		produce(t, jobs, index, `{}`)
	}
	newNode(t).open(options).depthBecomes(3)
	for _, topic := range []string{jobs, "shaper." + options.Route + ".journal"} {
		eventually(t, topic+" keeps its records", func() bool {
			settings := must(client.Settings(t.Context(), topic))(t)
			return settings["retention.ms"] == "-1" && settings["retention.bytes"] == "-1"
		})
	}
}

func TestUsersOwnLetterTopicIsNotAltered(t *testing.T) {
	t.Parallel()
	options := newRoute()
	options.RoutingKey = "letters-" + options.Route
	client := createTopic(t, options.RoutingKey, 1)
	_, err := newNode(t).Open(t.Context(), options)
	mentions(t, err, options.RoutingKey, "cleanup.policy=compact", "max.message.bytes=8388608")
	if policy := must(client.Settings(t.Context(), options.RoutingKey))(t)["cleanup.policy"]; policy != "delete" {
		t.Errorf("its cleanup.policy became %s", policy)
	}
}

func refusedLetter(route, id string) queue.Letter {
	return queue.Letter{Route: route, Reason: queue.Overflow, Class: queue.Refused, Job: queue.Job{ID: id}}
}

func TestRoutesShareALetterTopic(t *testing.T) {
	t.Parallel()
	n, first, second := newNode(t), newRoute(), newRoute()
	topic := broker.Partition{Topic: "letters-" + first.Route}
	first.RoutingKey, second.RoutingKey = topic.Topic, topic.Topic
	kept, purged := n.open(first), n.open(second)
	client := connect(t, cluster.Brokers)
	check(t, client.Alter(t.Context(), topic.Topic, map[string]string{"segment.ms": "100", "min.cleanable.dirty.ratio": "0"}))
	add := func(route opened, id string) {
		l := refusedLetter(route.route, id)
		must(route.AddLetters(t.Context(), []queue.Letter{l, l}, roomyLetters))(t)
	}
	add(purged, "before")
	add(kept, "kept")
	add(purged, "after")
	readable := func() (ids []string) {
		for _, record := range contents(t, client, topic) {
			var letter struct{ ID, Reason string }
			if record.Value != nil {
				check(t, json.Unmarshal(record.Value, &letter))
				ids = append(ids, letter.ID+" "+letter.Reason)
			}
		}
		return ids
	}
	if ids := readable(); len(ids) != 3 {
		t.Fatalf("a consumer finds %q", ids)
	}

	page := must(purged.Letters(t.Context(), queue.Position{}, 10))(t).Letters
	must(purged.RemoveLetters(t.Context(), []queue.Position{page[0].Position, page[1].Position}))(t)
	eventually(t, "compaction has deleted the purged letters", func() bool {
		must(client.Produce(t.Context(), topic, broker.Record{Key: []byte("only a write starts a new segment")}))(t)
		return len(readable()) == 1
	})
	if page := must(kept.Letters(t.Context(), queue.Position{}, 10))(t).Letters; len(page) != 1 || page[0].Job.ID != "kept" || page[0].Unreadable {
		t.Fatalf("the other route's letters are %+v", page)
	}
}

func deleteTopics(t *testing.T, topics ...string) {
	for _, err := range must(cluster.Client(t).DeleteTopics(t.Context(), &kafka.DeleteTopicsRequest{Topics: topics}))(t).Errors {
		check(t, err)
	}
}

func TestLetterWhoseTopicWasDeletedCanBePurged(t *testing.T) {
	t.Parallel()
	n, options := newNode(t), newRoute()
	options.RoutingKey = "letters-" + options.Route
	must(n.open(options).AddLetters(t.Context(), []queue.Letter{refusedLetter(options.Route, "a")}, roomyLetters))(t)
	deleted := options.RoutingKey
	options.RoutingKey = ""
	route := n.open(options)
	deleteTopics(t, deleted)
	var letter queue.Letter
	eventually(t, "a stand-in is listed", func() bool {
		letter = must(route.Letters(t.Context(), queue.Position{}, 1))(t).Letters[0]
		return letter.Unreadable && letter.Job.ID == "a"
	})
	if removed := must(route.RemoveLetters(t.Context(), []queue.Position{letter.Position}))(t); removed != 1 {
		t.Errorf("%d letters were removed", removed)
	}
}

func TestDeletedJournalIsReportedAndMadeAnew(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	route := n.open(newRoute())
	route.admit(queue.Job{ID: "old"})
	lease := route.acquire("one")
	old := route.read(lease.Feed(), 1)
	deleteTopics(t, route.journal.Topic)
	eventually(t, "the loss is reported", func() bool { return n.logged("the journal has lost records") })
	eventually(t, "jobs are accepted again", func() bool {
		_, err := route.Append(t.Context(), []queue.Submission{{Job: queue.Job{ID: "new"}}}, roomy)
		return err == nil
	})
	next := route.acquire("two")
	if lease.Held() {
		t.Error("the lease in the deleted journal is still held")
	}
	route.deliver(old...)
	idsAre(t, route.read(next.Feed(), 1), "new")
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	options, first := newRoute(), newNode(t)
	journal := first.open(options).journal
	first.Close()
	produce(t, journal.Topic, 0, "\x00SJ\x02 a later release's frame")
	client := connect(t, cluster.Brokers)
	before := must(client.End(t.Context(), journal))(t)
	if _, err := newNode(t).Open(t.Context(), options); !errors.Is(err, queue.ErrNewerFormat) {
		t.Errorf("Open gave %v", err)
	}
	if after := must(client.End(t.Context(), journal))(t); after != before {
		t.Errorf("%d records were written", after-before)
	}
}
