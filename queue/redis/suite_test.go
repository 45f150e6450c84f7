//go:build brokers && unix

package redis

import (
	"testing"

	"github.com/egressshaper/egress-shaper/internal/redistest"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/queuetest"
)

// runSuite runs the shared suite, with redis-cli as the producer that writes straight to Redis.
func runSuite(t *testing.T, config Config, server *redistest.Server) {
	queuetest.Run(t, queuetest.Factory{
		Shared: true,
		Open: func(t *testing.T) queue.Backend {
			b, err := Open(t.Context(), config, nil)
			must(t, err)
			return b
		},
		Produce: func(t *testing.T, route string, value []byte) {
			_, err := server.CLIWith(value, "-c", "-x", "xadd", "shaper:{"+route+"}:jobs", "*", "job")
			must(t, err)
		},
		Revoke: func(t *testing.T, route string) { cli(t, server, "-c", "del", "shaper:{"+route+"}::lease") },
	})
}

func TestSuiteOnRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	runSuite(t, configOf(server), server)
}

func TestSuiteOnValkey(t *testing.T) {
	t.Parallel()
	server := redistest.StartProgram(t, redistest.Valkey)
	runSuite(t, configOf(server), server)
}

func TestSuiteOnCluster(t *testing.T) {
	t.Parallel()
	// The URL of one node is enough to find the rest.
	seed := redistest.StartCluster(t, 0).Servers[0]
	runSuite(t, configOf(seed), seed)
}
