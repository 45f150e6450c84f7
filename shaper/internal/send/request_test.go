package send

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func TestPathsJoinByteForByte(t *testing.T) {
	for _, c := range [][4]string{
		{"http://p.test", "", "", "p.test/"},
		{"http://p.test/v2/", "", "", "p.test/v2/"},
		{"http://p.test/v2", "", "?a=1", "p.test/v2?a=1"},
		{"http://p.test/v2/", "", "/a%2fb/%41|//c?x=%20&y", "p.test/v2/a%2fb/%41|//c?x=%20&y"},
		{"http://p.test/v2?k=1", "", "/a?b=2", "p.test/v2/a?k=1&b=2"},
		{"http://p.test?k=1&v", "", "/a?K=2&kk=3&%6b=4&v=5", "p.test/a?k=1&v&kk=3"},
		{"http://p.test?k=1", "", "", "p.test/?k=1"},
		{"http://{key}.p.test/{key}", "shop-1", "/a", "shop-1.p.test/shop-1/a"},
		{"http://p.test/{key}/x", "a b?c#", "", "p.test/a%20b%3Fc%23/x"},
	} {
		bothProtocols(t, func(r *rig) {
			r.cfg.Target = c[0]
			r.serve(":80", func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.Host+req.RequestURI) })
			got := r.do(queue.Job{Key: c[1], Path: c[2]})
			r.check(string(got.Body) == c[3], "%v: got %s, %v", c, got.Body, got.Err)
		})
	}
}

func TestStageRefusesWhatWouldLeaveTheTarget(t *testing.T) {
	virtual(t, func(r *rig) {
		r.cfg.Target = "http://{key}.p.test"
		r.stage(Message{Job: &queue.Job{Key: "a"}}).Drop()
		for _, job := range []queue.Job{{}, {Key: "a.b"}, {Key: "a", Path: "/a\r\nb"}, {Key: "a", Headers: []queue.Header{{Name: "A", Value: "b\nc"}}}} {
			_, err := r.client.Stage(Message{Job: &job})
			r.check(errors.As(err, new(*queue.FieldError)), "%+v: got %v", job, err)
		}
	})
}

func TestHeadersGoOverOneAnother(t *testing.T) {
	bothProtocols(t, func(r *rig) {
		r.cfg.Headers = map[string]route.Secret{"x-a": "route", "x-b": "route"}
		r.cfg.Keys = map[string]route.Key{"k": {Headers: map[string]route.Secret{"X-B": "key"}}}
		seen := make(chan http.Header, 1)
		r.serve(":80", func(_ http.ResponseWriter, req *http.Request) { seen <- req.Header })
		job := queue.Job{ID: "id", Key: "k", Body: []byte("{}"), BodyKind: queue.BodyJSON, Headers: []queue.Header{
			{Name: "X-A", Value: "job"}, {Name: "X-C", Value: "1"}, {Name: "X-C", Value: "2"}, {Name: "Shaper-Token", Value: "t"},
		}}
		r.do(job)
		got := <-seen
		for name, want := range map[string]string{
			"X-A": "route", "X-B": "key", "X-C": "1,2", "Idempotency-Key": "id", "Content-Type": "application/json",
			"User-Agent": "shaper", "Accept-Encoding": "", "Shaper-Token": "",
		} {
			r.check(strings.Join(got[name], ",") == want, "%s is %q, want %q", name, got[name], want)
		}
		_ = r.exchange(Message{Job: &job, Call: true}).Stream.Close()
		got = <-seen
		r.check(got["Idempotency-Key"] == nil && got["Content-Type"] == nil, "a call got %v", got)
	})
}

func TestLargeAndStreamedBodiesArriveWhole(t *testing.T) {
	body := bytes.Repeat([]byte("0123456789"), 300_000)
	bothProtocols(t, func(r *rig) {
		r.serve(":80", func(w http.ResponseWriter, req *http.Request) {
			var got bytes.Buffer
			for err := error(nil); err == nil; _, err = io.CopyN(&got, req.Body, 1<<20) {
				time.Sleep(time.Second) // slow, but never silent for the timeout
			}
			if !bytes.Equal(got.Bytes(), body) {
				w.WriteHeader(http.StatusBadRequest)
			}
		})
		r.cfg.Timeout = 3 * time.Second
		for _, m := range []Message{
			{Job: &queue.Job{Body: body}},
			{Job: &queue.Job{Body: body[:9]}, Rest: bytes.NewReader(body[9:]), Length: int64(len(body))},
			{Job: &queue.Job{Body: body[:9]}, Rest: bytes.NewReader(body[9:]), Length: -1},
		} {
			got := r.exchange(m)
			r.check(got.Status == http.StatusOK, "length %d: got %d, %v", m.Length, got.Status, got.Err)
		}
		r.check(r.dials.Load() == 1 || r.cfg.HTTP2, "%d dials", r.dials.Load()) // a full HTTP/2 socket calls for another
		got := r.exchange(Message{Job: &queue.Job{}, Rest: strings.NewReader("short"), Length: 100})
		r.check(errors.Is(got.Err, errCaller), "a short body gave %v", got.Err)
	})
}

func TestAPartnerThatDoesNotReadNeverBlocksSend(t *testing.T) {
	bothProtocols(t, func(r *rig) {
		r.serve(":80", func(_ http.ResponseWriter, req *http.Request) {
			select {
			case <-req.Context().Done():
			case <-time.After(150 * time.Second):
			}
		})
		began, results := time.Now(), make(chan Result, 5)
		for range cap(results) {
			_ = r.send(r.stage(Message{Job: &queue.Job{Body: make([]byte, 3<<20)}}), func(got Result) { results <- got })
		}
		r.check(time.Since(began) == 0, "sending took %v", time.Since(began))
		for range cap(results) {
			got := <-results
			r.check(errors.Is(got.Err, ErrTimeout) && time.Since(began) == r.cfg.Timeout, "%v after %v", got.Err, time.Since(began))
		}
	})
}

func TestAbortRetireAndClose(t *testing.T) {
	bothProtocols(t, func(r *rig) {
		r.serve(":80", func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		results := make(chan Result, 1)
		start := func() *Request {
			request := r.stage(Message{Job: &queue.Job{}})
			_ = r.send(request, func(got Result) { results <- got })
			return request
		}
		start().Abort()
		r.check(errors.Is((<-results).Err, ErrAborted), "not aborted")
		finished := start()
		<-results
		start()
		finished.Abort() // its connection now serves another request
		r.client.Retire()
		r.check((<-results).Status == http.StatusOK && r.sockets() == 0, "after Retire %d sockets are open", r.sockets())
		r.client = nil
		start()
		r.client.Close()
		r.check(len(results) == 1 && errors.Is((<-results).Err, ErrClosed), "Close did not end the request")
	})
}
