package dashboard

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func get(path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer
}

// It follows the page's references as a browser would, so a missing file and an unused one both fail.
func TestThePageLoadsEveryFileUnderThePolicy(t *testing.T) {
	reference := regexp.MustCompile(`(?:"assets/|from "\./)([\w.]+)"`)
	loaded := map[string]bool{}
	for next := []string{"/"}; len(next) > 0; next = next[1:] {
		path := next[0]
		if loaded[path] {
			continue
		}
		loaded[path] = true
		answer := get(path)
		header := answer.Header()
		if answer.Code != http.StatusOK || header.Get("Content-Type") == "" || header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s: %d %v", path, answer.Code, header)
		}
		if csp := header.Get("Content-Security-Policy"); !strings.Contains(csp, "default-src 'none'") || regexp.MustCompile(`unsafe|[*:]`).MatchString(csp) {
			t.Errorf("%s has the policy %q", path, csp)
		}
		for _, match := range reference.FindAllStringSubmatch(answer.Body.String(), -1) {
			next = append(next, "/assets/"+match[1])
		}
	}
	assets, err := fs.Glob(files, "assets/*")
	if err != nil || len(assets) == 0 {
		t.Fatal("no assets:", err)
	}
	for _, name := range assets {
		if !loaded["/"+name] {
			t.Errorf("nothing loads %s", name)
		}
	}
}

func TestNothingElseIsServed(t *testing.T) {
	for _, path := range []string{"/assets/", "/assets", "/assets/missing.js", "/assets/../dashboard.go"} {
		if code := get(path).Code; code != http.StatusNotFound {
			t.Errorf("%s: %d", path, code)
		}
	}
}
