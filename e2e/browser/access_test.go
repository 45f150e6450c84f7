//go:build brokers

package browser

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/egressshaper/egress-shaper/internal/nodetest"
)

const (
	withTokens = `
rate: 100/s
routes: [{name: crm}, {name: mail}]
auth:
  tokens:
    - {name: ann, token: admin-token-0123456789, role: admin}
    - {name: vic, token: viewer-token-0123456789, role: viewer}
    - {name: pat, token: producer-token-0123456789, role: producer, routes: [mail]}`
	actions = "#pause, #replay-all, #purge-all, #replay-one, #purge-one"
)

func openWithTokens(t *testing.T, s *shaper, fragment string) *tab {
	s.Token = "admin-token-0123456789"
	b := open(t, s, fragment)
	b.excused = []string{"status of 401"}
	return b
}

func (b *tab) signIn(token string) {
	b.t.Helper()
	b.focused("#token")
	b.do(chromedp.Evaluate[chromedp.Void]("document.activeElement.select()"))
	b.press(token + kb.Enter)
}

func TestSignIn(t *testing.T) {
	p := startPartner(t)
	s := serve(t, p, withTokens)
	b := openWithTokens(t, s, "#/routes/crm")
	b.signIn("wrong-token-0123456789")
	b.see("form", "does not know that token")
	b.picture("sign-in")
	b.signIn("two words")
	b.see("form", "no spaces")
	b.signIn(" " + s.Token + " ")
	b.see("h1", "crm")

	b.do(chromedp.Reload())
	b.see("#caller", "ann (admin)")
	traces := append(b.requests(), eval[string](b, "location.href + document.cookie + JSON.stringify(localStorage) + document.body.innerHTML"))
	if strings.Contains(strings.Join(traces, " "), "-token-") {
		t.Errorf("a token is in a URL, a cookie, lasting storage or the page: %q", traces)
	}

	// A token that is withdrawn takes what it showed with it.
	s.configure(p, strings.Replace(withTokens, "admin-token", "other-token", 1))
	s.Signal(syscall.SIGHUP)
	b.see("form", "does not know that token")
	b.until("sessionStorage.length === 0 && !document.body.innerText.includes('crm')")

	b.signIn("other-token-0123456789")
	b.click("#sign-out")
	b.until("sessionStorage.length === 0")
	b.count("#token", 1)
}

func TestRolesSeeOnlyWhatTheyMayDo(t *testing.T) {
	s := serve(t, startPartner(t), withTokens)
	b := openWithTokens(t, s, "#/routes/crm")
	s.submit("crm", 1, failsOnce)
	s.await("crm", nodetest.Status{DeadLetters: 1})

	for token, want := range map[string]int{"admin-token-0123456789": 5, "viewer-token-0123456789": 0} {
		b.signIn(token)
		b.click("table.letters button")
		b.see("dialog", "once-0")
		b.count(actions, want)
		b.click("#close")
		b.click("#sign-out")
	}

	b.signIn("producer-token-0123456789")
	b.see("h1", "No such route")
	b.click("main a")
	b.see("h1", "mail")
	b.readings(1)
	b.count(actions+", #letters", 0)
}

func TestBehindAProxyThatAddsAPrefix(t *testing.T) {
	s := serve(t, startPartner(t), "rate: 100/s")
	proxy := httptest.NewServer(http.StripPrefix("/tools/shaper", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Addr})))
	t.Cleanup(proxy.Close)
	s.URL = proxy.URL + "/tools/shaper"
	open(t, s, "").click("#pause")
	s.await("default", nodetest.Status{Paused: true})
}
