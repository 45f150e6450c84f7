//go:build brokers

package browser

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/partner"
)

const routeRows = "table.routes tbody tr"

func (b *tab) firstRoutes(names ...string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`[...document.querySelectorAll("table.routes a")].slice(0, %d).map(a => a.innerText).join() === %q`, len(names), strings.Join(names, ",")))
}

func TestTwoHundredRoutes(t *testing.T) {
	config := "rate: 1/h\nmax_queue_depth: 20\nroutes:\n"
	for i := range 200 {
		config += fmt.Sprintf("  - name: partner-%d\n", i+1)
	}
	s := serve(t, startPartner(t), config)
	b := open(t, s, "")
	b.count(routeRows, 200)
	b.firstRoutes("partner-1", "partner-2", "partner-3")

	s.pause("partner-120")
	s.pause("partner-177")
	s.submit("partner-177", 20, "{}")
	s.submit("partner-64", 1, failsOnce)
	s.submit("partner-3", 9, "{}")
	b.firstRoutes("partner-177", "partner-120", "partner-64", "partner-3", "partner-1")
	b.see(routeRows, "The queue is full")
	b.until(`document.title === "(2) Shaper"`)
	b.picture("200-routes")

	b.click("#only-trouble")
	b.count(routeRows, 2)
	b.click("#only-trouble")
	// KeyEvent would type the slash even though the page has taken the key.
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	check(t, err)
	b.press("PARTNER-19")
	b.count(routeRows, 11)
	b.press(" nothing")
	b.see("main", "No route matches")
	b.press(strings.Repeat(kb.Backspace, len("nothing")) + kb.Enter)
	b.see("h1", "partner-19")
}

func TestItSaysWhatHoldsEachRoute(t *testing.T) {
	p, throttling := startPartner(t), startPartner(t)
	throttling.Mode(partner.Reply{Status: http.StatusTooManyRequests, Headers: []string{"Retry-After: 600"}}, time.Hour)
	config := fmt.Sprintf(`
rate: 100/s
routes:
  - {name: capped, rate: 6/min}
  - {name: tenants, limits: [{rate: 1/min, per: key}]}
  - {name: failing, circuit_breaker: {failures: 2}}
  - {name: throttled, target: %q}
  - {name: slow, max_in_flight: 2}
  - {name: later}
  - {name: flooded, rate: 1/s, max_queue_depth: 5000}
  - {name: removed}`, throttling.URL())
	s := serve(t, p, config)
	b := open(t, s, "")
	s.submit("capped", 100, "{}")
	s.submit("tenants", 150, `{"key":"megastore"}`)
	s.submit("failing", 9, `{"path":"/?status=502"}`)
	s.submit("throttled", 9, "{}")
	s.submit("slow", 9, `{"path":"/?delay=100s"}`)
	s.submit("later", 9, `{"delay":"1h"}`)
	s.submit("removed", 9, `{"delay":"1h"}`)
	s.configure(p, strings.TrimSuffix(config, "  - {name: removed}"))
	s.Signal(syscall.SIGHUP)
	b.see(".orphans", "removed: 9 jobs")

	for !eval[bool](b, `document.body.innerText.includes("Growing")`) {
		s.submit("flooded", 30, "{}") // it overflows, and so fails, if the page never notices
		b.readings(1)
	}
	b.picture("states")
	for _, want := range [][]string{
		{"flooded", "the queue is full in", "over the cap", "ingress_limit"},
		{"capped", "the cap of 6/min", "For a shorter wait, raise rate"},
		{"tenants", "the limit of 1/min per key", "raise limits[0]"},
		{"failing", "circuit breaker is open", "502", "credentials"},
		{"throttled", "asked for a pause, which ends in", "lower rate"},
		{"slow", "2 requests waiting for a reply", "Raise max_in_flight"},
		{"later", "9 jobs asked to be sent later"},
	} {
		b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("location.hash = '#/routes/%s'", want[0])))
		b.see("h1", want[0])
		b.see("#advice", want[1:]...)
		b.picture(want[0])
		if want[0] == "tenants" {
			b.see("#keys", "megastore", "held by the limit of 1/min per key")
		}
	}
}

func TestByKeyboardAlone(t *testing.T) {
	s := serve(t, startPartner(t), "rate: 100/s\nroutes: [{name: a}, {name: b}, {name: c}]")
	s.submit("c", 2, failsOnce)
	s.await("c", nodetest.Status{DeadLetters: 2})
	b := open(t, s, "")
	b.firstRoutes("c", "a", "b")

	// The focus stays on a row that moves up, and on one that moves down.
	const rowB = `table a[href$="/b"]`
	b.tabTo(rowB)
	s.pause("b")
	b.firstRoutes("b", "c", "a")
	b.focused(rowB + ":focus-visible")
	s.pause("a")
	b.firstRoutes("a", "b", "c")
	b.focused(rowB + ":focus-visible")

	b.press(kb.Tab + kb.Enter)
	b.see("h1:focus", "c")
	b.tabTo("#pause")
	b.press(kb.Enter)
	b.see("#pause:focus-visible:not([aria-disabled])", "Resume")
	b.readings(2)
	b.press(" ")
	b.see("#pause:focus-visible:not([aria-disabled])", "Pause")

	b.tabTo("#traffic .plot")
	b.press(kb.ArrowLeft + kb.ArrowLeft)
	b.see("#traffic h2", "s ago")

	b.tabTo("table.letters button")
	b.press(kb.Enter)
	b.focused("#close")
	b.press(kb.Escape)
	b.readings(1)
	b.focused("table.letters button")

	b.press(kb.Enter)
	b.tabTo("#purge-one")
	b.press(kb.Enter)
	b.focused("#cancel")
	b.press(kb.Tab + kb.Enter)
	b.count(letterRows, 1)
	b.focused("#letters h2")
	s.await("c", nodetest.Status{DeadLetters: 1})
}

func TestThemesAndNarrowScreens(t *testing.T) {
	long := strings.Repeat("a_long_name", 5)
	s := serve(t, startPartner(t), "rate: 250000/day\nroutes: [{name: crm}, {name: "+long+"}]")
	s.submit(long, 1, `{"id":"`+long+long+`","path":"/`+long+long+`?status=422"}`)
	s.submit(long, 1, `{"key":"`+long+long+`","delay":"1h"}`)
	b := open(t, s, "")

	const dark = `Number(/\d+/.exec(getComputedStyle(document.documentElement).backgroundColor)) < 128`
	for scheme, want := range map[string]string{"light": "!(" + dark + ")", "dark": dark} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		check(t, err)
		b.until(want)
	}
	before := eval[bool](b, dark)
	b.click("#theme")
	b.do(chromedp.Reload())
	b.until(fmt.Sprintf("(%s) !== %t", dark, before))

	fits := func(view string) {
		for _, width := range []int64{320, 800, 1100} {
			b.do(chromedp.EmulateViewport(width, 800))
			b.picture(fmt.Sprint(view, "-", width))
			if eval[bool](b, `[document.documentElement, ...document.querySelectorAll("dialog[open], dialog[open] .body")].some(e => e.scrollWidth > e.clientWidth)`) {
				t.Errorf("the %s scrolls sideways at %d px", view, width)
			}
		}
	}
	b.count(routeRows, 2)
	fits("overview")
	b.click(`table a[href$="name"]`)
	b.count(letterRows, 1)
	b.see("#keys", long)
	fits("route")
	b.click("table.letters button")
	fits("letter")
}
