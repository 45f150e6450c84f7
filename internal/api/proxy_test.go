package api_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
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
		if got.Method != http.MethodPatch || got.Body != "\x00body" {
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

func TestRouteThatSignsRefusesABodyThatItCannotHold(t *testing.T) {
	w := start(t, nil, func(c *route.Config, _ *apitest.Options) {
		c.MaxJobBytes, c.Signing = 10, &route.Signing{Secret: "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz"}
	})
	w.do("POST", "/proxy/crm/a", "0123456789").want(200)
	w.do("POST", "/proxy/crm/a", "0123456789+").want(413, "max_job_bytes")
}

func TestDelayAndTTLApplyToCalls(t *testing.T) {
	slow := func(c *route.Config, _ *apitest.Options) { c.Rate = limit.Rate{Count: 1, Period: 30 * time.Minute} }
	onBothNodes(t, always(nil), slow, func(t *testing.T, w *world) {
		w.do("GET", "/proxy/crm/a", "", "Shaper-Delay: 1m").want(400, "Shaper-Delay")
		began := time.Now()
		w.do("GET", "/proxy/crm/a", "", "Shaper-Delay: 300ms").want(200)
		if took := time.Since(began); took < 300*time.Millisecond {
			t.Errorf("the call took only %v", took)
		}
		w.do("GET", "/proxy/crm/a", "", "Shaper-Max-Wait: 1h", "Shaper-TTL: 1m").want(429, "wait_too_long")
	})
}

func TestAStreamedBodyCostsItsWholeLength(t *testing.T) {
	byBytes := func(c *route.Config, _ *apitest.Options) {
		c.MaxJobBytes, c.DefaultCost = 10, &route.DefaultCost{PerBodyByte: 1}
		c.Limits = []route.Limit{{Rate: limit.Rate{Count: 1000, Period: time.Hour}, Algorithm: limit.TokenBucket, Unit: route.Cost}}
	}
	onBothNodes(t, always(nil), byBytes, func(t *testing.T, w *world) {
		body := strings.Repeat("x", 600)
		w.do("PUT", "/proxy/crm/a", body+body).want(400, "never fit")
		unmeasured := w.request("PUT", "/proxy/crm/a", io.MultiReader(strings.NewReader(body)))
		response, err := transport.RoundTrip(unmeasured) //nolint:bodyclose // read closes it
		if err != nil {
			t.Fatal(err)
		}
		w.read(response).want(400, "Shaper-Cost", "Content-Length")
		w.do("PUT", "/proxy/crm/a", body).want(200)
		w.do("PUT", "/proxy/crm/a", body).want(429, "wait_too_long")
	})
}
