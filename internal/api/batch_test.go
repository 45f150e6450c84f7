package api_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/api"
	"github.com/egressshaper/egress-shaper/internal/api/apitest"
	"github.com/egressshaper/egress-shaper/shaper/client"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

type receipt struct {
	client.Receipt
	Line int `json:"line"`
}

// summary gives each answer of a batch as id:status, with @line for a refusal.
func (a answer) summary() (summary []string) {
	for line := range strings.Lines(a.body) {
		r := decode[receipt](a.t, line)
		summary = append(summary, strings.TrimSuffix(fmt.Sprintf("%s:%d@%d", r.ID, r.Status, r.Line), "@0"))
	}
	return summary
}

func (a answer) wantSummary(want ...string) {
	a.t.Helper()
	if got := a.want(200).summary(); !slices.Equal(got, want) {
		a.t.Errorf("got %q, want %q", got, want)
	}
}

func batchHead(length int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\n%s\r\nContent-Length: %d\r\n\r\n", jobs, ndjson, length)
}

func TestBadLinesSpareTheirNeighbours(t *testing.T) {
	lines := []string{
		"\ufeff", `{"id":"a"}`, "", " \t", `{"id":"b",`, `{"id":"c","body":"` + strings.Repeat("x", 100_001) + `"}`,
		`{"body":"` + strings.Repeat("x", 2<<20) + `"}`, `{"id":"d","body":"` + strings.Repeat("y", 100_000) + `"}`, `[{}]`, `{"id":"a"}`, `{"id":"e"}`,
	}
	for _, ending := range []string{"\n", "\r\n"} {
		for _, known := range []bool{true, false} {
			w := undrained(t, func(c *route.Config) { c.MaxJobBytes = 100_000 })
			request := w.request("POST", jobs, strings.NewReader(strings.Join(lines, ending)), "Content-Type: Application/JSONL; charset=utf-8")
			if !known {
				request.ContentLength = -1
			}
			w.send(request).wantSummary("a:202", ":400@5", "c:413@6", ":413@7", "d:202", ":400@9", "a:200", "e:202")
			if depth := w.Status(t, "crm").Depth; depth != 3 {
				t.Errorf("depth %d, want 3", depth)
			}
			apitest.Await(t, "the memory to be given back", func() bool { return w.API.BudgetUsed() == 0 })
		}
	}
}

func TestEmptyBatch(t *testing.T) {
	w := undrained(t, nil)
	w.do("POST", jobs, "", ndjson).wantSummary()
	w.do("POST", jobs, "\r\n\r\n", ndjson).wantSummary()
}

func TestIdempotencyKeyNumbersTheJobsOfABatch(t *testing.T) {
	w := undrained(t, nil)
	w.do("POST", jobs, "{}\n{}\n{\"id\":\"own\"}\n{}", ndjson, "Idempotency-Key: k").wantSummary("k:1:202", "k:2:202", "own:202", "k:4:202")
	w.do("POST", jobs, "{}\n\n{}\n", ndjson, "Idempotency-Key: k").wantSummary("k:1:200", "k:2:200")
}

// The answers are several times what the sockets hold, and what the spool keeps in memory.
func TestClientThatWritesAllBeforeItReads(t *testing.T) {
	const n = 30_000
	w := undrained(t, func(c *route.Config) { c.MaxQueueDepth = n })
	var body strings.Builder
	for i := range n {
		fmt.Fprintf(&body, "{\"id\":\"%0250d\"}\n", i)
	}
	got := w.raw(batchHead(body.Len()) + body.String()).want(200).summary()
	if len(got) != n {
		t.Fatalf("%d answers", len(got))
	}
	for i, one := range got {
		if one != fmt.Sprintf("%0250d:202", i) {
			t.Fatalf("answer %d is %s", i, one)
		}
	}
}

func TestBatchStopsWhereItsAnswersCannotBeHeld(t *testing.T) {
	w := undrained(t, nil)
	t.Setenv("TMPDIR", t.TempDir()+"/absent")
	body := strings.Repeat("x\n", 50_000) + "{}\n"
	got := w.raw(batchHead(len(body))+body).want(200, "send smaller batches").summary()
	if last := got[len(got)-1]; last != fmt.Sprintf(":413@%d", len(got)) || w.Status(t, "crm").Depth != 0 {
		t.Errorf("the last of %d answers is %s", len(got), last)
	}
}

func TestJobsOfASlowPipeAreQueuedAsTheyCome(t *testing.T) {
	w := start(t, nil, nil)
	conn := w.dial()
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\n%s\r\nTransfer-Encoding: chunked\r\n\r\n", jobs, ndjson)
	for i := range 3 {
		fmt.Fprintf(conn, "b\r\n{\"id\":\"%d\"}\n\r\n", i)
		w.partner.Arrivals(t, i+1)
	}
	_, _ = io.WriteString(conn, "0\r\n\r\n")
	w.readFrom(conn).wantSummary("0:202", "1:202", "2:202")
}

func TestCutOffBatchTakesOnlyWholeLines(t *testing.T) {
	w := undrained(t, nil)
	conn := w.dial()
	_, _ = io.WriteString(conn, batchHead(100)+"{\"id\":\"a\"}\n{\"id\":\"b\"}")
	_ = conn.CloseWrite()
	if got := w.readFrom(conn).want(200, "cut short").summary(); len(got) != 2 || got[1] != ":400@2" {
		t.Errorf("got %q", got)
	}
	w.do("GET", jobs+"/b", "").want(404)
}

func impatient(_ *route.Config, o *apitest.Options) {
	o.Adjust = func(s *api.Server) { s.SetPatience(400 * time.Millisecond) }
}

func TestStalledClientsAreLetGo(t *testing.T) {
	w := start(t, nil, impatient)
	for _, path := range []string{jobs, "/async/crm/x", "/proxy/crm/x"} {
		w.raw("POST "+path+" HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n{").want(408, "stalled")
	}
	w.raw(batchHead(100)+"{").want(200, `"status":408`)
	conn := w.dial()
	_, _ = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHo")
	if _, err := io.ReadAll(conn); err != nil {
		t.Errorf("the connection was not closed: %v", err)
	}
}

func TestLargeBodiesShareABudget(t *testing.T) {
	w := start(t, nil, nil)
	w.API.Budget(1<<20, 1<<20)
	large := strings.Repeat("x", 100_000)
	w.do("POST", jobs, `{"body":"`+large+`"}`).want(503, `"busy"`).with("Retry-After: 1")
	w.do("POST", jobs, `{"id":"a"}`+"\n"+`{"body":"`+large+`"}`+"\n\n{}", ndjson).wantSummary("a:202", ":503@2", ":503@4")
	w.partner.Arrivals(t, 1)
	w.do("POST", "/proxy/crm/streamed", large).want(200)
	if got := w.partner.Arrivals(t, 2)[1]; got.Body != large {
		t.Errorf("the partner got %d bytes", len(got.Body))
	}
	w.API.Budget(1, 0)
	w.do("POST", jobs, `{"body":"`+large+`"}`).want(202)
}
