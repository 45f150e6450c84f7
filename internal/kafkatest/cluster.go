// Package kafkatest runs real Apache Kafka brokers for tests, from the jars that scripts/kafka.sh fetches.
package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/egressshaper/egress-shaper/internal/child"
)

// The accounts of a secure cluster. User may do anything, and Guest may only log in.
const (
	User     = "shaper"
	Guest    = "guest"
	Password = "correct-horse-battery"
)

// Options says what cluster to run. The zero value is one broker that speaks plain text.
type Options struct {
	Brokers int
	// Secure adds the listeners of Cluster.Secure, and checks permissions.
	Secure bool
}

// Cluster is a running cluster in KRaft mode. Every broker is also a controller.
type Cluster struct {
	// Brokers has each broker's plain-text address. A broker's id is its index.
	Brokers []string
	// Secure is set under Options.Secure.
	Secure Secure

	dir, libs string
	nodes     []*node
}

// Secure gives the addresses of the first broker's protected listeners, and the files that clients need.
type Secure struct {
	// SASL takes PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512, over TLS.
	TLS, MutualTLS, SASL      string
	CAFile, CertFile, KeyFile string
}

// Start runs a cluster until the test ends.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c, err := Launch(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	return c
}

// Launch runs a cluster until Stop. It suits a TestMain that shares one among its tests.
func Launch(options Options) (*Cluster, error) {
	c := new(Cluster)
	if err := c.launch(options); err != nil {
		c.Stop()
		return nil, fmt.Errorf("starting Kafka: %w", err)
	}
	return c, nil
}

func (c *Cluster) launch(options Options) (err error) {
	if c.libs, err = libs(); err != nil {
		return err
	}
	if c.dir, err = os.MkdirTemp("", "kafkatest"); err != nil {
		return err
	}
	if err := c.configure(max(1, options.Brokers), options.Secure); err != nil {
		return err
	}
	var group errgroup.Group
	for _, n := range c.nodes {
		group.Go(func() error {
			if err := n.format(options.Secure); err != nil {
				return err
			}
			return n.start(len(c.nodes))
		})
	}
	return group.Wait()
}

// libs returns the directory of jars, fetching them the first time.
func libs() (string, error) {
	_, source, _, _ := runtime.Caller(0)
	script := exec.Command("sh", filepath.Join(filepath.Dir(source), "..", "..", "scripts", "kafka.sh"))
	script.Stderr = os.Stderr
	out, err := script.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/kafka.sh, which needs Java 17 and Maven: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

// Stop kills the brokers and deletes their data.
func (c *Cluster) Stop() {
	for _, n := range c.nodes {
		n.kill()
	}
	os.RemoveAll(c.dir)
}

// Kill ends a broker as kill -9 does.
func (c *Cluster) Kill(broker int) { c.nodes[broker].kill() }

// Restart starts a killed broker on its old data and ports, and waits until it serves.
func (c *Cluster) Restart(t testing.TB, broker int) {
	t.Helper()
	if err := c.nodes[broker].start(1); err != nil {
		t.Fatal(err)
	}
}

// Java returns a command that runs a class or a source file with Kafka's own clients at hand.
func (c *Cluster) Java(args ...string) *exec.Cmd { return c.nodes[0].java(args...) }

// Client returns a client of the living brokers, for a test's own look at the cluster.
// It caches what it first learns of topics, so take a new one for each look.
func (c *Cluster) Client(t testing.TB) *kafka.Client {
	var living []string
	for _, n := range c.nodes {
		if n.process != nil {
			living = append(living, n.address)
		}
	}
	transport := new(kafka.Transport)
	t.Cleanup(transport.CloseIdleConnections)
	return &kafka.Client{Addr: kafka.TCP(living...), Transport: transport, Timeout: child.Patience}
}

// Leader returns the broker that leads the first partition of a topic.
func (c *Cluster) Leader(t testing.TB, topic string) int {
	t.Helper()
	reply, err := c.Client(t).Metadata(context.Background(), &kafka.MetadataRequest{Topics: []string{topic}})
	if err != nil {
		t.Fatal(err)
	}
	for _, partition := range reply.Topics[0].Partitions {
		if partition.ID == 0 {
			return partition.Leader.ID
		}
	}
	t.Fatal(errors.Join(fmt.Errorf("%s has no leader", topic), reply.Topics[0].Error))
	return 0
}
