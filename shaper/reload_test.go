package shaper_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func callback(name string) func(*route.Config) {
	return func(c *route.Config) { c.CallbackRoute = name }
}

func TestReload(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ctx := t.Context()
		n := w.drainer("a", configOf("crm", "1/h"), configOf("old", "1/h"), configOf("empty", "1/h"))
		n.submit(jobs("j", 11, queue.Job{})...)
		submit(t, n.engine.Routes()[1], jobs("j", 5, queue.Job{})...)
		time.Sleep(time.Second)

		fast := configOf("crm", "10/s", func(c *route.Config) { c.DedupeWindow = time.Minute })
		for cause, routes := range map[string][]route.Config{
			"no permission":  {fast, configOf("unopenable", "1/s")},
			"nowhere":        {fast, configOf("new", "1/s", callback("nowhere"))},
			"callback_route": {configOf("x", "1/s", callback("y")), configOf("y", "1/s", callback("x"))},
		} {
			if err := n.engine.Reload(ctx, routes); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: %v", cause, err)
			}
		}
		expect(t, "after failed reloads", fmt.Sprint(len(n.engine.Routes()), " ", n.status().Rate), "3 1/h")

		expect(t, "reload", n.engine.Reload(ctx, []route.Config{fast, configOf("new", "10/s")}), nil)
		added, _ := n.engine.Route("new")
		submit(t, added, jobs("j", 3, queue.Job{})...)
		time.Sleep(2 * time.Second)
		expect(t, "arrivals", fmt.Sprint(len(w.partner.Arrivals("/crm")), len(w.partner.Arrivals("/new")), len(w.partner.Arrivals("/old"))), "11 3 1")
		expect(t, "orphans", fmt.Sprint(must(n.engine.Orphans(ctx))), "[{old 4 0}]")

		expect(t, "reload", n.engine.Reload(ctx, []route.Config{configOf("old", "10/s")}), nil)
		time.Sleep(2 * time.Second)
		expect(t, "the kept jobs", len(w.partner.Arrivals("/old")), 5)
	})
}

// slowBackend takes a while to open a route, as a broker does.
type slowBackend struct{ queue.Backend }

func (b slowBackend) Open(ctx context.Context, options queue.Options) (queue.Store, error) {
	time.Sleep(100 * time.Millisecond)
	return b.Backend.Open(ctx, options)
}

func TestRoutesOpenConcurrently(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		routes := make([]route.Config, 1000)
		for i := range routes {
			routes[i] = configOf(fmt.Sprint("r", i), "1/s")
		}
		began := time.Now()
		engine := must(shaper.New(t.Context(), shaper.Options{Backend: slowBackend{w}, Routes: routes}))
		expect(t, "under 5 s, where one by one takes 100", time.Since(began) < 5*time.Second, true)
		expect(t, "the last status", must(engine.Statuses(t.Context()))[999].Name, "r999")
	})
}

func TestAFullCallbackRouteLosesNothingAndStallsNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		n := w.drainer("a", configOf("crm", "100/s", callback("hooks")), configOf("hooks", "1/s", depth(4), func(c *route.Config) {
			c.DeadLetterQueue.AutoReplay, c.DeadLetterQueue.MaxEntries = true, 1
		}))
		n.submit(append(jobs("j", 29, queue.Job{}), queue.Job{ID: "bad", Path: "/?status=404&reply=gone"})...)
		time.Sleep(time.Second)
		expect(t, "the source's depth", n.status().Depth, 0)
		time.Sleep(time.Minute)
		outcomes := map[string]string{}
		for _, arrival := range w.partner.Arrivals("/hooks") {
			var outcome struct {
				ID, State string
				Reply     struct {
					Status int
					Body   string
				}
			}
			expect(t, "JSON", json.Unmarshal(arrival.Body, &outcome), nil)
			outcomes[outcome.ID] += fmt.Sprint(outcome.State, outcome.Reply)
		}
		expect(t, "outcomes", len(outcomes), 30)
		expect(t, "a delivered job", outcomes["j28"], "delivered{200 }")
		expect(t, "a rejected job", outcomes["bad"], "dead_lettered{404 gone}")
	})
}

func TestACallbackIsNotDoubledWhenFinishingIsRepeated(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		calls := 0
		engine := must(shaper.New(ctx, shaper.Options{
			Backend: w, Dial: w.network.Dial, Log: slog.New(slog.DiscardHandler),
			Routes: []route.Config{configOf("crm", "10/s", callback("hooks")), configOf("hooks", "10/s")},
			Finish: func(_ context.Context, jobs []observe.Finished) error {
				if jobs[0].Route == "crm" {
					if calls++; calls < 4 {
						return errors.New("not now")
					}
				}
				return nil
			},
		}))
		submit(t, engine.Routes()[0], queue.Job{})
		expect(t, "run", engine.Run(ctx), nil)
		expect(t, "tries and callbacks", [2]int{calls, len(w.partner.Arrivals("/hooks"))}, [2]int{4, 1})
	})
}
