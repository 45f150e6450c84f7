// Package redistest starts real Redis and Valkey servers on loopback, for tests and benchmarks:
// one server, a primary under Sentinel, or a Cluster. A missing program is an error, never a skip.
package redistest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/child"
)

// The programs that can be launched. Each is looked for on PATH.
const (
	Redis  = "redis-server"
	Valkey = "valkey-server"
)

// Server is one server process. Its methods are for one goroutine at a time.
type Server struct {
	// Addr is host:port, and URL is that as a config takes it. Both outlast a restart.
	Addr, URL string
	// Dir holds the server's data, config and log.
	Dir string

	program string
	args    []string
	process *child.Process
}

// Start launches a redis-server with an append-only file, which args may override, and kills it
// when the test ends. Args are as on its command line: "--maxmemory", "32mb".
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	return StartProgram(t, Redis, args...)
}

// StartProgram is Start for Redis or Valkey.
func StartProgram(t testing.TB, program string, args ...string) *Server {
	t.Helper()
	s, err := LaunchProgram(program, t.TempDir(), args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Kill)
	return s
}

// Launch is Start for a caller that is no test, and that stops the server itself.
func Launch(dir string, args ...string) (*Server, error) { return LaunchProgram(Redis, dir, args...) }

// LaunchProgram is Launch for Redis or Valkey.
func LaunchProgram(program, dir string, args ...string) (*Server, error) {
	return launch(program, dir, "appendonly yes\nsave \"\"\nrepl-diskless-sync-delay 0\n", args)
}

// In args, these stand for the server's port and for another free one.
const (
	OwnPort   = "{port}"
	SparePort = "{spare}"
)

var errExited = errors.New("it exited")

// launch tries again if the server exits, since another process may have taken its port meanwhile.
func launch(program, dir, config string, args []string) (s *Server, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for range 3 {
		ports, portErr := freePorts(2)
		if portErr != nil {
			return nil, portErr
		}
		s = &Server{Addr: "127.0.0.1:" + ports[0], Dir: dir, program: program}
		s.URL = "redis://" + s.Addr + "/0"
		s.args = []string{filepath.Join(dir, "server.conf")}
		for _, arg := range args {
			s.args = append(s.args, strings.NewReplacer(OwnPort, ports[0], SparePort, ports[1]).Replace(arg))
		}
		head := fmt.Sprintf("bind 127.0.0.1\nport %s\ndir %q\n", ports[0], dir)
		if err = os.WriteFile(s.args[0], []byte(head+config), 0o600); err == nil {
			err = s.start()
		}
		if !errors.Is(err, errExited) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func freePorts(count int) (ports []string, err error) {
	for range count {
		addr, err := child.FreeAddr()
		if err != nil {
			return nil, err
		}
		_, port, _ := net.SplitHostPort(addr)
		ports = append(ports, port)
	}
	return ports, nil
}

// start reads the log to learn that the server is ready, which needs no password or certificate.
func (s *Server) start() error {
	process, err := child.Start(s.Dir, exec.Command(s.program, s.args...))
	if err != nil {
		return fmt.Errorf("starting %s (`make test` installs it): %w", s.program, err)
	}
	s.process = process
	err = child.Await(func() error {
		if log := process.Output(); process.Ended() || strings.Contains(log, "Ready to accept connections") || strings.Contains(log, "+monitor master") {
			return nil
		}
		return errors.New("it is not ready")
	})
	if process.Ended() {
		err = errExited
	}
	if err != nil {
		process.Kill()
		return fmt.Errorf("starting %s: %w:\n%s", s.program, err, process.Output())
	}
	return nil
}

// Pid is the id of the server's process.
func (s *Server) Pid() int { return s.process.PID() }

// Kill ends the server as kill -9 does, and waits. It does nothing to one that has ended.
func (s *Server) Kill() { s.process.Kill() }

// Stop shuts the server down cleanly, and waits. One that does not end is killed.
func (s *Server) Stop() { _ = s.process.Stop() }

// Restart kills the server if it is running, and starts it on the same port with the same data.
func (s *Server) Restart() error {
	s.Kill()
	return s.start()
}

// RestartEmpty is Restart with the data lost.
func (s *Server) RestartEmpty() error {
	s.Kill()
	if err := errors.Join(os.RemoveAll(filepath.Join(s.Dir, "appendonlydir")), os.RemoveAll(filepath.Join(s.Dir, "dump.rdb"))); err != nil {
		return err
	}
	return s.start()
}

// CLI runs redis-cli against the server, and returns its output without the last line break.
func (s *Server) CLI(args ...string) (string, error) { return s.CLIWith(nil, args...) }

// CLIWith is CLI with standard input, for -x and --pipe.
func (s *Server) CLIWith(input []byte, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), child.Patience)
	defer cancel()
	host, port, _ := net.SplitHostPort(s.Addr)
	command := exec.CommandContext(ctx, "redis-cli", append([]string{"-h", host, "-p", port}, args...)...)
	command.Stdin = bytes.NewReader(input)
	output, err := command.CombinedOutput()
	text := strings.TrimRight(string(output), "\r\n")
	if err == nil && errorReply.MatchString(text) {
		err = errors.New("refused")
	}
	if err != nil {
		return text, fmt.Errorf("redis-cli %v: %w: %s", args, err, text)
	}
	return text, nil
}

// errorReply stands in for redis-cli's -e, which takes a Cluster's redirection for a failure.
var errorReply = regexp.MustCompile(`^(ERR|WRONGTYPE|NOAUTH|NOPERM|OOM|READONLY|LOADING|CLUSTERDOWN|MOVED|NOQUORUM) `)

// await repeats a command until its output has a text at least count times.
func (s *Server) await(text string, count int, command ...string) error {
	return child.Await(func() error {
		if output, _ := s.CLI(command...); strings.Count(output, text) < count {
			time.Sleep(100 * time.Millisecond) // each look starts a process
			return fmt.Errorf("%s: %v does not give %q %d times:\n%s", s.Addr, command, text, count, output)
		}
		return nil
	})
}
