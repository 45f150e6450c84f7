package api_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/api/apitest"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// later starts a call and returns a function that waits for its answer.
func (w *world) later(ctx context.Context, method, path string) func() answer {
	var response *http.Response
	var err error
	var calling sync.WaitGroup
	request := w.request(method, path, nil, "Shaper-Max-Wait: 5m").WithContext(ctx)
	calling.Go(func() { response, err = transport.RoundTrip(request) }) //nolint:bodyclose // read closes it
	return func() answer {
		if calling.Wait(); err != nil {
			return answer{t: w.t, body: err.Error()}
		}
		return w.read(response)
	}
}

// occupied returns a partner that holds the call /busy until release is closed.
func occupied(release chan struct{}) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v2/busy" {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
	}
}

func (w *world) awaitCalls(n int) {
	apitest.Await(w.t, fmt.Sprint(n, " waiting calls"), func() bool { return w.Status(w.t, "crm").Calls == n })
}

func TestCallerThatHangsUpUsesNoSlot(t *testing.T) {
	release := make(chan struct{})
	owner := start(t, occupied(release), func(c *route.Config, _ *apitest.Options) { c.MaxInFlight, c.MaxWaiting = 1, 2 })
	w := owner.join(apitest.Options{NoDrain: true})
	busy := w.later(t.Context(), "GET", "/proxy/crm/busy")
	w.partner.Arrivals(t, 1)
	ctx, hangUp := context.WithCancel(t.Context())
	gone, kept := w.later(ctx, "GET", "/proxy/crm/gone"), w.later(t.Context(), "GET", "/proxy/crm/kept")
	owner.awaitCalls(2)
	w.do("GET", "/proxy/crm/extra", "").want(429).with("Shaper-Error: too_many_waiting")
	hangUp()
	gone().want(0, "canceled")
	owner.awaitCalls(1)
	close(release)
	busy().want(200)
	kept().want(200)
	if got := w.partner.Arrivals(t, 2); len(got) != 2 || got[1].URI != "/v2/kept" {
		t.Errorf("the partner got %+v", got)
	}
}

func TestCallRidesOutATakeover(t *testing.T) {
	first := start(t, occupied(nil), func(c *route.Config, _ *apitest.Options) { c.MaxInFlight = 1 })
	w := first.join(apitest.Options{NoDrain: true})
	busy := first.later(t.Context(), "GET", "/proxy/crm/busy")
	w.partner.Arrivals(t, 1)
	waiting := w.later(t.Context(), "POST", "/proxy/crm/waiting")
	first.awaitCalls(1)
	first.StopEngine()
	busy().want(502)
	w.do("GET", "/proxy/crm/hasty", "", "Shaper-Max-Wait: 50ms").want(503).with("Shaper-Error: no_owner")
	first.join(apitest.Options{})
	waiting().want(200)
	if got := w.partner.Arrivals(t, 2); len(got) != 2 {
		t.Errorf("the partner got %+v", got)
	}
}

func TestOwnerAtAWrongAddress(t *testing.T) {
	var leadsTo atomic.Pointer[http.Handler]
	var hops atomic.Int64
	address := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hops.Add(1)
		(*leadsTo.Load()).ServeHTTP(w, r)
	}))
	defer address.Close()
	owner := start(t, nil, func(_ *route.Config, o *apitest.Options) { o.AdvertiseURL = address.URL })
	w := owner.join(apitest.Options{NoDrain: true})

	leadsTo.Store(new(http.Handler(w.API)))
	w.do("GET", "/proxy/crm/loop", "", "Shaper-Max-Wait: 200ms").want(503).with("Shaper-Error: no_owner")
	if n := hops.Swap(0); n == 0 || n > 10 {
		t.Errorf("the call went round %d times", n)
	}
	leadsTo.Store(new(http.NotFoundHandler()))
	w.do("GET", "/proxy/crm/stranger", "").want(502, "advertise_url")

	// An owner that dies with a call may have sent it, so no kind of call goes again.
	leadsTo.Store(new(http.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hops.Load() == 1 {
			panic(http.ErrAbortHandler)
		}
		owner.API.ServeHTTP(w, r)
	}))))
	for _, method := range []string{"POST", "GET", "DELETE"} {
		for _, header := range []string{"Accept: */*", "Idempotency-Key: k"} {
			hops.Store(1) // leaves an idle connection, on which net/http would send a call again by itself
			w.do("GET", "/proxy/crm/warm", "").want(200)
			hops.Store(0)
			w.do(method, "/proxy/crm/once", "", header).want(502).with("Shaper-Error: owner_lost")
		}
	}
	if got := w.partner.Arrivals(t, 6); len(got) != 6 {
		t.Errorf("the partner got %+v", got)
	}
}
