//go:build brokers

package browser

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/egressshaper/egress-shaper/internal/nodetest"
)

const (
	letterRows = "table.letters tbody tr"
	// failsOnce is rejected, and delivered when it is replayed.
	failsOnce = `{"id":"once-#","path":"/#?status=422&times=1"}`
)

func TestPauseAndResume(t *testing.T) {
	p := startPartner(t)
	s := serve(t, p, "rate: 100/s\nmax_queue_depth: 20")
	b := open(t, s, "")
	b.see("h1", "default") // the only route needs no list
	b.see("#advice", "nothing to send")

	b.click("#pause")
	s.await("default", nodetest.Status{Paused: true})
	s.submit("default", 18, "{}")
	b.see("#advice", "paused", "slow down until the depth is under 14", "Resume it")
	b.see("#depth", "Jobs 18", "Resume 14 (70%)", "Backpressure 17 (85%)")
	b.picture("paused")
	if p.Count() != 0 {
		t.Errorf("%d requests left a paused route", p.Count())
	}

	b.click("#pause")
	s.await("default", nodetest.Status{})
	b.see("#depth", "Jobs 0")
	b.see("#pause", "Pause")
}

func TestBrowseReplayAndPurge(t *testing.T) {
	p := startPartner(t)
	s := serve(t, p, "rate: 500/s\nretry: {max_attempts: 1}")
	s.submit("default", 25, failsOnce)
	s.await("default", nodetest.Status{DeadLetters: 25})
	s.submit("default", 3, `{"id":"../down/#","path":"/#?status=500"}`)
	s.await("default", nodetest.Status{DeadLetters: 28})
	b := open(t, s, "")

	b.count(letterRows, 20)
	b.click("#next")
	b.count(letterRows, 8)
	b.click("#previous")
	b.count(letterRows, 20)

	first := eval[string](b, `document.querySelector("table.letters button").innerText`)
	b.click("table.letters button")
	b.see("dialog", first, "rejected", "422")
	b.click("#replay-one")
	b.see(".notice", "1 letter will re-enter")
	s.await("default", nodetest.Status{DeadLetters: 27})
	if tries := p.Arrivals("/" + strings.TrimPrefix(first, "once-") + "?status=422"); len(tries) != 2 {
		t.Errorf("the partner got %s %d times", first, len(tries))
	}

	b.do(chromedp.Focus(chromedp.CSS("#reason")))
	b.press("exh")
	b.count(letterRows, 3)
	b.click("table.letters button")
	b.click("#purge-one")
	b.click("#confirm")
	b.count(letterRows, 2)

	b.click("#purge-all")
	b.see("dialog", "Purge every exhausted letter from default?")
	b.picture("confirm")
	b.click("#cancel")
	b.readings(2)
	s.await("default", nodetest.Status{DeadLetters: 26})
	b.click("#purge-all")
	b.click("#confirm")
	b.see(".notice", "Purged 2 letters")
	s.await("default", nodetest.Status{DeadLetters: 24})

	b.do(chromedp.Focus(chromedp.CSS("#reason")))
	b.press(kb.Home)
	b.count(letterRows, 20)
	b.click("#replay-all")
	b.click("#confirm")
	s.await("default", nodetest.Status{})
	b.see("#letters", "There are none")
	if p.Count() != 25+3+25 {
		t.Errorf("the partner got %d requests", p.Count())
	}
}

func TestAJobsTextStaysTextAndItsCredentialsAreMasked(t *testing.T) {
	const (
		markup = `<img src=x onerror=alert(1)><b id=injected>`
		secret = "s3cr3t-value"
		body   = `{"b":9007199254740993,"1":12.50,"job":{"body":"}\",]"}}`
	)
	s := serve(t, startPartner(t), "rate: 100/s\nstore_credentials: true")
	id := strings.ReplaceAll(markup, " ", "/")
	path := "/?status=422&api_key=" + secret + "&reply=" + url.QueryEscape("reply "+markup)
	s.submit("default", 1, fmt.Sprintf(`{"id":%q,"key":%q,"path":%q,"headers":{"Authorization":%q,"X-Note":%q},"body":%q}`,
		id, id, path, secret, "header "+markup, "body "+markup))
	s.await("default", nodetest.Status{DeadLetters: 1})
	s.submit("default", 1, `{"path":"/?status=422","body":`+body+`}`)
	s.submit("default", 1, fmt.Sprintf(`{"key":%q,"delay":"1h"}`, id))
	s.await("default", nodetest.Status{Depth: 1, DeadLetters: 2})

	b := open(t, s, "")
	b.see("#keys", id)
	b.see("table.letters", id, "api_key=***")
	b.click("table.letters button")
	b.see("dialog", id, "header "+markup, "body "+markup, "reply "+markup, "Authorization: ***")
	b.picture("letter")
	b.count("#injected, img:not(.brand img)", 0)
	if page := eval[string](b, "document.documentElement.outerHTML"); strings.Contains(page, secret) {
		t.Error("the credential is in the page")
	}

	b.click("#close")
	b.click(letterRows + ":last-child button")
	b.see("dialog", body)
}
