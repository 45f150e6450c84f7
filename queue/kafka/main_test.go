//go:build brokers

package kafka

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/kafkatest"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/queuetest"
)

// cluster is the one broker that the tests share.
var cluster *kafkatest.Cluster

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run at once than there are cores.
	_ = flag.Set("test.parallel", "6")
	var err error
	if cluster, err = kafkatest.Launch(kafkatest.Options{Secure: true}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer cluster.Stop()
	m.Run()
}

func TestContract(t *testing.T) {
	producer := connect(t, cluster.Brokers)
	queuetest.Run(t, queuetest.Factory{
		Shared: true,
		Open: func(t *testing.T) queue.Backend {
			return must(Open(t.Context(), configFor(cluster.Brokers...), slog.New(slog.NewTextHandler(t.Output(), nil))))(t)
		},
		Produce: func(t *testing.T, route string, value []byte) {
			must(producer.Produce(t.Context(), broker.Partition{Topic: "shaper." + route + ".jobs"}, broker.Record{Value: value}))(t)
		},
	})
}
