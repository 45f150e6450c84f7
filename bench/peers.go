//go:build linux

package main

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	"github.com/egressshaper/egress-shaper/internal/child"
)

//go:embed peers/peers.js peers/package.json peers/nginx.conf
var peerFiles embed.FS

type peer struct {
	start      func(t *trial, rate, count int) (sending, error)
	needsRedis bool
}

var peers = map[string]peer{
	"nginx":         {start: (*trial).startNginx},
	"floor":         {start: (*trial).startGoPeer},
	"xtime":         {start: (*trial).startGoPeer},
	"uber":          {start: (*trial).startGoPeer},
	"asynq":         {start: (*trial).startGoPeer, needsRedis: true},
	"bullmq":        {start: (*trial).startNodePeer, needsRedis: true},
	"bullmq-smooth": {start: (*trial).startNodePeer, needsRedis: true},
	"bottleneck":    {start: (*trial).startNodePeer, needsRedis: true},
}

// peersOr gives the peers that -peers named, or else a scenario's own.
func (b *bench) peersOr(usual ...string) []string {
	if b.peers != nil {
		return b.peers
	}
	return usual
}

// workers is how many requests a peer may have open: enough that slow replies do not hold it back.
func (t *trial) workers(rate int) int {
	return connections + int(1.25*float64(rate)*t.latency.Seconds())
}

func (b *bench) buildGoPeers() (string, error) {
	path := filepath.Join(b.dir, "peers")
	return path, runTool("", "go", "build", "-o", path, "github.com/egressshaper/egress-shaper/bench/peers")
}

// installNodePeers keeps npm's packages in the user's cache, out of the source tree.
func installNodePeers() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "shaper", "peers")
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	for _, name := range []string{"peers.js", "package.json"} {
		text, _ := peerFiles.ReadFile("peers/" + name)
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, "peers.js"), runTool(dir, "npm", "install", "--no-audit", "--no-fund")
}

func runTool(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

func (t *trial) startGoPeer(rate, count int) (sending, error) {
	program, err := t.goPeers()
	if err != nil {
		return sending{}, err
	}
	return t.startPeer(exec.Command(program), rate, count)
}

func (t *trial) startNodePeer(rate, count int) (sending, error) {
	script, err := t.nodePeers()
	if err != nil {
		return sending{}, err
	}
	return t.startPeer(exec.Command("node", script), rate, count)
}

func (t *trial) startPeer(cmd *exec.Cmd, rate, count int) (sending, error) {
	redisAddr := "none:0"
	if t.redis != nil {
		redisAddr = t.redis.Addr
	}
	for _, arg := range []any{t.contender, rate, count, t.workers(rate), t.bodyBytes, t.partner.Addr(), redisAddr} {
		cmd.Args = append(cmd.Args, fmt.Sprint(arg))
	}
	p, err := t.startProcess(cmd)
	return sending{process: p, wait: func() (figures ownFigures, err error) {
		if err := p.Wait(10 * time.Minute); err != nil {
			return figures, err
		}
		out := p.Output() // the figures are the last line, after any warnings
		return figures, json.Unmarshal([]byte(out[max(0, strings.LastIndexByte(out, '{')):]), &figures)
	}}, err
}

func (t *trial) startProcess(cmd *exec.Cmd) (*child.Process, error) {
	p, err := child.Start(t.dir, cmd)
	if err == nil {
		t.processes = append(t.processes, p)
	}
	return p, err
}

// startNginx stores nothing, so its jobs are callers that wait for their turn.
func (t *trial) startNginx(rate, count int) (sending, error) {
	addr, err := child.FreeAddr()
	if err != nil {
		return sending{}, err
	}
	var config bytes.Buffer
	values := map[string]any{"Dir": t.dir, "Addr": addr, "Partner": t.partner.Addr(), "Rate": rate}
	if err := template.Must(template.ParseFS(peerFiles, "peers/nginx.conf")).Execute(&config, values); err != nil {
		return sending{}, err
	}
	path := filepath.Join(t.dir, "nginx.conf")
	if err := os.WriteFile(path, config.Bytes(), 0o600); err != nil {
		return sending{}, err
	}
	p, err := t.startProcess(exec.Command("nginx", "-e", "stderr", "-c", path))
	if err != nil {
		return sending{}, err
	}
	err = child.Await(func() error {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return sending{}, err
	}
	called := make(chan error, 1)
	go func() { called <- t.call(addr, "", t.workers(rate), count) }()
	return sending{process: p, wait: func() (ownFigures, error) { return ownFigures{}, <-called }}, nil
}
