package client_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/api"
	"github.com/egressshaper/egress-shaper/internal/api/apitest"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/client"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// world is a shaper with the route crm, whose partner rejects the path /bad.
type world struct {
	*client.Client
	node    *apitest.Node
	partner *apitest.Partner
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func start(t *testing.T, options client.Options, change func(*route.Config)) *world {
	w := &world{partner: apitest.StartPartner(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v2/bad" {
			http.Error(w, "no", http.StatusBadRequest)
		}
	})}
	config := apitest.Route("crm", w.partner.URL+"/v2")
	if change != nil {
		change(&config)
	}
	options.Token = "secret"
	auth := api.Auth{Tokens: []api.Token{{Name: "test", Token: "secret", Role: api.Admin}}}
	w.node = apitest.Start(t, apitest.Options{Routes: []route.Config{config}, API: api.Options{Auth: auth}})
	w.Client = must(client.New(w.node.URL+"/", options))
	t.Cleanup(w.Close)
	return w
}

func TestImportsNoEngineAndNoBroker(t *testing.T) {
	imports := string(must(exec.Command("go", "list", "-deps", ".").Output()))
	for _, heavy := range []string{"redis", "kafka", "bbolt", "prometheus", "egress-shaper/shaper\n"} {
		if strings.Contains(imports, heavy) {
			t.Errorf("the client imports %s", heavy)
		}
	}
}

func TestFollowAndOperate(t *testing.T) {
	w, ctx := start(t, client.Options{}, nil), t.Context()
	check(t, w.Pause(ctx, "crm"), nil)
	must(w.SubmitAll(ctx, "crm", []client.Job{{ID: "a/b?c"}, {ID: ".."}, {ID: "bad1", Path: "/bad"}, {ID: "bad2", Path: "/bad"}}))
	if status := must(w.Route(ctx, "crm")); !status.Paused || status.Depth != 4 || len(must(w.Routes(ctx)).Routes) != 1 {
		t.Errorf("status %+v", status)
	}
	if state := must(w.Cancel(ctx, "crm", "..")).State; state != client.Cancelled || must(w.Job(ctx, "crm", "a/b?c")).State != client.Queued {
		t.Errorf("state %s", state)
	}
	check(t, w.Resume(ctx, "crm"), nil)
	if job := must(w.Wait(ctx, "crm", "a/b?c")); job.State != client.Delivered || job.Status != 200 {
		t.Errorf("job %+v", job)
	}
	for _, id := range []string{"bad1", "bad2"} {
		if job := must(w.Wait(ctx, "crm", id)); job.State != client.DeadLettered || string(job.Reply.Body()) != "no\n" {
			t.Errorf("job %+v", job)
		}
	}
	_, err := w.Cancel(ctx, "crm", "a/b?c")
	check(t, err, client.ErrFinished)
	_, err = w.Wait(ctx, "crm", "absent")
	check(t, err, client.ErrNotFound)
	check(t, w.Pause(ctx, "absent"), client.ErrUnknownRoute)

	first := must(w.DeadLetters(ctx, "crm", client.LetterQuery{Reason: queue.Rejected, Limit: 1}))
	second := must(w.DeadLetters(ctx, "crm", client.LetterQuery{Cursor: first.Next}))
	if len(first.DeadLetters) != 1 || len(second.DeadLetters) != 1 || must(w.DeadLetter(ctx, "crm", "bad2")).Reason != queue.Rejected {
		t.Errorf("pages %+v and %+v", first, second)
	}
	_, err = w.Purge(ctx, "crm", client.LetterFilter{IDs: []string{}})
	check(t, err, client.ErrInvalid)
	if purged := must(w.Purge(ctx, "crm", client.LetterFilter{IDs: []string{"bad1"}})); purged != 1 || must(w.Replay(ctx, "crm", client.LetterFilter{})).Letters != 1 {
		t.Errorf("purged %d", purged)
	}
}

func TestWrongAddresses(t *testing.T) {
	for _, address := range []string{"", "localhost:8080", "ftp://host", "http://user:hunter2@host", "http://host?hunter2"} {
		if _, err := client.New(address, client.Options{}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", address, err)
		}
	}
	stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }))
	c := must(client.New(stranger.URL, client.Options{RetryFor: 50 * time.Millisecond}))
	if receipts, err := c.SubmitAll(t.Context(), "crm", []client.Job{{}}); err == nil || receipts[0].Accepted() {
		t.Errorf("a stranger's 200 was taken for acceptance: %+v", receipts)
	}
	stranger.Close()
	receipts, err := c.SubmitAll(t.Context(), "crm", make([]client.Job, 20_000))
	check(t, err, client.ErrUnreachable)
	if receipts[0].ID == "" || receipts[0].Status != 0 || receipts[19_999].Status != 0 {
		t.Errorf("receipt %+v", receipts[0])
	}
}

func TestTransport(t *testing.T) {
	w := start(t, client.Options{}, nil)
	through := &http.Client{Transport: must(w.Transport("crm", w.partner.URL+"/v2/"))}
	request := must(http.NewRequest(http.MethodPut, w.partner.URL+"/v2/a%2Fb//c?q=%20", strings.NewReader("body")))
	request.Header.Set("Authorization", "Bearer theirs")
	response := must(through.Do(request)) //nolint:bodyclose // closed below
	response.Body.Close()
	got := w.partner.Arrivals(t, 1)[0]
	if got.URI != "/v2/a%2Fb//c?q=%20" || got.Body != "body" || got.Header.Get("Authorization") != "Bearer theirs" ||
		request.Header.Get(client.HeaderToken) != "" || response.Request.URL != request.URL {
		t.Errorf("the partner got %+v", got)
	}
	for path, want := range map[string]error{"/v2/bad": nil, "/v2/%2e%2e": client.ErrInvalid} {
		response := must(through.Get(w.partner.URL + path)) //nolint:bodyclose // closed below
		check(t, client.Refusal(response), want)
		response.Body.Close()
	}
	for _, outside := range []string{w.partner.URL + "/v20", w.node.URL + "/v2"} {
		if _, err := through.Get(outside); err == nil { //nolint:bodyclose // there is no response
			t.Errorf("%s was let through", outside)
		}
	}
}
