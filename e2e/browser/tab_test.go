//go:build brokers

package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/egressshaper/egress-shaper/internal/child"
)

// tab is the dashboard, open in the browser. At the test's end it fails if the page has asked any
// other origin for anything, or has written to the console.
type tab struct {
	t   *testing.T
	ctx context.Context
	// excused are texts of the console's messages that the test has brought about.
	excused []string

	mu        sync.Mutex
	requested []string
}

func open(t *testing.T, s *shaper, fragment string) *tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(chromium)
	b := &tab{t: t, ctx: ctx}
	check(t, chromedp.Listen(ctx, func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.requested = append(b.requested, sent.Request.URL)
		}
	}))
	var logged []string
	var reading sync.WaitGroup
	console := chromedp.Console(ctx)
	reading.Go(func() {
		for message, err := range console {
			if err != nil {
				return
			}
			logged = append(logged, message.String())
		}
	})
	t.Cleanup(func() {
		closeTab()
		reading.Wait()
		for _, message := range logged {
			if !slices.ContainsFunc(b.excused, func(text string) bool { return strings.Contains(message, text) }) {
				t.Errorf("the console says: %s", message)
			}
		}
		for _, url := range b.requests() {
			if !strings.HasPrefix(url, s.URL+"/") {
				t.Errorf("the page asked for %s", url)
			}
		}
		if len(b.requests()) == 0 {
			t.Error("no request was seen, not even the page's")
		}
	})
	b.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(s.URL+"/"+fragment))
	return b
}

func (b *tab) requests() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requested)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, child.Patience)
	defer cancel()
	check(b.t, chromedp.Do(ctx, steps...))
}

func eval[T any](b *tab, script string) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, child.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%.200s: %v", script, err)
	}
	return value
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// until waits for a script to be true.
func (b *tab) until(script string) {
	b.t.Helper()
	check(b.t, child.Await(func() error {
		if eval[bool](b, "(async () => Boolean(await ("+script+")))()") {
			return nil
		}
		time.Sleep(100 * time.Millisecond)
		return fmt.Errorf("never true: %s\nthe page says:\n%.2500s", script, eval[string](b, "document.body.innerText"))
	}))
}

// see waits until the first element that a selector finds shows each text.
func (b *tab) see(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf("document.querySelector(%s)?.innerText.includes(%s)", quote(selector), quote(text)))
	}
}

// count waits until a selector finds that many elements.
func (b *tab) count(selector string, want int) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelectorAll(%s).length === %d", quote(selector), want))
}

func (b *tab) focused(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.activeElement.matches(%s)", quote(selector)))
}

// click uses the mouse, once the element is there and can be used.
func (b *tab) click(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%s)?.matches(':not([aria-disabled])')", quote(selector)))
	at := eval[[2]float64](b, fmt.Sprintf(`(() => {
		const element = document.querySelector(%s);
		element.scrollIntoView({block: "center"});
		const box = element.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})()`, quote(selector)))
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// tabTo presses Tab until an element has the focus, and checks that each stop on the way shows it.
func (b *tab) tabTo(selector string) {
	b.t.Helper()
	for range 40 {
		b.press(kb.Tab)
		if stop := eval[string](b, `(e => e !== document.body && getComputedStyle(e).outlineStyle === "none" ? e.outerHTML : "")(document.activeElement)`); stop != "" {
			b.t.Errorf("the focus cannot be seen on %.200s", stop)
		}
		if eval[bool](b, fmt.Sprintf("document.activeElement.matches(%s)", quote(selector))) {
			return
		}
	}
	b.t.Fatalf("Tab does not reach %s", selector)
}

// readings waits until the page has read the routes that many more times.
func (b *tab) readings(more int) {
	b.t.Helper()
	for range more {
		last := eval[float64](b, pageState+".then(state => state.readAt)")
		b.until(fmt.Sprintf("%s.then(state => state.readAt > %f)", pageState, last+0.001))
	}
}

const pageState = `import("./assets/state.js").then(module => module.state)`

// picture saves a screenshot in the directory that SCREENSHOTS names, if it is set.
func (b *tab) picture(name string) {
	b.t.Helper()
	if dir := os.Getenv("SCREENSHOTS"); dir != "" {
		png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		check(b.t, err)
		check(b.t, os.WriteFile(filepath.Join(dir, name+".png"), png, 0o600))
	}
}
