package redistest

import (
	"net"
	"strconv"
	"strings"
	"testing"
)

const (
	shards = 3
	slots  = 16384
)

// Cluster is a Redis Cluster of three shards, which replaces a primary after two seconds of silence.
type Cluster struct {
	// Addrs is what redis.cluster takes.
	Addrs []string
	// Servers holds the three first primaries, and then their replicas.
	Servers []*Server
}

// StartCluster starts a Cluster with some replicas for each shard, and waits until it is whole.
func StartCluster(t testing.TB, replicas int, args ...string) *Cluster {
	t.Helper()
	c := new(Cluster)
	run := func(s *Server, command ...string) string {
		t.Helper()
		output, err := s.CLI(command...)
		must(t, err)
		return output
	}
	// The default port of the bus, 10,000 above the server's, may be taken or out of range.
	args = append([]string{"--cluster-port", SparePort, "--cluster-enabled", "yes", "--cluster-node-timeout", "2000"}, args...)
	for i := range shards * (1 + replicas) {
		s := Start(t, args...)
		run(s, "cluster", "set-config-epoch", strconv.Itoa(i+1))
		if i < shards {
			run(s, "cluster", "addslotsrange", strconv.Itoa(i*slots/shards), strconv.Itoa((i+1)*slots/shards-1))
		}
		host, port, _ := net.SplitHostPort(s.Addr)
		for _, other := range c.Servers {
			run(other, "cluster", "meet", host, port, s.args[2])
		}
		c.Servers, c.Addrs = append(c.Servers, s), append(c.Addrs, s.Addr)
	}
	for i, replica := range c.Servers[shards:] {
		id := run(c.Servers[i%shards], "cluster", "myid")
		must(t, replica.await(id, 1, "cluster", "nodes"))
		run(replica, "cluster", "replicate", id)
	}
	for i, replica := range c.Servers[shards:] {
		must(t, c.Servers[i%shards].awaitAcknowledged(replica))
	}
	for _, s := range c.Servers {
		must(t, s.await("cluster_state:ok", 1, "cluster", "info"))
		must(t, s.await("slave", shards*replicas, "cluster", "nodes"))
	}
	return c
}

// Primary returns the server that holds a key now.
func (c *Cluster) Primary(t testing.TB, key string) *Server {
	t.Helper()
	for _, s := range c.Servers {
		output, err := s.CLI("exists", key)
		if words := strings.Fields(output); len(words) == 3 && words[0] == "MOVED" {
			return at(t, c.Servers, words[2])
		} else if err == nil {
			return s
		}
	}
	t.Fatalf("no server knows where %q is", key)
	return nil
}
