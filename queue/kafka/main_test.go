//go:build brokers

package kafka

import (
	"context"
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

func configFor(brokers ...string) Config {
	config := DefaultConfig()
	config.Brokers = brokers
	return config
}

func TestContract(t *testing.T) {
	producer := broker.New(cluster.Brokers, nil, nil)
	t.Cleanup(producer.Close)
	queuetest.Run(t, queuetest.Factory{
		Shared: true,
		Open: func(t *testing.T) queue.Backend {
			backend, err := Open(context.Background(), configFor(cluster.Brokers...), slog.New(slog.NewTextHandler(t.Output(), nil)))
			if err != nil {
				t.Fatal(err)
			}
			return backend
		},
		Produce: func(t *testing.T, route string, value []byte) {
			if _, err := producer.Produce(t.Context(), broker.Partition{Topic: "shaper." + route + ".jobs"}, broker.Record{Value: value}); err != nil {
				t.Fatal(err)
			}
		},
	})
}
