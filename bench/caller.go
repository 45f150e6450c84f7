//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/egressshaper/egress-shaper/bench/load"
	"github.com/egressshaper/egress-shaper/internal/child"
)

// connections is how many callers, or workers, each contender is given.
const connections = 64

// caller is one connection that writes ready-made requests. It costs far less than http.Client,
// which would take a third of a small machine from the program being measured.
type caller struct {
	conn net.Conn
	in   *bufio.Reader
}

func post(addr, path, contentType, body string) []byte {
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", path, addr, contentType, len(body), body)
}

// calls are the requests that ask a proxy, whose paths start with base, for the jobs.
func calls(addr, base string, jobs []load.Job) [][]byte {
	requests := make([][]byte, len(jobs))
	for i, job := range jobs {
		requests[i] = post(addr, base+job.Path, "text/plain", job.Body)
	}
	return requests
}

type callers []caller

func dial(addr string, count int) (callers, error) {
	var cs callers
	for range count {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			cs.close()
			return nil, err
		}
		cs = append(cs, caller{conn, bufio.NewReader(conn)})
	}
	return cs, nil
}

func (cs callers) close() {
	for _, c := range cs {
		c.conn.Close()
	}
}

func (c caller) write(request []byte) error {
	_ = c.conn.SetDeadline(time.Now().Add(child.Patience)) // a closed connection fails the write too
	_, err := c.conn.Write(request)
	return err
}

func (c caller) read(wantStatus int) error {
	res, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return err
	}
	return expect(res, wantStatus)
}

// expect reads a reply to its end, and checks its status.
func expect(res *http.Response, wantStatus int) error {
	defer res.Body.Close()
	if res.StatusCode != wantStatus {
		text, _ := io.ReadAll(res.Body)
		return fmt.Errorf("got %s, want %d: %.300s", res.Status, wantStatus, text)
	}
	_, err := io.Copy(io.Discard, res.Body)
	return err
}

// callAll makes each request over so many connections, and returns how many seconds each took.
func callAll(addr string, count int, requests [][]byte, wantStatus int) ([]float64, error) {
	cs, err := dial(addr, count)
	if err != nil {
		return nil, err
	}
	defer cs.close()
	took := make([]float64, len(requests))
	return took, load.Spread(count, len(requests), func(worker, i int) error {
		began := time.Now()
		err := cs[worker].write(requests[i])
		if err == nil {
			err = cs[worker].read(wantStatus)
		}
		took[i] = time.Since(began).Seconds()
		return err
	})
}
