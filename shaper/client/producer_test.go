package client_test

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/api/apitest"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/client"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func TestConcurrentJobsShareBatches(t *testing.T) {
	const n = 2500
	var posts atomic.Int64
	gathered := make(chan struct{})
	w := start(t, client.Options{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		if <-gathered; r.Method == http.MethodPost {
			posts.Add(1)
		}
		return http.DefaultTransport.RoundTrip(r)
	})}, nil)
	p := w.Producer("crm")
	ids := map[string]bool{}
	var adding sync.WaitGroup
	for range n {
		adding.Go(func() {
			if err := p.Add(t.Context(), client.Job{Delay: time.Hour}, func(r client.Receipt, _ error) { ids[r.ID] = r.Accepted() }); err != nil {
				t.Error(err)
			}
		})
	}
	adding.Wait()
	close(gathered)
	check(t, p.Close(t.Context()), nil)
	if depth := w.node.Status(t, "crm").Depth; len(ids) != n || depth != n || posts.Load() > 4 {
		t.Errorf("%d ids and a depth of %d, in %d requests", len(ids), depth, posts.Load())
	}
	check(t, p.Add(t.Context(), client.Job{}, nil), client.ErrClosed)
}

func TestLostAnswerRepeatsNoJob(t *testing.T) {
	var posts atomic.Int64
	w := start(t, client.Options{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		response, err := http.DefaultTransport.RoundTrip(r)
		if err == nil && r.Method == http.MethodPost && posts.Add(1) <= 2 {
			response.Body.Close()
			return nil, io.ErrUnexpectedEOF
		}
		return response, err
	})}, nil)
	receipts := must(w.SubmitAll(t.Context(), "crm", []client.Job{{Delay: time.Hour}, {Delay: time.Hour}}))
	if depth := w.node.Status(t, "crm").Depth; depth != 2 || receipts[0].State != client.Duplicate || !receipts[1].Accepted() {
		t.Errorf("depth %d, receipts %+v", depth, receipts)
	}
}

func TestRefusalsForGood(t *testing.T) {
	w := start(t, client.Options{}, func(c *route.Config) { c.MaxJobBytes = 4 })
	receipts := must(w.SubmitAll(t.Context(), "crm", []client.Job{{ID: "a"}, {Path: "/../x"}, {Body: []byte("large")}, {ID: "a", Path: "/other"}, {}}))
	for i, want := range []error{nil, client.ErrInvalid, client.ErrTooLarge, client.ErrConflict, nil} {
		check(t, receipts[i].Err(), want)
	}
	p := w.Producer("crm")
	check(t, p.Add(t.Context(), client.Job{Body: []byte("large")}, nil), nil)
	check(t, p.Close(t.Context()), client.ErrTooLarge)
	_, err := w.SubmitAll(t.Context(), "absent", []client.Job{{}})
	check(t, err, client.ErrUnknownRoute)
}

func TestOrderIsKeptThroughEveryKindOfPushBack(t *testing.T) {
	for name, c := range map[string]struct {
		key    string
		jobs   int
		change func(*route.Config)
	}{
		"backpressure": {"", 300, func(*route.Config) {}},
		"http_503":     {"", 300, func(c *route.Config) { c.Backpressure.Signal = route.Signal503 }},
		"full depth":   {"", 300, func(c *route.Config) { c.Backpressure.Enabled = false }},
		"a full key":   {"k", 45, func(c *route.Config) { c.OverflowAction = route.DeadLetter }},
		"ingress limit": {"", 45, func(c *route.Config) {
			c.IngressLimit = &route.IngressLimit{Rate: limit.Rate{Count: 20, Period: time.Second}}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, client.Options{}, func(config *route.Config) {
				config.MaxQueueDepth, config.MaxInFlight = 40, 1
				c.change(config)
			})
			jobs := make([]client.Job, c.jobs)
			for i := range jobs {
				jobs[i] = client.Job{Key: c.key, Body: []byte(strconv.Itoa(i))}
			}
			for _, r := range must(w.SubmitAll(t.Context(), "crm", jobs)) {
				if r.State != client.Queued {
					t.Fatalf("receipt %+v", r)
				}
			}
			for i, got := range w.partner.Arrivals(t, c.jobs) {
				if got.Body != strconv.Itoa(i) {
					t.Fatalf("arrival %d is job %s", i, got.Body)
				}
			}
			if letters := w.node.Status(t, "crm").DeadLetters; letters != 0 {
				t.Errorf("%d dead letters", letters)
			}
		})
	}
}

func TestHeldJobsHoldUpNoOthers(t *testing.T) {
	w, ctx := start(t, client.Options{}, func(c *route.Config) { c.MaxQueueDepth = 20 }), t.Context()
	check(t, w.Pause(ctx, "crm"), nil)
	p := w.Producer("crm")
	var closed atomic.Int64
	for range 15 {
		check(t, p.Add(ctx, client.Job{Key: "full"}, func(_ client.Receipt, err error) {
			if err != nil && strings.Contains(err.Error(), "closed") {
				closed.Add(1)
			}
		}), nil)
	}
	for range 7 {
		must(p.Submit(ctx, client.Job{Key: "other"}))
	}
	// Backpressure is on. It stops this job, though the route would accept it, but not one of priority high.
	brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	abandoned, err := p.Submit(brief, client.Job{})
	check(t, err, context.DeadlineExceeded)
	must(p.Submit(ctx, client.Job{Priority: queue.High}))
	check(t, p.Close(brief), context.DeadlineExceeded)
	_, err = w.Job(ctx, "crm", abandoned.ID)
	check(t, err, client.ErrNotFound)
	if depth := w.node.Status(t, "crm").Depth; depth != 18 || closed.Load() != 5 {
		t.Errorf("depth %d, and %d jobs failed", depth, closed.Load())
	}
}

func TestStoreThatStaysAwayIsAnError(t *testing.T) {
	w := start(t, client.Options{RetryFor: 100 * time.Millisecond}, nil)
	p := w.Producer("crm")
	must(p.Submit(t.Context(), client.Job{}))
	apitest.Await(t, "the job", func() bool { return w.node.Status(t, "crm").Depth == 0 })
	_ = w.node.Backend.Close()
	_, err := p.Submit(t.Context(), client.Job{})
	check(t, err, client.ErrUnavailable)
	check(t, p.Close(t.Context()), nil)
}
