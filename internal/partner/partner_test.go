package partner

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func start(t *testing.T, options Options) *Partner {
	t.Helper()
	p, err := Start("127.0.0.1:0", options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// ask gives a status of zero where no reply came.
func ask(p *Partner, uri string) (status int, header http.Header, body string) {
	res, err := http.Post(p.URL()+uri, "text/plain", strings.NewReader("hello"))
	if err != nil {
		return 0, nil, ""
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	return res.StatusCode, res.Header, string(text)
}

func TestScriptedReplies(t *testing.T) {
	p := start(t, Options{Detail: true})
	before := time.Now()
	status, header, body := ask(p, "/a?status=503&header=Retry-After:2&reply=busy")
	if status != 503 || header.Get("Retry-After") != "2" || body != "busy" {
		t.Errorf("got %d %v %q", status, header, body)
	}
	if a := p.Arrivals("/a")[0]; string(a.Body) != "hello" || a.Status != 503 || a.Time().Before(before) || a.Time().After(time.Now()) {
		t.Errorf("recorded %+v", a)
	}
	for _, step := range []struct {
		uri  string
		want int
	}{
		{"/b?status=500&times=2", 500}, {"/b?status=500&times=2", 500}, {"/b?status=500&times=2", 200},
		{"/c?drop", 0},
		{"/_partner/mode?for=1h&status=401", 200}, {"/d", 401},
		{"/_partner/mode?for=0s", 200}, {"/d", 200},
		{"/_partner/other", 404},
	} {
		if got, _, _ := ask(p, step.uri); got != step.want {
			t.Errorf("%s gave %d, want %d", step.uri, got, step.want)
		}
	}
	var report Report
	_, _, body = ask(p, "/_partner/report?prefix=/b")
	if err := json.Unmarshal([]byte(body), &report); err != nil || report.Arrivals != 3 || report.Distinct != 1 || p.Count() != 7 {
		t.Errorf("report %s (%v) of %d arrivals", body, err, p.Count())
	}
	ask(p, "/_partner/reset")
	if _, _, body = ask(p, "/_partner/log"); body != "[]\n" {
		t.Errorf("after a reset the log is %s", body)
	}
}

func TestCapGoesByArrivalTimeNotByReadingOrder(t *testing.T) {
	p := start(t, Options{Cap: 2})
	for _, step := range []struct {
		ms   int64
		want int
	}{{500, 200}, {0, 200}, {999, 429}, {1500, 200}, {1000, 200}, {1999, 429}, {2000, 200}} {
		if got := p.receive(step.ms*1e6, httptest.NewRequest(http.MethodGet, "/", nil), nil).status(); got != step.want {
			t.Errorf("at %d ms: %d, want %d", step.ms, got, step.want)
		}
	}
}

func TestReport(t *testing.T) {
	var arrivals Arrivals
	for _, ms := range []int64{0, 500, 505, 1000, 2000} {
		arrivals = append(arrivals, Arrival{At: ms * 1e6, URI: "/a"})
	}
	arrivals[4].URI, arrivals[4].Status = "/b", http.StatusTooManyRequests
	want := Report{
		Arrivals: 5, Distinct: 2, Throttled: 1, PerSecond: 2, UseOfCap: 0.5, Worst1s: 3, Worst100ms: 2, Worst10ms: 2,
		GapErrorP50us: 250_000, GapErrorP99us: 750_000, MinGapMs: 5, MaxGapMs: 1000,
	}
	if got := arrivals.Report(4); got != want {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestCloseEndsHeldReplies(t *testing.T) {
	p := start(t, Options{Latency: time.Hour})
	got := make(chan int)
	go func() {
		status, _, _ := ask(p, "/")
		got <- status
	}()
	for p.Count() == 0 {
		time.Sleep(time.Millisecond)
	}
	p.Close()
	if status := <-got; status != 0 {
		t.Errorf("got a reply, %d", status)
	}
}
