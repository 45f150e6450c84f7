package send

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func TestOddRepliesAreReadAndNothingIsSentAgain(t *testing.T) {
	for _, c := range []struct {
		reply, outcome string
		status         int
	}{
		{"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 201 OK\r\nContent-Length: 2\r\n\r\nok", "ok", 201},
		{"HTTP/1.0 200 OK\r\n\r\nto the end", "to the end", 200},
		{"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nbroken", "broken", 200},
		{"HTTP/1.1 307 Go\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n", "", 307},
		{"", "the partner closed the connection before its reply was whole", 0},
		{"POST /?key=secret HTTP/1.1\r\n\r\n", "the partner's reply is not valid HTTP", 0},
		{"HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", 1<<20), errLongHeader.Error(), 0},
	} {
		virtual(t, func(r *rig) {
			var requests atomic.Int64
			r.serveRaw(func(conn net.Conn) {
				if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
					requests.Add(1)
					_, _ = io.WriteString(conn, c.reply)
				}
			})
			got := r.do(queue.Job{Method: http.MethodGet, ID: "id"})
			outcome := string(got.Body)
			if got.Err != nil {
				outcome = got.Err.Error()
			}
			time.Sleep(time.Minute)
			r.check(got.Status == c.status && outcome == c.outcome && requests.Load() == 1 && got.Truncated == (outcome == "broken"),
				"%.40q: got %d %q in %d requests", c.reply, got.Status, outcome, requests.Load())
		})
	}
}

func TestAnEarlyRefusalIsTheResult(t *testing.T) {
	bothProtocols(t, func(r *rig) {
		r.serve(":80", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) })
		got := r.do(queue.Job{Body: make([]byte, 5<<20)})
		r.check(got.Status == http.StatusRequestEntityTooLarge, "got %d, %v", got.Status, got.Err)
	})
}

func TestAnEndlessBodyIsCutOff(t *testing.T) {
	for _, gap := range []time.Duration{0, time.Minute} {
		bothProtocols(t, func(r *rig) {
			r.serve(":80", func(w http.ResponseWriter, _ *http.Request) {
				for err := error(nil); err == nil; err = http.NewResponseController(w).Flush() {
					time.Sleep(gap)
					_, _ = w.Write(make([]byte, 1000))
				}
			})
			began := time.Now()
			got := r.do(queue.Job{})
			r.check(got.Status == http.StatusOK && got.Truncated && len(got.Body) <= MaxBody && time.Since(began) <= 3*gap,
				"got %d with %d bytes after %v", got.Status, len(got.Body), time.Since(began))
			time.Sleep(2 * gap)
		})
	}
}

func TestGzipIsUndoneOnlyInBody(t *testing.T) {
	bothProtocols(t, func(r *rig) {
		r.cfg.ThrottleWhen = []route.ThrottleRule{{BodyContains: "slow"}}
		r.serve(":80", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			packer := gzip.NewWriter(w)
			_, _ = io.WriteString(packer, "slow down")
			_ = packer.Close()
		})
		got := r.do(queue.Job{})
		r.check(string(got.Body) == "slow down" && got.Header["Content-Encoding"] == nil, "got %q %v", got.Body, got.Header)
		got = r.exchange(Message{Job: &queue.Job{}, Call: true})
		_, err := gzip.NewReader(got.Stream)
		r.check(string(got.Body) == "slow down" && err == nil, "a call got %q, %v", got.Body, err)
	})
}

func TestAStreamFlowsAndOnlyThePartnerCanTimeOut(t *testing.T) {
	bothProtocols(t, func(r *rig) {
		r.cfg.Timeout, r.cfg.ThrottleWhen = 2*time.Second, []route.ThrottleRule{{BodyContains: "slow"}}
		r.serve(":80", func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			for range 5 {
				_, _ = io.WriteString(w, "x")
				_ = http.NewResponseController(w).Flush()
				time.Sleep(time.Second)
			}
			<-req.Context().Done()
		})
		began := time.Now()
		stream := r.exchange(Message{Job: &queue.Job{}, Call: true}).Stream
		_, err := stream.Read(make([]byte, 1))
		r.check(err == nil && time.Since(began) == 0, "the first event took %v: %v", time.Since(began), err)
		time.Sleep(time.Minute)
		rest, err := io.ReadAll(stream)
		r.check(string(rest) == "xxxx" && errors.Is(err, ErrTimeout), "got %q, %v", rest, err)

		began, stream = time.Now(), r.exchange(Message{Job: &queue.Job{}, Call: true}).Stream
		time.AfterFunc(time.Second/2, func() { _ = stream.Close() })
		_, err = io.ReadAll(stream)
		r.check(err != nil && time.Since(began) == time.Second/2, "Close ended the read after %v: %v", time.Since(began), err)
	})
}
