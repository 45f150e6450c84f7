//go:build brokers && unix

package redis

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/redistest"
	"github.com/egressshaper/egress-shaper/queue"
)

// relay stands between a node and Redis. It can lose the reply to a call, and keeps the call's bytes.
type relay struct {
	mu     sync.Mutex
	target *script
	caught []byte
}

func startRelay(t *testing.T) (*relay, *node, *redistest.Server) {
	server := redistest.Start(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := new(relay)
	var tasks sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		tasks.Wait()
	})
	tasks.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			tasks.Go(func() { r.serve(client, server.Addr, &tasks) })
		}
	})
	config := DefaultConfig()
	config.URL = "redis://" + listener.Addr().String()
	return r, newNode(t, config), server
}

func (r *relay) serve(client net.Conn, addr string, tasks *sync.WaitGroup) {
	defer client.Close()
	upstream, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer upstream.Close()
	tasks.Go(func() { _, _ = io.Copy(client, upstream) })
	for buffer := make([]byte, 1<<16); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		if r.catches(buffer[:n]) {
			_, _ = exchange(addr, buffer[:n])
			return
		}
		_, _ = upstream.Write(buffer[:n])
	}
}

func (r *relay) catches(request []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.target == nil || !bytes.Contains(request, []byte(r.target.sha)) {
		return false
	}
	r.target, r.caught = nil, bytes.Clone(request)
	return true
}

// loseReply runs act, in which the first call of script reaches Redis but gets no reply.
// It returns that call.
func (r *relay) loseReply(t *testing.T, server *redistest.Server, script *script, act func()) []byte {
	t.Helper()
	cli(t, server, "script", "load", script.source)
	r.mu.Lock()
	r.target, r.caught = script, nil
	r.mu.Unlock()
	act()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.caught == nil {
		t.Fatal("the script was not called")
	}
	return r.caught
}

// exchange sends a request on a connection of its own, and returns once Redis has run all of it.
func exchange(addr string, request []byte) (firstLine string, err error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err = conn.Write(request); err != nil {
		return "", err
	}
	return bufio.NewReader(conn).ReadString('\n')
}

func TestLostRepliesRepeatNothing(t *testing.T) {
	t.Parallel()
	relay, n, server := startRelay(t)

	batch := append(jobs(2, 10), queue.Submission{Job: queue.Job{ID: "chosen", Key: "k"}})
	var results []queue.Result
	relay.loseReply(t, server, appendScript, func() { results = n.add(batch...) })
	for i, result := range results {
		if found, err := n.Lookup(t.Context(), result.ID); result.Verdict != queue.Admitted || result.Depth != i+1 || found.State != queue.Queued {
			t.Errorf("result %d is %+v, and its id gives %+v, %v", i, result, found, err)
		}
	}

	letter := queue.Letter{Route: "crm", Reason: queue.Rejected, Class: queue.Failed, Job: queue.Job{ID: "failed"}}
	relay.loseReply(t, server, addLettersScript, func() {
		_, err := n.AddLetters(t.Context(), []queue.Letter{letter}, queue.LetterBounds{MaxEntries: 10, MaxBytes: 1 << 20})
		must(t, err)
	})
	if state := n.state(); state.Depth != 3 || state.Letters[queue.Failed] != 1 {
		t.Fatalf("want 3 jobs and 1 letter, have %+v", state)
	}

	page, err := n.Letters(t.Context(), queue.Position{}, 10)
	must(t, err)
	relay.loseReply(t, server, removeLettersScript, func() {
		if removed, err := n.RemoveLetters(t.Context(), []queue.Position{page.Letters[0].Position}); removed != 1 {
			t.Errorf("removed %d, %v; want 1", removed, err)
		}
	})

	must(t, n.own("first").Release(t.Context()))
	relay.loseReply(t, server, claimScript, func() { n.own("second") })
	if epoch := cli(t, server, "hget", "shaper:{crm}::meta", "epoch"); epoch != "2" {
		t.Errorf("two grants took the fencing number to %s", epoch)
	}
}

func TestLateCopiesChangeNothing(t *testing.T) {
	t.Parallel()
	relay, n, server := startRelay(t)
	lease := n.own("one")
	note := func(value string) []queue.Note { return []queue.Note{{Name: "n", Value: []byte(value)}} }
	late := [][]byte{
		relay.loseReply(t, server, saveScript, func() { must(t, lease.Save(t.Context(), note("old"))) }),
		relay.loseReply(t, server, postScript, func() { must(t, n.Post(t.Context(), note("old"), false)) }),
		relay.loseReply(t, server, appendScript, func() { n.add(jobs(1, 10)...) }),
	}
	must(t, lease.Save(t.Context(), note("new")))
	must(t, n.Post(t.Context(), note("new"), false))
	for _, request := range late {
		if answer, err := exchange(server.Addr, request); !bytes.HasPrefix([]byte(answer), []byte("-STALE")) {
			t.Errorf("a late copy got %q, %v", answer, err)
		}
	}
	saved, _, err := lease.Checkpoint(t.Context())
	must(t, err)
	if state := n.state(); string(saved[0].Value) != "new" || string(state.Board[0].Value) != "new" || state.Depth != 1 {
		t.Errorf("the checkpoint is %+v and the state %+v", saved, state)
	}
}
