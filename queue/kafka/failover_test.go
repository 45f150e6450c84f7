//go:build brokers

package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/egressshaper/egress-shaper/internal/kafkatest"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
)

func TestLeaderKilledUnderLoad(t *testing.T) {
	three := kafkatest.Start(t, kafkatest.Options{Brokers: 3})
	config, options := configFor(three.Brokers...), newRoute()
	options.DedupeMaxIDs = 1 << 20
	nodes := []*node{startNode(t, config), startNode(t, config)}
	routes := []opened{nodes[0].open(options), nodes[1].open(options)}
	settings := must(connect(t, three.Brokers).Settings(t.Context(), routes[0].journal.Topic))(t)
	if settings["min.insync.replicas"] != "2" {
		t.Errorf("min.insync.replicas is %s", settings["min.insync.replicas"])
	}

	followersAreNotRead(t, three, routes[0].journal)
	weakTopicIsMended(t, three, nodes[0])

	// Each producer sends a job until it is acknowledged, and then the next.
	const producers = 4
	var acknowledged [producers]atomic.Int32
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for p := range producers {
		running.Go(func() {
			for ctx.Err() == nil {
				job := queue.Job{ID: fmt.Sprint(p, "-", acknowledged[p].Load())}
				if _, err := routes[p%2].Append(t.Context(), []queue.Submission{{Job: job}}, roomy); err == nil {
					acknowledged[p].Add(1)
				} else {
					time.Sleep(restTime)
				}
			}
		})
	}
	advance := func() {
		t.Helper()
		for p := range producers {
			from := acknowledged[p].Load()
			eventually(t, "jobs are accepted", func() bool { return acknowledged[p].Load() > from+50 })
		}
	}
	advance()
	killed := time.Now()
	three.Kill(three.Leader(t, routes[0].journal.Topic))
	advance()
	t.Log("accepting again after", time.Since(killed))
	stop()
	running.Wait()

	fresh := startNode(t, config).open(options)
	depth := fresh.depth()
	seen := map[string]bool{}
	for _, e := range fresh.read(fresh.acquire("new").Feed(), depth) {
		if seen[e.Job.ID] {
			t.Errorf("job %s is queued twice", e.Job.ID)
		}
		seen[e.Job.ID] = true
	}
	for p := range producers {
		for i := range acknowledged[p].Load() {
			if id := fmt.Sprint(p, "-", i); !seen[id] {
				t.Errorf("job %s was acknowledged and is gone", id)
			}
		}
	}
	for i, route := range routes {
		if route.depth() != depth || nodes[i].logged("lost records") {
			t.Errorf("node %d has a depth of %d, not %d, or reported a loss", i, route.depth(), depth)
		}
	}
}

// A follower that lags says that an offset is past the end, which would have a source topic read again from its start.
func followersAreNotRead(t *testing.T, three *kafkatest.Cluster, p broker.Partition) {
	follower := three.Brokers[(three.Leader(t, p.Topic)+1)%3]
	runs := must(connect(t, three.Brokers).PollMany(t.Context(), follower, []broker.Cursor{{Partition: p, Offset: 1 << 20}}, 1, 0))(t)
	if !errors.Is(runs[0].Err, kafka.NotLeaderForPartition) {
		t.Errorf("a follower answered: %v", runs[0].Err)
	}
}

func weakTopicIsMended(t *testing.T, three *kafkatest.Cluster, n *node) {
	client, options := connect(t, three.Brokers), newRoute()
	weak := broker.Topic{
		Name: "shaper." + options.Route + ".journal", Partitions: 2, Replicas: 3,
		Settings: map[string]string{"min.insync.replicas": "1", "unclean.leader.election.enable": "true"},
	}
	check(t, client.Create(t.Context(), []broker.Topic{weak}))
	check(t, n.open(options).Close())
	eventually(t, "an operator's topic is made safe", func() bool {
		settings := must(client.Settings(t.Context(), weak.Name))(t)
		return settings["min.insync.replicas"] == "2" && settings["unclean.leader.election.enable"] == "false"
	})
}
