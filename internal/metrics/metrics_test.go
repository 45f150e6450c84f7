package metrics_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/egressshaper/egress-shaper/internal/api/apitest"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func scrape(node *apitest.Node) string {
	recorder := httptest.NewRecorder()
	node.Metrics.Handler().ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return recorder.Body.String()
}

// await waits for one scrape that has a line starting with each text.
func await(t *testing.T, node *apitest.Node, lines ...string) (text string) {
	t.Helper()
	lacking := ""
	defer func() {
		if t.Failed() {
			t.Log("no line starts with", lacking)
		}
	}()
	apitest.Await(t, "the metrics", func() bool {
		text = scrape(node)
		for _, lacking = range lines {
			if !strings.Contains(text, "\n"+lacking) {
				return false
			}
		}
		return true
	})
	return text
}

func TestSeriesStartAtZeroAndFollowTheTraffic(t *testing.T) {
	partner := apitest.StartPartner(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/bad" {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	config := apitest.Route("crm", partner.URL)
	config.MaxQueueDepth = 3
	node := apitest.Start(t, apitest.Options{Routes: []route.Config{config}})
	await(t, node,
		`shaper_jobs_accepted_total{route="crm"} 0`, `shaper_jobs_refused_total{reason="overflow",route="crm"} 0`,
		`shaper_requests_sent_total{outcome="throttled",route="crm"} 0`, `shaper_dead_letters_total{reason="unknown",route="crm"} 0`,
		`shaper_queue_max_depth{route="crm"} 3`, `shaper_rate_limit_per_second{route="crm"} 100000`, `shaper_in_flight{route="crm"} 0`,
		`shaper_oldest_job_age_seconds{route="crm"} 0`, `shaper_breaker_open{route="crm"} 0`, `shaper_route_owned{route="crm"} 1`,
		`shaper_route_has_owner{route="crm"} 1`, "shaper_store_up 1", "shaper_config_last_reload_successful 1")

	crm, _ := node.Engine.Route("crm")
	if err := crm.Pause(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, _, err := crm.Submit(t.Context(), "", []queue.Job{{ID: "id-1", Key: "tenant-1"}, {}, {Path: "/bad"}, {Path: "/over"}, {Path: "/.."}}); err != nil {
		t.Fatal(err)
	}
	await(t, node, `shaper_queue_depth{route="crm"} 3`, `shaper_backpressure_active{route="crm"} 1`, `shaper_route_paused{route="crm"} 1`,
		`shaper_jobs_accepted_total{route="crm"} 3`, `shaper_jobs_refused_total{reason="overflow",route="crm"} 1`,
		`shaper_jobs_refused_total{reason="invalid",route="crm"} 1`, `shaper_dead_letter_expiry_seconds{route="crm"} 86`)
	if err := crm.Resume(t.Context()); err != nil {
		t.Fatal(err)
	}
	text := await(t, node, `shaper_queue_depth{route="crm"} 0`, `shaper_requests_sent_total{outcome="delivered",route="crm"} 2`,
		`shaper_requests_sent_total{outcome="rejected",route="crm"} 1`, `shaper_dead_letters_total{reason="rejected",route="crm"} 1`,
		`shaper_dead_letters_held{class="failed",route="crm"} 1`, `shaper_dead_letters_held{class="refused",route="crm"} 1`,
		`shaper_queue_wait_seconds_count{route="crm"} 3`, `shaper_request_duration_seconds_count{route="crm"} 3`, `shaper_pacing_error_seconds_count{route="crm"} 3`)
	if strings.Contains(text, "tenant-1") || strings.Contains(text, "id-1") {
		t.Error("a metric carries a key or an id")
	}
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("%v %v", problems, err)
	}
}

func TestReloadAddsAndRemovesSeries(t *testing.T) {
	target := apitest.StartPartner(t, nil).URL
	old, fresh := apitest.Route("old", target), apitest.Route("fresh", target)
	node := apitest.Start(t, apitest.Options{Routes: []route.Config{old}, NoDrain: true})
	node.Metrics.Observe("old").Accepted(5)
	await(t, node, `shaper_jobs_accepted_total{route="old"} 5`, `shaper_route_has_owner{route="old"} 0`)
	reload := func(configs ...route.Config) {
		if err := node.Engine.Reload(t.Context(), configs); err != nil {
			t.Fatal(err)
		}
		node.Metrics.Reloaded(true)
	}
	reload(fresh)
	if text := await(t, node, `shaper_queue_depth{route="fresh"} 0`); strings.Contains(text, `route="old"`) {
		t.Error("the removed route still has series")
	}
	reload(fresh, old)
	node.Metrics.Reloaded(false)
	await(t, node, `shaper_jobs_accepted_total{route="old"} 0`, "shaper_config_last_reload_successful 0")
}

// hanging is a store that stops answering, as one behind a cut link does.
type hanging struct {
	queue.Backend
	cut atomic.Bool
}

type hangingStore struct {
	queue.Store
	backend *hanging
}

func (h *hanging) wait(ctx context.Context) error {
	if h.cut.Load() {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (h *hanging) Ping(ctx context.Context) error { return h.wait(ctx) }

func (h *hanging) Open(ctx context.Context, options queue.Options) (queue.Store, error) {
	store, err := h.Backend.Open(ctx, options)
	return hangingStore{store, h}, err
}

func (s hangingStore) State(ctx context.Context, bounds queue.Bounds) (queue.State, error) {
	if err := s.backend.wait(ctx); err != nil {
		return queue.State{}, err
	}
	return s.Store.State(ctx, bounds)
}

func TestScrapeDoesNotWaitForAStoreThatHangs(t *testing.T) {
	target := apitest.StartPartner(t, nil).URL
	var routes []route.Config
	for i := range 200 {
		routes = append(routes, apitest.Route(strings.Repeat("r", 1+i/26)+string(rune('a'+i%26)), target))
	}
	store := &hanging{Backend: apitest.Start(t, apitest.Options{Routes: routes[:1], NoDrain: true}).Backend}
	node := apitest.Start(t, apitest.Options{Routes: routes, Backend: store, NoDrain: true})
	store.cut.Store(true)
	apitest.Await(t, "the depth to go", func() bool { return !strings.Contains(scrape(node), "shaper_queue_depth{") })
	began := time.Now()
	await(t, node, "shaper_store_up 0", `shaper_jobs_accepted_total{route="ra"} 0`, `shaper_route_owned{route="ra"} 0`)
	if took := time.Since(began); took > 10*time.Second {
		t.Errorf("the scrape took %v, which is past Prometheus's default timeout", took)
	}
}
