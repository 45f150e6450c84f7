//go:build brokers && unix

package redis

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/redistest"
	"github.com/egressshaper/egress-shaper/queue"
)

// load appends from several goroutines, and remembers every id that was acknowledged.
type load struct {
	mu    sync.Mutex
	acked map[string]bool
	stop  func()
}

func startLoad(n *node) *load {
	ctx, cancel := context.WithCancel(n.t.Context())
	var producers sync.WaitGroup
	l := &load{acked: map[string]bool{}, stop: func() { cancel(); producers.Wait() }}
	n.t.Cleanup(l.stop)
	for range 8 {
		producers.Go(func() {
			for sleep(ctx, 2*time.Millisecond) {
				appended, _ := n.Append(ctx, jobs(1, 200), roomy)
				l.mu.Lock()
				for _, result := range appended.Results {
					l.acked[result.ID] = true
				}
				l.mu.Unlock()
			}
		})
	}
	return l
}

func (l *load) awaitMore(t *testing.T, more int) {
	t.Helper()
	count := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.acked)
	}
	goal := count() + more
	eventually(t, "more jobs are accepted", func() bool { return count() >= goal })
}

// survives checks that an upset under load loses no job and no checkpoint, and gives no two owners.
func survives(t *testing.T, config Config, upset func()) {
	n, standby := newNode(t, config), newNode(t, config)
	old := n.own("old")
	must(t, old.Save(t.Context(), []queue.Note{{Name: "n", Value: []byte("saved")}}))
	load := startLoad(n)
	load.awaitMore(t, 500)

	upset()
	since := time.Now()
	next := standby.own("new")
	t.Logf("a standby had the lease after %v", time.Since(since))
	if old.Held() {
		t.Error("two nodes hold the lease")
	}
	load.awaitMore(t, 500)
	load.stop()

	if notes, _, err := next.Checkpoint(t.Context()); len(notes) != 1 {
		t.Errorf("the checkpoint has %+v, %v", notes, err)
	}
	// A call that was given up may still land, but only behind those that were acknowledged.
	feed, total := next.Feed(), len(load.acked)
	for _, entry := range standby.drain(feed, standby.state().Depth) {
		delete(load.acked, entry.Job.ID)
	}
	if len(load.acked) > 0 || strings.Contains(n.log()+standby.log(), "lost its data") {
		t.Errorf("%d of %d acknowledged jobs are lost\n%s", len(load.acked), total, n.log())
	}
	// The new primary's changes are heard too.
	time.AfterFunc(200*time.Millisecond, func() { _, _ = n.Append(t.Context(), jobs(1, 1), roomy) })
	standby.drain(feed, 1)
}

func TestSentinelLosesItsPrimaryUnderLoad(t *testing.T) {
	t.Parallel()
	for name, upset := range map[string]func(*redistest.Server){"killed": (*redistest.Server).Kill, "frozen": (*redistest.Server).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			setup := redistest.StartSentinel(t, 1, "--appendonly", "no")
			refusal(t, configOf(setup.Sentinels[0]), "redis.sentinel.addrs")
			config := DefaultConfig()
			config.Sentinel = Sentinel{Master: "misspelt", Addrs: setup.Addrs}
			refusal(t, config, "misspelt", "know")
			addDocumentedUser(t, "shaper", setup.Servers)
			addDocumentedUser(t, "finder", setup.Sentinels)
			config.Username, config.Password = "shaper", password
			config.Sentinel = Sentinel{Master: setup.Master, Addrs: setup.Addrs, Username: "finder", Password: "wrong"}
			refusal(t, config, setup.Addrs[0], "WRONGPASS")
			config.Sentinel.Password = password
			survives(t, config, func() { upset(setup.Primary(t)) })
		})
	}
}

func TestClusterLosesAPrimaryUnderLoad(t *testing.T) {
	t.Parallel()
	setup := redistest.StartCluster(t, 1)
	config := DefaultConfig()
	addDocumentedUser(t, "shaper", setup.Servers)
	config.Cluster.Addrs, config.Username, config.Password = setup.Addrs, "shaper", password
	survives(t, config, func() { setup.Primary(t, jobsKey).Kill() })
}

func TestClusterMovesARouteUnderLoad(t *testing.T) {
	t.Parallel()
	setup := redistest.StartCluster(t, 0)
	survives(t, configOf(setup.Servers[0]), func() {
		from, to := setup.Primary(t, jobsKey), setup.Servers[0]
		if to == from {
			to = setup.Servers[1]
		}
		slot, target := cli(t, from, "cluster", "keyslot", jobsKey), cli(t, to, "cluster", "myid")
		cli(t, to, "cluster", "setslot", slot, "importing", cli(t, from, "cluster", "myid"))
		cli(t, from, "cluster", "setslot", slot, "migrating", target)
		host, port, _ := strings.Cut(to.Addr, ":")
		for cli(t, from, "cluster", "countkeysinslot", slot) != "0" {
			keys := strings.Fields(cli(t, from, "cluster", "getkeysinslot", slot, "3"))
			cli(t, from, append([]string{"migrate", host, port, "", "0", "60000", "keys"}, keys...)...)
		}
		cli(t, to, "cluster", "setslot", slot, "node", target)
		cli(t, from, "cluster", "setslot", slot, "node", target)
	})
}

func TestWritesWaitForAReplica(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	replica := redistest.StartReplica(t, primary)
	counted := func(replicas int) *node {
		config := configOf(primary)
		config.WaitForReplicas = &replicas
		return newNode(t, config)
	}
	n, strict, careless := newNode(t, configOf(primary)), counted(1), counted(0)
	lease := n.own("one")
	unconfirmed := func(what string, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), "0 of 1 replicas") {
			t.Errorf("%s gave %v", what, err)
		}
	}

	replica.Freeze()
	unconfirmed("Save", lease.Save(t.Context(), nil))
	chosen := []queue.Submission{{Job: queue.Job{ID: "a"}}}
	for _, what := range []string{"Append", "Append of a duplicate"} {
		_, err := n.Append(t.Context(), chosen, roomy)
		unconfirmed(what, err)
	}
	awaitDone(t, lease)
	careless.add(chosen...)

	replica.Kill()
	eventually(t, "writes go on alone", func() bool {
		_, err := n.Append(t.Context(), chosen, roomy)
		return err == nil
	})
	if strings.Count(n.log(), "no replica") != 1 {
		t.Errorf("want one warning, have:\n%s", n.log())
	}
	_, err := strict.Append(t.Context(), chosen, roomy)
	unconfirmed("Append with wait_for_replicas", err)
}
