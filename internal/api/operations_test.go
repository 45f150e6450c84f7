package api_test

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/api"
	"github.com/egressshaper/egress-shaper/internal/api/apitest"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/client"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const letters = crm + "/dead-letters"

func TestUnknownPathsAndMethodsAreProblems(t *testing.T) {
	w := undrained(t, nil)
	w.do("GET", "/v2/nothing", "").want(404, "openapi.yaml")
	w.do("GET", "/", "").want(404)
	w.do("GET", "/v1/routes/absent", "").want(404, "unknown_route")
	w.do("GET", "/proxy/", "").want(404, "unknown_route")
	w.do("GET", jobs, "").want(405).with("Allow: POST")
	w.do("PUT", jobs+"/a", "").want(405).with("Allow: GET, HEAD, DELETE")
	w.do("GET", crm+"?verbose=1", "").want(400, `"field":"verbose"`)
}

func TestJobStateWaitAndCancel(t *testing.T) {
	w := start(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, "made")
	}, nil)
	w.do("POST", crm+"/pause", "").want(200, `"paused":true`)
	w.do("POST", jobs, "{\"id\":\"a/b\"}\n{\"id\":\"..\"}", ndjson).want(200)
	w.do("GET", jobs+"/a%2Fb?wait=20ms", "").want(200, `"state":"queued"`)
	w.do("DELETE", jobs+"/%2E%2E", "").want(200, `"state":"cancelled"`)
	if status := decode[client.RouteStatus](t, w.do("GET", crm, "").want(200).body); !status.Paused || status.HeldBy != "paused" || status.Depth != 1 {
		t.Errorf("status %+v", status)
	}
	w.do("POST", crm+"/resume", "").want(200, `"paused":false`)
	w.do("GET", jobs+"/a%2Fb?wait=1m", "").want(200, `"state":"delivered"`, `"status":201`, `"body":"made"`)
	w.do("DELETE", jobs+"/a%2Fb", "").want(409, `"state":"delivered"`)
	w.do("GET", jobs+"/absent", "").want(404)
	w.do("DELETE", jobs+"/absent", "").want(404)
	w.do("GET", jobs+"/a?wait=30", "").want(400, "unit")
	w.do("GET", jobs+"/a?wait=1h", "").want(400, "5m")
}

// withLetters returns a world with three rejected letters, and a switch that mends its partner.
func withLetters(t *testing.T) (*world, *atomic.Bool) {
	mended := new(atomic.Bool)
	w := start(t, func(w http.ResponseWriter, _ *http.Request) {
		if !mended.Load() {
			http.Error(w, "\xffno", http.StatusBadRequest)
		}
	}, func(c *route.Config, _ *apitest.Options) {
		c.StoreCredentials, c.DeadLetterQueue.RetentionHours = true, new(1.0)
	})
	w.do("POST", jobs, `{"id":"a","path":"/x?page=2&api_key=hunter2","headers":{"Authorization":"Bearer hunter2","X-Trace":"7"},"body":{"n":12.50}}`+
		"\n{\"id\":\"replay\"}\n{\"id\":\"c\"}", ndjson).want(200)
	apitest.Await(t, "three letters", func() bool { return w.Status(t, "crm").DeadLetters == 3 })
	return w, mended
}

func TestLettersAreListedMaskedAndReplayedWhole(t *testing.T) {
	w, mended := withLetters(t)
	decode[client.RouteList](t, w.do("GET", "/v1/routes", "").want(200, `"next_expiry_ms"`).body)
	w.do("GET", letters+"/a", "").want(200, `"reason":"rejected"`, `"X-Trace":"7"`, `"Authorization":"***"`, "page=2", "12.50", `"body_base64":"/25vCg=="`).without("hunter2")
	w.do("GET", jobs+"/a", "").want(200, `"state":"dead_lettered"`, `"reply":{"status":400`)
	w.do("GET", letters+"/replay", "").want(200, `"id":"replay"`)
	w.do("GET", letters+"/absent", "").want(404)
	w.do("GET", letters+"?reason=expired&limit=&cursor=", "").want(200, `"dead_letters":[]`)
	first := decode[client.LetterPage](t, w.do("GET", letters+"?limit=2", "").want(200).without("hunter2").body)
	second := decode[client.LetterPage](t, w.do("GET", letters+"?limit=2&cursor="+first.Next, "").want(200).without("hunter2").body)
	if len(first.DeadLetters) != 2 || len(second.DeadLetters) != 1 || second.Next != "" {
		t.Errorf("pages %+v and %+v", first, second)
	}
	for _, query := range []string{"reason=rejectd", "limit=0", "limit=1001", "limit=x", "cursor=x", "page=2"} {
		w.do("GET", letters+"?"+query, "").want(400)
	}

	mended.Store(true)
	w.do("POST", letters+"/replay", `{"ids":["a","absent"]}`).want(200, `"replayed":1`, `"not_found":["absent"]`)
	if got := w.partner.Arrivals(t, 4)[3]; got.Header.Get("Authorization") != "Bearer hunter2" || !strings.HasSuffix(got.URI, "hunter2") {
		t.Errorf("the partner got %+v", got)
	}
	w.do("POST", letters+"/replay", `{}`).want(200, `"replayed":2`)
	w.partner.Arrivals(t, 6)
}

func TestAFailedFilterNeverMeansEveryLetter(t *testing.T) {
	w, _ := withLetters(t)
	for _, call := range []string{"DELETE " + letters, "POST " + letters + "/purge", "POST " + letters + "/replay"} {
		method, path, _ := strings.Cut(call, " ")
		for _, query := range []string{"reason=rejectd", "reason=", "reason", "resaon=rejected", "limit=1", "reason=expired&reason=rejected", "reason=expired;x", "reason=%zz"} {
			w.do(method, path+"?"+query, "").want(400)
		}
		for _, body := range []string{
			`{"reason":"rejectd"}`, `{"reason":""}`, `{"reason":null}`, `{"ids":[]}`, `{"ids":null}`, `{"ids":"a"}`, `{"id":"a"}`, `null`, `["a"]`,
			`reason=expired`, `{}{"reason":"expired"}`, `{"reason":"expired","reason":"rejected"}`,
		} {
			w.do(method, path, body).want(400)
		}
		w.do(method, path+"?reason=rejected", `{"ids":["a"]}`).want(400)
	}
	w.do("DELETE", letters+"/", "").want(404)
	w.do("DELETE", letters+"?id=", "").want(200, `"purged":0`)
	w.do("DELETE", letters, `{"reason":"expired"}`).want(200, `"purged":0`)
	w.do("DELETE", letters+"/absent", "").want(404)
	w.do("DELETE", letters+"/a", "").want(200, `"purged":1`)
	w.do("DELETE", letters+"?id=c&id=a", "").want(200, `"purged":1`)
	w.do("DELETE", letters, "").want(200, `"purged":1`)
}

func TestUnreadableLettersAreMaskedToo(t *testing.T) {
	w := undrained(t, nil)
	store, err := w.Backend.Open(t.Context(), w.config.StoreOptions())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	var stored []queue.Letter
	for _, record := range []string{
		`{"pth":"/kept","headers":{"Authorization": "Bearer \"hunter2","X-Api-Key":["hunter2","hunter2"]}}`,
		`{"path":"/kept?access_token=hunter2","headers":[["Accept","json"],["Cookie","hunter2"]],`,
		`{'path': '/kept', 'headers': {'authorization': 'hunter2`,
	} {
		stored = append(stored, queue.DamagedLetter("crm", queue.NewID(), []byte(record), io.ErrUnexpectedEOF))
	}
	if _, err := store.AddLetters(t.Context(), stored, w.config.LetterBounds()); err != nil {
		t.Fatal(err)
	}
	if got := w.do("GET", letters, "").want(200, `"unreadable":true`).without("hunter2"); strings.Count(got.body, "/kept") != 3 {
		t.Errorf("too much was masked: %s", got.body)
	}
}

func TestEventsFollowTheTokensScope(t *testing.T) {
	w := start(t, nil, withTokens)
	const admin = "Shaper-Token: secret-admin"
	response := w.open(w.request("GET", "/v1/events", nil, "Shaper-Token: secret-scoped"))
	defer response.Body.Close()
	wantHeaders(t, response.Header, "Content-Type: text/event-stream")
	w.do("POST", crm+"/pause", "", admin).want(200)
	w.do("POST", "/v1/routes/mail/pause", "", admin).want(200)
	paused := false
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		data, isData := strings.CutPrefix(lines.Text(), "data: ")
		if !isData {
			continue
		}
		if err := matches("Event", data); err != nil || !strings.Contains(data, `"route":"mail"`) || paused && strings.Contains(data, `"pause","on":false`) {
			t.Fatalf("event %s: %v", data, err)
		}
		if !paused && strings.Contains(data, `"kind":"pause","on":true`) {
			// The stream must end with the token, or this loop would not.
			paused = true
			w.API.SetAuth(api.Auth{Tokens: tokens.Tokens[:3]})
			w.do("POST", "/v1/routes/mail/resume", "", admin).want(200)
		}
	}
	if !paused {
		t.Error("the stream ended before the pause")
	}
}

func TestDrainEndsStreamsAndWaits(t *testing.T) {
	w := undrained(t, nil)
	w.do("POST", jobs, `{"id":"a"}`).want(202)
	stream := w.open(w.request("GET", "/v1/events", nil)) //nolint:bodyclose // read closes it
	waiting := w.dial()
	_, _ = io.WriteString(waiting, "GET "+jobs+"/a?wait=5m HTTP/1.1\r\nHost: localhost\r\n\r\n")
	w.do("GET", "/readyz", "").want(200)
	w.API.Drain()
	w.read(stream).want(200)
	w.readFrom(waiting).want(200, `"queued"`)
	w.do("GET", "/readyz", "").want(503, "stopping")
	w.do("GET", "/healthz", "").want(200)
}

func TestStoreAway(t *testing.T) {
	w := undrained(t, nil)
	_ = w.Backend.Close()
	w.do("POST", jobs, "{}").want(503, `"unavailable"`)
	w.do("POST", jobs, "{}\n{}", ndjson).want(200, `"status":503`).without(`"status":202`)
	w.do("GET", jobs+"/a", "").want(503)
	w.do("POST", crm+"/pause", "").want(503)
	apitest.Await(t, "readyz to fail", func() bool { return w.do("GET", "/readyz", "").status == 503 })
	w.do("GET", "/healthz", "").want(200)
}
