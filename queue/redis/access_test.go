//go:build brokers && unix

package redis

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/redistest"
	"github.com/egressshaper/egress-shaper/queue"
)

// works takes a job through the store.
func (n *node) works() {
	n.t.Helper()
	feed := n.own("one").Feed()
	id := n.add(jobs(1, 10)...)[0].ID
	if got := n.drain(feed, 1)[0].Job.ID; got != id || n.state().Depth != 0 {
		n.t.Errorf("added %s and drained %s, leaving %+v", id, got, n.state())
	}
}

func TestAVolatileRedisIsRefused(t *testing.T) {
	t.Parallel()
	for _, c := range [][]string{
		{"`appendonly yes`", "--appendonly", "no"},
		{"`maxmemory-policy noeviction`", "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru"},
		{"`maxmemory-policy noeviction`", "--maxmemory", "64mb", "--maxmemory-policy", "volatile-ttl"},
	} {
		server := redistest.Start(t, append(c[1:], "--rename-command", "CONFIG", "")...)
		config := configOf(server)
		refusal(t, config, server.Addr, c[0], "redis.allow_volatile")
		if keys := cli(t, server, "dbsize"); keys != "0" {
			t.Errorf("a refused Redis has %s keys", keys)
		}
		config.AllowVolatile = true
		newNode(t, config).add(jobs(1, 10)...)
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	cli(t, server, "hset", "shaper:format", "version", "2")
	changes := infoOf(t, server)["rdb_changes_since_last_save"]
	if _, err := Open(t.Context(), configOf(server), nil); !errors.Is(err, queue.ErrNewerFormat) {
		t.Errorf("Open gave %v", err)
	}
	if now := infoOf(t, server)["rdb_changes_since_last_save"]; now != changes {
		t.Errorf("the count of changes went from %s to %s", changes, now)
	}
}

func TestWrongAddresses(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	config := configOf(server)
	config.URL = "redis://" + server.Addr + "/99"
	refusal(t, config, server.Addr, "DB index")
	config = DefaultConfig()
	config.Cluster.Addrs = []string{server.Addr}
	refusal(t, config, server.Addr, "cluster support disabled")
	replica := redistest.StartReplica(t, server)
	refusal(t, configOf(replica), replica.Addr, "replica")
	server.Freeze()
	refusal(t, configOf(server), server.Addr, "no answer")
	server.Kill()
	refusal(t, configOf(server), server.Addr, "refused")
	refusal(t, config, server.Addr, "refused")
	config = DefaultConfig()
	config.Sentinel = Sentinel{Master: "main", Addrs: []string{server.Addr}}
	refusal(t, config, server.Addr, "refused")
}

const password = "hunter2/@#"

// addDocumentedUser makes a user as the manual gives it, changed by more rules.
func addDocumentedUser(t *testing.T, user string, servers []*redistest.Server, more ...string) {
	manual, err := os.ReadFile("../../docs/redis.md")
	must(t, err)
	rules := regexp.MustCompile("(?s)ACL SETUSER " + user + " on >PASSWORD (.*?)```").FindSubmatch(manual)[1]
	for _, server := range servers {
		cli(t, server, slices.Concat([]string{"acl", "setuser", user, "on", ">" + password}, strings.Fields(string(rules)), more)...)
	}
}

func withDocumentedUser(t *testing.T, more ...string) (*redistest.Server, Config) {
	server := redistest.Start(t)
	addDocumentedUser(t, "shaper", []*redistest.Server{server}, more...)
	config := configOf(server)
	config.Username, config.Password = "shaper", password
	return server, config
}

func TestSuiteAsTheDocumentedUser(t *testing.T) {
	t.Parallel()
	server, config := withDocumentedUser(t)
	t.Cleanup(func() {
		if denials := cli(t, server, "acl", "log"); denials != "" {
			t.Errorf("the user was denied:\n%s", denials)
		}
	})
	runSuite(t, config, server)
}

func TestBadCredentialsAndMissingPermissions(t *testing.T) {
	t.Parallel()
	for rule, word := range map[string]string{"-xdel": "xdel", "-wait": "wait", "-info": "info", "-evalsha": "evalsha", "resetkeys": "key", "off": "password"} {
		server, config := withDocumentedUser(t, rule)
		if message := refusal(t, config, server.Addr, word); strings.Contains(message, "hunter2") {
			t.Errorf("the password is in %q", message)
		}
	}
	server := redistest.Start(t, "--requirepass", "right")
	config := configOf(server)
	refusal(t, config, server.Addr, "password")
	config.URL = "redis://:hunter2@" + server.Addr
	if message := refusal(t, config, server.Addr, "WRONGPASS"); strings.Contains(message, "hunter2") {
		t.Errorf("the password is in %q", message)
	}
	config.URL = "redis://:right@" + server.Addr
	newNode(t, config).works()

	// A server quotes the arguments of a command that it does not know.
	config = configOf(redistest.Start(t, "--rename-command", "HELLO", "", "--rename-command", "AUTH", ""))
	config.Password = password
	if message := refusal(t, config, "unknown command"); strings.Contains(message, "hunter2") {
		t.Errorf("the password is in %q", message)
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	ours, theirs := redistest.NewCertificates(t), redistest.NewCertificates(t)
	server := redistest.StartTLS(t, ours)
	config := configOf(server)
	config.TLS = TLS{CAFile: theirs.CAFile, CertFile: ours.CertFile, KeyFile: ours.KeyFile}
	refusal(t, config, server.Addr, "unknown authority")
	config.TLS = TLS{CAFile: ours.CAFile}
	refusal(t, config, server.Addr, "certificate")
	config.TLS = TLS{CAFile: ours.CAFile, CertFile: ours.CertFile, KeyFile: ours.KeyFile, ServerName: "other.example"}
	refusal(t, config, server.Addr, "other.example")
	config.TLS.ServerName = ""
	newNode(t, config).works()
	refusal(t, Config{URL: "redis://" + server.Addr, Prefix: "shaper"}, server.Addr, "rediss://")
}

func TestClusterOverTLS(t *testing.T) {
	t.Parallel()
	files := redistest.NewCertificates(t)
	server := redistest.StartTLS(t, files, "--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-port", redistest.SparePort)
	secure := []string{"--tls", "--cacert", files.CAFile, "--cert", files.CertFile, "--key", files.KeyFile, "cluster"}
	cli(t, server, append(secure, "addslotsrange", "0", "16383")...)
	eventually(t, "the Cluster is up", func() bool { return strings.Contains(cli(t, server, append(secure, "info")...), "state:ok") })
	config := configOf(server)
	config.TLS = TLS{CAFile: files.CAFile, CertFile: files.CertFile, KeyFile: files.KeyFile}
	newNode(t, config).works()
}
