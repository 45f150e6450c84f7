package nodetest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"

	"github.com/egressshaper/egress-shaper/internal/child"
)

var client = &http.Client{Timeout: child.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// Node is a running `shaper serve` or `drainer`.
type Node struct {
	*child.Process
	Addr, URL string
	// Token, unless empty, goes with every request.
	Token string
}

var readyLine = regexp.MustCompile(`is ready.*[ "]listen(?:=|":")([^ "]+)[ "]`)

// StartNode runs a command in dir, on a free port, and waits until it is ready.
func StartNode(dir string, env []string, program string, args ...string) (*Node, error) {
	cmd := exec.Command(program, args...)
	cmd.Args, cmd.Env = append(cmd.Args, "--listen", "127.0.0.1:0"), append(cmd.Environ(), env...)
	process, err := child.Start(dir, cmd)
	if err != nil {
		return nil, err
	}
	n := &Node{Process: process}
	err = child.Await(func() error {
		if n.Ended() {
			return nil
		}
		found := readyLine.FindStringSubmatch(n.Output())
		if found == nil {
			return errors.New("it has not logged its address")
		}
		n.Addr, n.URL = found[1], "http://"+found[1]
		return n.Call(http.MethodGet, "/readyz", "", nil)
	})
	if n.Ended() {
		err = errors.New("it exited")
	}
	if err != nil {
		n.Kill()
		return nil, fmt.Errorf("%s did not become ready: %w\n%s", cmd, err, n.Output())
	}
	return n, nil
}

// Answer is a node's reply, read to its end.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// Do makes a request. Headers are names and values in turn.
func (n *Node) Do(method, path, body string, headers ...string) (Answer, error) {
	req, err := http.NewRequest(method, n.URL+path, strings.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	if n.Token != "" {
		req.Header.Set("Shaper-Token", n.Token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	res, err := client.Do(req)
	if err != nil {
		return Answer{}, err
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	return Answer{Status: res.StatusCode, Header: res.Header, Body: text}, err
}

// Call makes a request that must get a 2xx, and decodes its JSON into result unless that is nil.
func (n *Node) Call(method, path, body string, result any) error {
	answer, err := n.Do(method, path, body)
	switch {
	case err != nil:
		return err
	case answer.Status/100 != 2:
		return fmt.Errorf("%s %s: %d %s", method, path, answer.Status, answer.Body)
	case result == nil:
		return nil
	}
	return json.Unmarshal(answer.Body, result)
}

// Receipt is a line of the answer to a batch.
type Receipt struct {
	ID, State, Reason, Field, Detail string
	Status                           int
}

// Submit posts jobs, each a line of JSON, as one batch, and returns a receipt for each.
func (n *Node) Submit(route string, jobs []string) ([]Receipt, error) {
	answer, err := n.Do(http.MethodPost, "/v1/routes/"+route+"/jobs", strings.Join(jobs, "\n"), "Content-Type", "application/x-ndjson")
	if err != nil {
		return nil, err
	}
	receipts := make([]Receipt, len(jobs))
	lines := json.NewDecoder(bytes.NewReader(answer.Body))
	for i := range receipts {
		if err := lines.Decode(&receipts[i]); err != nil || answer.Status != http.StatusOK {
			return nil, fmt.Errorf("no receipt for job %d of %d in the answer: %d %.500s", i+1, len(jobs), answer.Status, answer.Body)
		}
	}
	return receipts, nil
}

// Status is a part of a route's status.
type Status struct {
	Depth        int
	Backpressure bool
	Paused       bool
	DeadLetters  int `json:"dead_letters"`
}

// Status asks for a route's status.
func (n *Node) Status(route string) (status Status, err error) {
	err = n.Call(http.MethodGet, "/v1/routes/"+route, "", &status)
	return status, err
}

// Owns reports whether the node's metrics say that it holds the route's lease.
func (n *Node) Owns(route string) bool {
	answer, err := n.Do(http.MethodGet, "/metrics", "")
	return err == nil && bytes.Contains(answer.Body, fmt.Appendf(nil, "\nshaper_route_owned{route=%q} 1\n", route))
}

// Owner waits until one of the nodes holds the route's lease, and returns it.
func Owner(route string, nodes ...*Node) (owner *Node, err error) {
	err = child.Await(func() error {
		for _, owner = range nodes {
			if !owner.Ended() && owner.Owns(route) {
				return nil
			}
		}
		return fmt.Errorf("none of %d nodes owns the route %s", len(nodes), route)
	})
	return owner, err
}
