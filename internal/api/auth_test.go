package api_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/api"
	"github.com/egressshaper/egress-shaper/internal/api/apitest"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

var tokens = api.Auth{Tokens: []api.Token{
	{Name: "p", Token: "secret-producer", Role: api.Producer},
	{Name: "v", Token: "secret-viewer", Role: api.Viewer},
	{Name: "a", Token: "secret-admin", Role: api.Admin},
	{Name: "s", Token: "secret-scoped", Role: api.Admin, Routes: []string{"mail"}},
}}

var dashboard = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, "page "+r.URL.Path) })

func withTokens(c *route.Config, o *apitest.Options) {
	o.API.Auth, o.API.Dashboard = tokens, dashboard
	o.Routes = append(o.Routes, apitest.Route("mail", c.Target))
}

func TestEveryEndpointAgainstEveryRole(t *testing.T) {
	const everyone = "open"
	allowed := map[string]string{
		"GET /healthz": everyone, "GET /readyz": everyone, "GET /openapi.yaml": everyone, "GET /": everyone, "GET /assets/a.js": everyone,
		"GET /metrics":                                "viewer admin scoped",
		"GET /v1/whoami":                              "producer viewer admin scoped",
		"GET /v1/events":                              "producer viewer admin scoped",
		"GET /v1/routes":                              "producer viewer admin scoped",
		"GET /v1/routes/{route}":                      "producer viewer admin",
		"GET /v1/routes/{route}/backpressure":         "producer viewer admin",
		"POST /v1/routes/{route}/pause":               "admin",
		"POST /v1/routes/{route}/resume":              "admin",
		"POST /v1/routes/{route}/jobs":                "producer admin",
		"GET /v1/routes/{route}/jobs/{id}":            "producer viewer admin",
		"DELETE /v1/routes/{route}/jobs/{id}":         "producer admin",
		"GET /v1/routes/{route}/dead-letters":         "viewer admin",
		"GET /v1/routes/{route}/dead-letters/{id}":    "viewer admin",
		"DELETE /v1/routes/{route}/dead-letters":      "admin",
		"DELETE /v1/routes/{route}/dead-letters/{id}": "admin",
		"POST /v1/routes/{route}/dead-letters/purge":  "admin",
		"POST /v1/routes/{route}/dead-letters/replay": "admin",
		"POST /async/{route}/x":                       "producer admin",
		"GET /proxy/{route}/x":                        "producer admin",
	}
	w := start(t, nil, withTokens)
	for _, pattern := range w.API.Patterns() {
		if allowed[pattern] == "" {
			t.Errorf("%s is not in this test", pattern)
		}
	}
	for pattern, roles := range allowed {
		method, path, _ := strings.Cut(strings.NewReplacer("{route}", "crm", "{id}", "x").Replace(pattern), " ")
		relayed := strings.HasPrefix(path, "/async") || strings.HasPrefix(path, "/proxy")
		for _, who := range []string{"producer", "viewer", "admin", "scoped", "wrong", "absent"} {
			for _, form := range []string{"Shaper-Token: ", "Authorization: bearer "} {
				header := form + "secret-" + who
				if who == "absent" {
					header = "Accept: */*"
				}
				want := 403
				switch {
				case roles == everyone:
					want = 0
				case who == "wrong" || who == "absent" || relayed && form != "Shaper-Token: ":
					want = 401
				case slices.Contains(strings.Fields(roles), who):
					want = 0
				}
				response := w.open(w.request(method, path, strings.NewReader("{}"), header))
				response.Body.Close()
				got := response.StatusCode
				if got/100 == 2 || response.Header.Get("Shaper-Error") == "not_found" {
					got = 0
				}
				if got != want {
					t.Errorf("%s with %s: got %d, want %d", pattern, header, response.StatusCode, want)
				}
			}
		}
		w.do("POST", crm+"/resume", "", "Shaper-Token: secret-admin").want(200)
	}
}

func TestScopedTokenSeesOnlyItsRoutes(t *testing.T) {
	w := start(t, nil, withTokens)
	const scoped = "Shaper-Token: secret-scoped"
	w.do("GET", "/v1/routes", "", scoped).want(200, `"mail"`).without("crm")
	w.do("GET", "/v1/routes", "", "Shaper-Token: secret-viewer").want(200, `"mail"`, `"crm"`)
	w.do("GET", "/metrics", "", scoped).want(200, `route="mail"`).without("crm")
	w.do("GET", "/metrics?route=crm", "", scoped).want(403)
	w.do("GET", "/v1/routes/absent", "", scoped).want(403)
	w.do("GET", "/v1/routes/absent", "", "Shaper-Token: nope").want(401).without("nope").with(`WWW-Authenticate: Bearer realm="shaper"`)
	w.do("GET", "/v1/whoami", "", scoped).want(200, `"role":"admin"`, `"routes":["mail"]`).without("secret")
}

func TestTokensAreReplacedLive(t *testing.T) {
	w := start(t, nil, withTokens)
	w.API.SetAuth(api.Auth{Tokens: []api.Token{{Name: "n", Token: "fresh", Role: api.Viewer}}})
	w.do("GET", crm, "", "Shaper-Token: secret-admin").want(401)
	w.do("GET", crm, "", "Shaper-Token: fresh").want(200)
}

func TestAuthValidation(t *testing.T) {
	if err := tokens.Validate(); err != nil {
		t.Fatal(err)
	}
	err := api.Auth{None: true, Tokens: []api.Token{
		{Name: "a", Token: "hunter2", Role: "root"}, {Token: "hunter2", Role: api.Admin}, {Name: "c", Token: "hunter2\n", Role: api.Admin}, {Name: "d", Role: api.Admin},
	}}.Validate()
	answer{t: t, body: err.Error()}.without("hunter2").
		want(0, "none cannot", "[0].role", "[1].name", "[1].token: is the same", "[2].token: must be printable", "[3].token: is required")
}

func TestWebPagesCannotDriveAShaperWithNoTokens(t *testing.T) {
	const chrome, language = "User-Agent: Mozilla/5.0 Chrome/140", "Accept-Language: en"
	w := start(t, nil, func(_ *route.Config, o *apitest.Options) { o.API.Hosts = []string{"shaper.corp"} })
	for _, c := range []struct {
		name, call  string
		headers     []string
		usual, none int
	}{
		{"curl", "POST " + crm + "/resume", nil, 200, 200},
		{"curl by localhost", "GET " + crm, []string{"Host: localhost:8080"}, 200, 200},
		{"curl by IPv6", "GET " + crm, []string{"Host: [::1]:8080"}, 200, 200},
		{"a program by any name", "GET /proxy/crm/ok", []string{"Host: shaper.svc"}, 403, 200},
		{"Node's fetch", "GET /proxy/crm/ok", []string{"Host: shaper.svc", "Sec-Fetch-Mode: cors", "Accept-Language: *", "User-Agent: node"}, 403, 200},
		{"PowerShell", "GET /proxy/crm/ok", []string{"User-Agent: Mozilla/5.0 WindowsPowerShell/5.1"}, 200, 200},
		{"the dashboard", "POST " + crm + "/resume", []string{"Origin: " + w.URL, "Sec-Fetch-Site: same-origin"}, 200, 200},
		{"the dashboard by its name", "POST " + crm + "/resume", []string{"Host: Shaper.corp:80", "Origin: http://shaper.corp:80"}, 200, 200},
		{"the address bar", "GET " + crm, []string{"Sec-Fetch-Site: none"}, 200, 200},
		{"a form elsewhere", "POST " + crm + "/pause", []string{"Origin: https://page.example"}, 403, 403},
		{"a sandboxed frame", "POST " + jobs, []string{"Origin: null"}, 403, 403},
		{"another local port", "GET " + crm, []string{"Sec-Fetch-Site: same-site"}, 403, 403},
		{"an image", "GET /proxy/crm/bad", []string{"Sec-Fetch-Site: cross-site"}, 403, 403},
		{"an image as a job", "GET /async/crm/bad", []string{"Sec-Fetch-Site: cross-site"}, 403, 403},
		{"an image over plain HTTP", "GET /async/crm/bad", []string{"Host: 192.0.2.1:8080", chrome, language}, 403, 403},
		{"a partner's page in the shaper's origin", "GET /proxy/crm/bad", []string{"Sec-Fetch-Site: none"}, 403, 403},
		{"a rebound POST", "POST " + crm + "/pause", []string{"Host: page.example", "Origin: http://page.example"}, 403, 403},
		{"a rebound GET", "GET " + crm + "/dead-letters", []string{"Host: localhost.page.example", chrome, language}, 403, 403},
		{"a probe by any name", "GET /readyz", []string{"Host: shaper.svc"}, 200, 200},
	} {
		method, path, _ := strings.Cut(c.call, " ")
		for none, want := range map[bool]int{false: c.usual, true: c.none} {
			w.API.SetAuth(api.Auth{None: none})
			if got := w.do(method, path, "", c.headers...); got.status != want {
				t.Errorf("%s, none=%v: got %d, want %d: %s", c.name, none, got.status, want, got.body)
			}
		}
	}
	for _, arrival := range w.partner.Arrivals(t, 1) {
		if arrival.URI != "/v2/ok" {
			t.Errorf("%s reached the partner", arrival.URI)
		}
	}
	if status := w.Status(t, "crm"); status.Paused || status.Depth > 0 {
		t.Errorf("a refused request took effect: %+v", status)
	}
}

func TestDrainerServesOnlyMetricsProbesAndProxy(t *testing.T) {
	w := start(t, nil, func(_ *route.Config, o *apitest.Options) { o.API.DrainOnly, o.API.Dashboard = true, dashboard })
	for _, path := range []string{"/metrics", "/healthz", "/readyz", "/proxy/crm/x"} {
		w.do("GET", path, "").want(200)
	}
	for _, call := range []string{"GET /", "GET /v1/routes", "POST " + jobs, "POST /async/crm/x", "POST " + crm + "/pause"} {
		method, path, _ := strings.Cut(call, " ")
		w.do(method, path, "{}").want(404, "drainer")
	}
}
