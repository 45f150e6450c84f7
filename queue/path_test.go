package queue

import (
	"net/url"
	"path"
	"strings"
	"testing"
)

var escapingPaths = []string{
	"..", "../a", "/..", "/a/../../b", "/a/..?q", "/%2e%2e/a", "/%2E./a", "/.%2e", "/a%2f..%2fb", "/%252e%252e/a", "/%25252e%25252e",
	"/%25%32%65%25%32%65/a", "/%%32e%%32e/a", `/a\..\b`, `\\host`, `/\host`, "/a%5c..%5cb", "/a%255C..", "/..;/a", "/..;x=1/a", "/..%3b/a",
	"/..%3f/a", "/..#/a", "/.. /a", "/..%20", "/.%09./a", "/..%00/a", "/a%00.png", "/%c0%ae%c0%ae/a", "/..%c0%afa", "/%u002e%u002e/a",
	"/\uff0e\uff0e/a", "/%E2%80%A5/a", "//host/a", "///host", "http://host/a", "HTTPS://host", "https:/host", " http://host",
	"/a\r\nHost: b", "/a\tb", "/a?q=\n", "/a\x00", "/a\x7f", "/%" + strings.Repeat("25", maxDecodings+1) + "2e",
}

func TestPathCannotLeaveTheTarget(t *testing.T) {
	for _, given := range escapingPaths {
		if got, err := cleanPath(given); err == nil {
			t.Errorf("%q was taken, as %q", given, got)
		}
	}
}

func TestPathIsKeptOrEscaped(t *testing.T) {
	for _, kept := range []string{
		"", "/", "?a=1", "/a/", "/a//b", "/a/./b", "/a..b/...", "/compare/v1..v2", "/.well-known/x", "/projects/a%2Fb", "/users/CORP%5Cann",
		"/a%2520b", "/a?next=../b&u=http://h//x&w=a\\b", "/a?pct=100%&nl=%0A%00", "/fetch/http://h/x", "/a;v=1,2:run", "/a?f[x]={y}|z",
	} {
		if got, err := cleanPath(kept); err != nil || got != kept {
			t.Errorf("%q became %q, %v", kept, got, err)
		}
	}
	for given, want := range map[string]string{
		"invoices": "/invoices", "@host/a": "/@host/a", ".host": "/.host", ":8080/a": "/:8080/a", "things:batchGet": "/things:batchGet",
		"/a b?c=d e": "/a%20b?c=d%20e", "/café?q=ü": "/caf%C3%A9?q=%C3%BC", "/50% off": "/50%25%20off", "/100%": "/100%25",
		"/issue#5?c=#fff": "/issue%235?c=%23fff", "/\xff": "/%FF", "/a%2?b": "/a%252?b",
	} {
		if got, err := cleanPath(given); err != nil || got != want {
			t.Errorf("%q became %q, %v; want %q", given, got, err, want)
		}
	}
}

// FuzzPath judges by net/url and path.Clean, undoing one layer of escapes after another.
func FuzzPath(f *testing.F) {
	for _, seed := range append([]string{"/a b/é?q=%", "a%2Fb", "/%25zz"}, escapingPaths...) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		clean, err := cleanPath(given)
		if err != nil {
			return
		}
		if again, err := cleanPath(clean); err != nil || again != clean {
			t.Fatalf("%q became %q and then %q, %v", given, clean, again, err)
		}
		u, err := url.Parse("https://partner.example/v2" + clean)
		if err != nil || u.Host != "partner.example" || u.Fragment != "" || strings.ContainsFunc(clean, func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Fatalf("%q became %q, which reads as %#v, %v", given, clean, u, err)
		}
		for seen, last := u.Path, ""; seen != last && err == nil; {
			if resolved := path.Clean(strings.ReplaceAll(seen, `\`, "/")); !strings.HasPrefix(resolved+"/", "/v2/") {
				t.Fatalf("%q reaches %q", given, resolved)
			}
			last = seen
			seen, err = url.PathUnescape(seen)
		}
	})
}
