package api_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/api/apitest"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// onBothNodes runs a test on the owner, and again on a node that must pass calls to the owner.
func onBothNodes(t *testing.T, reply func() http.HandlerFunc, change func(*route.Config, *apitest.Options), test func(*testing.T, *world)) {
	for _, name := range []string{"owner", "other"} {
		t.Run(name, func(t *testing.T) {
			var options apitest.Options
			w := start(t, reply(), func(c *route.Config, o *apitest.Options) {
				if change != nil {
					change(c, o)
				}
				options = *o
			})
			if options.NoDrain = true; name == "other" {
				w = w.join(options)
			}
			test(t, w)
		})
	}
}

func always(reply http.HandlerFunc) func() http.HandlerFunc {
	return func() http.HandlerFunc { return reply }
}

func TestProxyChangesNothing(t *testing.T) {
	reply := func(w http.ResponseWriter, _ *http.Request) {
		header := w.Header()
		header["Content-Type"] = nil
		header["Set-Cookie"] = []string{"a=1", "b=2"}
		header.Set("Location", "/elsewhere")
		header.Set("Content-Encoding", "gzip")
		header.Set("X-RateLimit-Remaining", "7")
		header.Set("Shaper-Error", "not_owner")
		header.Set("Connection", "X-Hop")
		header.Set("X-Hop", "1")
		w.WriteHeader(http.StatusFound)
		_, _ = io.WriteString(w, "<html>\xff")
	}
	onBothNodes(t, always(reply), withTokens, func(t *testing.T, w *world) {
		const token = "Shaper-Token: secret-producer"
		w.do("PATCH", "/proxy/crm/a", "\x00body", token, "Authorization: Bearer theirs", "X-Many: 1", "X-Many: 2", "Shaper-Key: k", "User-Agent: ").
			want(302, "<html>\xff").with("Set-Cookie: a=1|b=2", "Location: /elsewhere", "Content-Encoding: gzip", "Content-Type: ", "Content-Length: 7",
			"X-RateLimit-Remaining: 7", "X-RateLimit-Limit: ", "Shaper-Error: ", "Shaper-Forwarded: ", "X-Hop: ")
		got := w.partner.Arrivals(t, 1)[0]
		if got.Method != "PATCH" || got.Body != "\x00body" {
			t.Errorf("the partner got %+v", got)
		}
		wantHeaders(t, got.Header, "Authorization: Bearer theirs", "X-Many: 1|2", "Idempotency-Key: ", "Content-Type: ", "Accept-Encoding: ")
		for name := range got.Header {
			if strings.HasPrefix(name, "Shaper-") {
				t.Errorf("%s reached the partner", name)
			}
		}
		for i, path := range []string{"", "/", "?a=1", "/a?", "/a%2Fb/%7e%41", "/a//b///", "/./a/.", "/a;v=1/{x}|y?q=a+b%20c&&q=%zz;?/../"} {
			w.raw("GET /proxy/crm" + path + " HTTP/1.1\r\nHost: localhost\r\n" + token + "\r\nAuthorization: Bearer secret-producer\r\n\r\n").want(302)
			got := w.partner.Arrivals(t, i+2)[i+1]
			if got.URI != "/v2"+path {
				t.Errorf("%q reached the partner as %q", path, got.URI)
			}
			wantHeaders(t, got.Header, "Authorization: ")
		}
		w.do("HEAD", "/proxy/crm/a", "", token).want(302).with("Content-Length: 7")
		for _, path := range []string{"/../x", "/%2e%2e/x", "//host/x"} {
			w.do("GET", "/proxy/crm"+path, "", token).want(400).with("Shaper-Error: invalid")
		}
		w.do("GET", "/proxy/crm/a", "", token, "Shaper-Max-Wait: soon").want(400, "Shaper-Max-Wait")
	})
}

func TestProxyStreamsPastItsTimeoutsUntilTheCallerLeaves(t *testing.T) {
	next, left := make(chan string), make(chan bool, 2)
	reply := func(w http.ResponseWriter, r *http.Request) {
		for w.Header().Set("Content-Type", "text/event-stream"); ; {
			_ = http.NewResponseController(w).Flush()
			select {
			case text := <-next:
				_, _ = io.WriteString(w, text)
			case <-r.Context().Done():
				left <- true
				return
			}
		}
	}
	onBothNodes(t, always(reply), impatient, func(t *testing.T, w *world) {
		response := w.open(w.request("POST", "/proxy/crm/chat", strings.NewReader("{}")))
		lines := bufio.NewReader(response.Body)
		for _, text := range []string{"data: 1\n", "data: 2\n"} {
			time.Sleep(500 * time.Millisecond)
			next <- text
			if got, err := lines.ReadString('\n'); got != text {
				t.Fatalf("got %q, %v", got, err)
			}
		}
		response.Body.Close()
		apitest.Await(t, "the partner's connection to close", func() bool { return len(left) == 1 })
		<-left
	})
}

func TestReplyThatIsCutShortDoesNotLookWhole(t *testing.T) {
	reply := func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "part")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	onBothNodes(t, always(reply), nil, func(t *testing.T, w *world) {
		response := w.open(w.request("GET", "/proxy/crm/a", nil))
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); string(body) != "part" || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %q, %v", body, err)
		}
	})
}

func TestThrottledCallGoesAgainOnlyIfItsBodyWasHeld(t *testing.T) {
	throttleFirst := func() http.HandlerFunc {
		var seen sync.Map
		return func(w http.ResponseWriter, r *http.Request) {
			if _, again := seen.LoadOrStore(r.URL.Path, true); !again {
				w.Header().Set("Retry-After-Ms", "20")
				http.Error(w, "slow down", http.StatusTooManyRequests)
			}
		}
	}
	small := func(c *route.Config, _ *apitest.Options) { c.MaxJobBytes = 50_000 }
	onBothNodes(t, throttleFirst, small, func(t *testing.T, w *world) {
		arrived := 0
		for _, c := range []struct{ size, length, sends, status int }{
			{50_000, 50_000, 2, 200}, {50_000, -1, 2, 200}, {50_001, -1, 1, 429}, {3 << 20, 3 << 20, 1, 429}, {3 << 20, -1, 1, 429},
		} {
			body := strings.Repeat("0123456789", c.size/10+1)[:c.size]
			request := w.request("POST", fmt.Sprintf("/proxy/crm/%d", arrived), strings.NewReader(body))
			request.ContentLength = int64(c.length)
			w.send(request).want(c.status).with("Shaper-Error: ")
			got := w.partner.Arrivals(t, arrived+c.sends)[arrived:]
			if arrived += c.sends; len(got) != c.sends || got[len(got)-1].Body != body {
				t.Errorf("%+v: %d sends, the last of %d bytes", c, len(got), len(got[len(got)-1].Body))
			}
		}
	})
}

func TestCallThatCannotBeServedInTimeIsRefused(t *testing.T) {
	slow := func(c *route.Config, _ *apitest.Options) { c.Rate = limit.Rate{Count: 1, Period: time.Hour} }
	onBothNodes(t, always(nil), slow, func(t *testing.T, w *world) {
		w.do("GET", "/proxy/crm/a", "").want(200)
		got := w.do("GET", "/proxy/crm/b", "", "Shaper-Max-Wait: 30m").want(429).with("Shaper-Error: wait_too_long")
		if wait, _ := time.ParseDuration(got.header.Get("Retry-After") + "s"); wait < 55*time.Minute {
			t.Errorf("Retry-After is %v", wait)
		}
	})
}

func TestPartnerFailuresSayWhetherTheCallLeft(t *testing.T) {
	w := start(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, nil)
	w.do("GET", "/proxy/crm/a", "").want(502).with("Shaper-Error: partner_failed")
	if n := len(w.partner.Arrivals(t, 1)); n != 1 {
		t.Errorf("sent %d times", n)
	}
	gone := httptest.NewServer(nil)
	gone.Close()
	w = start(t, nil, func(c *route.Config, _ *apitest.Options) { c.Target = gone.URL })
	w.do("GET", "/proxy/crm/a", "").want(502).with("Shaper-Error: partner_unreachable")
}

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

	// An owner that dies with a call may have sent it, so only a call that is safe to repeat goes again.
	leadsTo.Store(new(http.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hops.Load() == 1 {
			panic(http.ErrAbortHandler)
		}
		owner.API.ServeHTTP(w, r)
	}))))
	hops.Store(0)
	w.do("POST", "/proxy/crm/once", "").want(502).with("Shaper-Error: owner_lost")
	hops.Store(0)
	w.do("POST", "/proxy/crm/keyed", "", "Idempotency-Key: k").want(200)
	if got := w.partner.Arrivals(t, 1); len(got) != 1 || got[0].URI != "/v2/keyed" {
		t.Errorf("the partner got %+v", got)
	}
}

func TestRouteThatSignsRefusesABodyThatItCannotHold(t *testing.T) {
	w := start(t, nil, func(c *route.Config, _ *apitest.Options) {
		c.MaxJobBytes, c.Signing = 10, &route.Signing{Secret: "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz"}
	})
	w.do("POST", "/proxy/crm/a", "0123456789").want(200)
	w.do("POST", "/proxy/crm/a", "0123456789+").want(413, "max_job_bytes")
}
