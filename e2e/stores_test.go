//go:build brokers && unix

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/kafkatest"
	"github.com/egressshaper/egress-shaper/internal/redistest"
)

var (
	everyStore = []string{"embedded", "redis", "kafka"}
	brokers    = []string{"redis", "kafka"}
)

// store is where a deployment keeps its jobs. The zero value is the default, with no config.
type store struct {
	name, prefix string
	// addr is Redis's URL or Kafka's first broker.
	addr   string
	config string
}

var prefixes atomic.Int64

func redisStore(url string) store {
	prefix := fmt.Sprint("test", prefixes.Add(1))
	return store{"redis", prefix, url, fmt.Sprintf("queue_backend: redis\nredis: {url: %q, prefix: %s}", url, prefix)}
}

func kafkaStore(addrs ...string) store {
	prefix := fmt.Sprint("test", prefixes.Add(1))
	return store{"kafka", prefix, addrs[0], fmt.Sprintf("queue_backend: kafka\nkafka: {brokers: %s, prefix: %s}", yamlList(addrs), prefix)}
}

func yamlList(items []string) string { return `["` + strings.Join(items, `", "`) + `"]` }

// The tests that do no harm to a broker share one, which starts when it is first needed.
var shared struct {
	sync.Mutex
	redis *redistest.Server
	kafka *kafkatest.Cluster
}

func sharedStore(t *testing.T, name string) store {
	t.Helper()
	if name == "embedded" {
		return store{name: name}
	}
	shared.Lock()
	defer shared.Unlock()
	var err error
	if name == "redis" {
		if shared.redis == nil {
			shared.redis, err = redistest.Launch(scratch)
			must(t, err)
		}
		return redisStore(shared.redis.URL)
	}
	if shared.kafka == nil {
		shared.kafka, err = kafkatest.Launch(kafkatest.Options{})
		must(t, err)
	}
	return kafkaStore(shared.kafka.Brokers...)
}

func stopSharedBrokers() {
	if shared.redis != nil {
		shared.redis.Kill()
	}
	if shared.kafka != nil {
		shared.kafka.Stop()
	}
}

// onEach runs a test on each of the stores, in parallel with the other tests.
func onEach(t *testing.T, stores []string, settings string, test func(d *deployment)) {
	t.Parallel()
	for _, name := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(deploy(t, sharedStore(t, name), settings))
		})
	}
}

// tool runs a broker's own client with some input, and returns what it printed.
func tool(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &complaints)
	}
	return string(out)
}
