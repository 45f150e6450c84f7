//go:build brokers && unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	partnerHost = regexp.MustCompile(`(target:) https?://[^/\s]+`)
	tokenURL    = regexp.MustCompile(`(token_url:) \S+`)
	// brokerKeys is the redis or kafka section, whole, with the key that chooses it.
	brokerKeys = regexp.MustCompile(`(?m)^queue_backend: (redis|kafka).*\n((redis|kafka):.*\n(  .*\n)*)?`)
	secretName = regexp.MustCompile(`\$\{(\w+)\}`)
	anyURL     = regexp.MustCompile(`\w+://[^/\s:]+`)
)

// Each example runs with its partner and its broker swapped for local ones. The configs in deploy/
// are run by the module e2e/deploy.
func TestEveryExampleConfigDeliversAJobOnEachRoute(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(checkout + "/configs/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			d := deployExample(t, fileText(t, file))
			n := d.serve("--log-format", "text") // which is how its address is read
			if strings.Contains(fileText(t, file), "${ADMIN_TOKEN}") {
				n.Token = "secret-ADMIN_TOKEN"
			}
			var listed struct{ Routes []struct{ Name string } }
			must(t, n.Call(http.MethodGet, "/v1/routes", "", &listed))
			if len(listed.Routes) == 0 {
				t.Fatal("no routes")
			}
			for _, r := range listed.Routes {
				jobs := "/v1/routes/" + r.Name + "/jobs"
				must(t, n.Call(http.MethodPost, jobs, `{"id": "first", "key": "acme-tools"}`, nil))
				var found struct{ State string }
				if must(t, n.Call(http.MethodGet, jobs+"/first?wait=80s", "", &found)); found.State != "delivered" {
					t.Errorf("the job of %s is %s", r.Name, found.State)
				}
			}
			if got := d.partner.Count(); got != len(listed.Routes) {
				t.Errorf("%d requests reached the partner from %d routes", got, len(listed.Routes))
			}
			must(t, n.Stop())
		})
	}
}

func deployExample(t *testing.T, text string) *deployment {
	d := deploy(t, store{}, "")
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"access_token": "granted", "token_type": "Bearer", "expires_in": 3600}`)
	}))
	t.Cleanup(tokens.Close)

	text = partnerHost.ReplaceAllString(text, "$1 "+d.partner.URL())
	text = tokenURL.ReplaceAllString(text, "$1 "+tokens.URL)
	if broker := brokerKeys.FindStringSubmatch(text); broker != nil {
		text = strings.Replace(text, broker[0], fmt.Sprintln(sharedStore(t, broker[1]).config), 1)
	}
	for _, url := range anyURL.FindAllString(text, -1) {
		if !strings.HasSuffix(url, "//127.0.0.1") {
			t.Fatalf("%s would leave this machine", url)
		}
	}
	must(t, os.WriteFile(d.configPath(), []byte(text), 0o600))
	must(t, os.CopyFS(d.dir+"/keys", os.DirFS(checkout+"/configs/keys")))
	for _, name := range secretName.FindAllStringSubmatch(text+fileText(t, d.dir+"/keys/shopify.yaml"), -1) {
		d.env = append(d.env, name[1]+"=secret-"+name[1])
	}
	return d
}
