package redistest

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
)

// Sentinel is a primary and its replicas, watched by three sentinels that replace a primary after
// a second of silence.
type Sentinel struct {
	// Master and Addrs are what redis.sentinel takes.
	Master string
	Addrs  []string
	// Servers holds the data servers; the first begins as the primary.
	Servers   []*Server
	Sentinels []*Server
}

// StartReplica starts a replica of primary, and waits until it has caught up.
func StartReplica(t testing.TB, primary *Server, args ...string) *Server {
	t.Helper()
	host, port, _ := net.SplitHostPort(primary.Addr)
	replica := StartProgram(t, primary.program, append([]string{"--replicaof", host, port}, args...)...)
	must(t, primary.awaitAcknowledged(replica))
	return replica
}

// awaitAcknowledged waits until a primary has heard from replica. After a first sync it calls a
// replica online up to a second earlier than that, and sends it no writes in between.
func (s *Server) awaitAcknowledged(replica *Server) error {
	if err := replica.await("master_link_status:up", 1, "info", "replication"); err != nil {
		return err
	}
	// This is a write that any primary takes, whatever its slots, and that leaves nothing behind.
	if _, err := s.CLI("function", "flush"); err != nil {
		return err
	}
	return replica.await("cmdstat_function|flush", 1, "info", "commandstats")
}

// StartSentinel starts the set-up, and waits until it is able to fail over. Args are for the data servers.
func StartSentinel(t testing.TB, replicas int, args ...string) *Sentinel {
	t.Helper()
	primary := Start(t, args...)
	s := &Sentinel{Master: "shaper", Servers: []*Server{primary}}
	for range replicas {
		s.Servers = append(s.Servers, StartReplica(t, primary, args...))
	}
	config := fmt.Sprintf("sentinel monitor %[1]s %[2]s 2\nsentinel down-after-milliseconds %[1]s 1000\nsentinel failover-timeout %[1]s 3000\n",
		s.Master, strings.Replace(primary.Addr, ":", " ", 1))
	for range 3 {
		sentinel, err := launch(Redis, t.TempDir(), config, []string{"--sentinel"})
		must(t, err)
		t.Cleanup(sentinel.Kill)
		s.Sentinels, s.Addrs = append(s.Sentinels, sentinel), append(s.Addrs, sentinel.Addr)
	}
	for _, sentinel := range s.Sentinels {
		must(t, sentinel.await("OK 3 usable", 1, "sentinel", "ckquorum", s.Master))
		must(t, sentinel.await("master-link-status\nok", replicas, "sentinel", "replicas", s.Master))
	}
	return s
}

// Primary returns the server that the first sentinel takes for the primary now.
func (s *Sentinel) Primary(t testing.TB) *Server {
	t.Helper()
	output, err := s.Sentinels[0].CLI("sentinel", "get-master-addr-by-name", s.Master)
	must(t, err)
	return at(t, s.Servers, strings.Replace(output, "\n", ":", 1))
}

func at(t testing.TB, servers []*Server, addr string) *Server {
	t.Helper()
	i := slices.IndexFunc(servers, func(s *Server) bool { return s.Addr == addr })
	if i < 0 {
		t.Fatalf("no server is at %q", addr)
	}
	return servers[i]
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
