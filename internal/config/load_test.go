package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/spf13/pflag"

	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const minimal = "target: http://127.0.0.1:9000\nrate: 100/s\n"

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func tryLoad(t *testing.T, text string, args ...string) (*Config, error) {
	t.Helper()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, key := range []string{"target", "rate", "listen", "log.level"} {
		BindFlag(flags, key, "")
	}
	flags.String("timeout", "", "a command's own flag, which shares a key's name")
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return Load(Source{File: write(t, filepath.Join(t.TempDir(), "shaper.yaml"), text), Flags: flags})
}

func mustLoad(t *testing.T, text string, args ...string) *Config {
	t.Helper()
	cfg, err := tryLoad(t, text, args...)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %+v, want %+v", what, got, want)
	}
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	t.Setenv("SHAPER_LISTEN", "127.0.0.1:2")
	t.Setenv("SHAPER_LOG_LEVEL", "warn")
	t.Setenv("SHAPER_REDIS_URL", "redis://other:6379/1")
	t.Setenv("SHAPER_KAFKA_BROKERS", "a:1, b:2")
	t.Setenv("SHAPER_BACKPRESSURE_SIGNAL", "http_503")
	t.Setenv("SHAPER_HEADERS", `{X-Team: "7"}`)
	t.Setenv("SHAPER_AUTH", "none")
	cfg := mustLoad(t, `
listen: 127.0.0.1:1
log: {level: error, format: json}
redis: {url: "${NOT_SET_AND_NOT_NEEDED}", prefix: mine}
auth: {tokens: [{name: a, token: b, role: admin}]}
target: http://file.example
drain_interval_ms: 10
backpressure: {threshold_percent: 90}
`, "--listen=127.0.0.1:3", "--rate=7/min", "--timeout=1s")
	r := cfg.Routes[0]
	same(t, "listen", cfg.Listen, "127.0.0.1:3")
	same(t, "log", cfg.Log, Log{"warn", LogJSON})
	same(t, "redis", []string{cfg.Redis.URL, cfg.Redis.Prefix}, []string{"redis://other:6379/1", "mine"})
	same(t, "brokers", cfg.Kafka.Brokers, []string{"a:1", "b:2"})
	same(t, "auth", cfg.Auth.None && cfg.Auth.Tokens == nil, true)
	same(t, "rate", r.Rate.String(), "7/min")
	same(t, "timeout", r.Timeout, route.Default().Timeout)
	same(t, "backpressure", r.Backpressure, route.Backpressure{Enabled: true, ThresholdPercent: 90, ResumePercent: 70, Signal: route.Signal503})
	same(t, "header", string(r.Headers["X-Team"]), "7")
}

func TestAFlagIsNeverSilentlyIgnored(t *testing.T) {
	const one = "target: http://a.example\nroutes:\n- {name: a, drain_interval_ms: 1}\n"
	same(t, "the only route's rate", mustLoad(t, one, "--rate=5/s").Routes[0].Rate.String(), "5/s")
	_, err := tryLoad(t, one+"- {name: b}\n", "--rate=5/s")
	if err == nil || !strings.Contains(err.Error(), "--rate: routes[a].rate: is set in the route too") {
		t.Errorf("with two routes: %v", err)
	}
}

func TestTopLevelKeysAreDefaultsFieldByField(t *testing.T) {
	cfg := mustLoad(t, `
target: http://a.example
drain_interval_ms: 4
algorithm: token_bucket
burst: 50
retry: {max_attempts: 3, min_backoff: 2s}
headers: {X-A: "1", X-B: "2", X-C: "3"}
limits: [{rate: 1/s, per: key}]
ingress_limit: {rate: 500/s, per: producer}
callback_route: results
routes:
  - name: changed
    rate: 5/min
    algorithm: leaky_bucket
    retry: {max_attempts: 7}
    headers: {x-a: "9", X-B: null}
    limits: []
    ingress_limit: {rate: 9/s}
  - {name: results, drain_interval_ms: 2500, ingress_limit: null}
  - name: plain
`)
	changed, results, plain := cfg.Routes[0], cfg.Routes[1], cfg.Routes[2]
	same(t, "rates", fmt.Sprint(changed.Rate, results.Rate, plain.Rate), "5/min 1/2500ms 250/s")
	same(t, "bursts", []float64{changed.Burst, plain.Burst}, []float64{0, 50})
	same(t, "retry", changed.Retry, route.Retry{MaxAttempts: 7, MinBackoff: 2 * time.Second, MaxBackoff: 5 * time.Minute, MaxHold: 72 * time.Hour})
	same(t, "merged headers", changed.Headers, map[string]route.Secret{"x-a": "9", "X-C": "3"})
	same(t, "inherited headers", plain.Headers, map[string]route.Secret{"X-A": "1", "X-B": "2", "X-C": "3"})
	same(t, "limits", []int{len(changed.Limits), len(plain.Limits)}, []int{0, 1})
	same(t, "merged door", *changed.IngressLimit, route.IngressLimit{Rate: limit.Rate{Count: 9, Period: time.Second}, Per: route.PerProducer})
	same(t, "inherited door", plain.IngressLimit.Rate.Count, 500)
	same(t, "removed door", results.IngressLimit, nil)
	same(t, "callbacks", []string{plain.CallbackRoute, results.CallbackRoute}, []string{"results", ""})
}

func TestUnsetKeysGiveWayToRelatedOnes(t *testing.T) {
	r := mustLoad(t, minimal+"max_queue_depth: 100\nbackpressure: {threshold_percent: 50}\nretry: {max_backoff: 100ms}").Routes[0]
	same(t, "depths", []int{r.Bounds().On, r.Bounds().Off}, []int{50, 40})
	same(t, "min_backoff", r.Retry.MinBackoff, 100*time.Millisecond)
	same(t, "max_backoff", mustLoad(t, minimal+"retry: {min_backoff: 1h}").Routes[0].Retry.MaxBackoff, time.Hour)
}

func TestValuesAreReadAsWritten(t *testing.T) {
	t.Setenv("SECRET", "a: ${b} #c")
	t.Setenv("DEPTH", "0100")
	r := mustLoad(t, minimal+`
name: 007
max_queue_depth: ${DEPTH}
dedupe_max_ids: 2_000
dedupe_window: 7d
ttl: 0
share_percent: 50%
ordered: Yes
Delivery: AT_MOST_ONCE
headers:
  X-API-Key: 0123
  X.Dotted.Name: 1.10
  X-Empty: ""
  X-Secret: ${SECRET} costs $5 and $${NOT_THIS}
oauth2: {token_url: "https://a.example", client_id: 0o17, client_secret: true, params: {Resource.ID: 1e3, resource.id: x}}
`).Routes[0]
	same(t, "texts", []string{r.Name, r.OAuth2.ClientID, string(r.OAuth2.ClientSecret), string(r.Delivery)}, []string{"007", "0o17", "true", "at_most_once"})
	same(t, "numbers", []any{r.MaxQueueDepth, r.DedupeMaxIDs, r.DedupeWindow, r.SharePercent, r.Ordered}, []any{100, 2000, 168 * time.Hour, 50.0, true})
	same(t, "headers", r.Headers, map[string]route.Secret{
		"X-API-Key": "0123", "X.Dotted.Name": "1.10", "X-Empty": "", "X-Secret": "a: ${b} #c costs $5 and ${NOT_THIS}",
	})
	same(t, "params", r.OAuth2.Params, map[string]string{"Resource.ID": "1e3", "resource.id": "x"})
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const clean = minimal + "retry:\n  max_attempts: 3\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := mustLoad(t, clean).Routes
	for name, text := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":       string(wide),
		"markers":      "# title\n---\n" + clean + "\n\n---\n",
		"JSON":         "{\n\t\"target\": \"http:\\/\\/127.0.0.1:9000\",\n\t\"rate\": \"100/s\",\n\t\"retry\": {\"max_attempts\": 3}\n}",
		"anchors":      "x-usual: &usual {rate: 1/s, retry: {max_attempts: 3}}\nroutes:\n- {<<: *usual, rate: 100/s, target: 'http://127.0.0.1:9000'}",
		"bare section": clean + "backpressure:\n# enabled: false\nredis:\n",
	} {
		same(t, name, mustLoad(t, text).Routes, want)
	}
}

func TestJSONEscapes(t *testing.T) {
	r := mustLoad(t, `{"target": "http://a.example", "rate": "1/s", "headers": {"A": "a\/b\\/c\ud83d\ude00\u00e9"}}`).Routes[0]
	same(t, "header", string(r.Headers["A"]), "a/b\\/c\U0001F600\u00e9")
}

func TestKeysFile(t *testing.T) {
	t.Setenv("STORE_TOKEN", "hunter2")
	dir := t.TempDir()
	keys := "0123: {rate: 9/s}\nAcme.EU:\nacme.eu: {headers: {X-Shop-Token: \"${STORE_TOKEN}\"}}\n"
	var many strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&many, "store-%d: {rate: 2/s, headers: {X-Shop-Token: t%[1]d}}\n", i)
	}
	write(t, filepath.Join(dir, "keys", "stores.yaml"), keys+many.String())
	cfg, err := Load(Source{File: write(t, filepath.Join(dir, "shaper.yaml"), minimal+"keys_file: keys/stores.yaml\n")})
	if err != nil {
		t.Fatal(err)
	}
	got := cfg.Routes[0].Keys
	same(t, "keys", len(got), 20_003)
	same(t, "rate", got["0123"].Rate.String(), "9/s")
	same(t, "headers", []string{string(got["acme.eu"].Headers["X-Shop-Token"]), string(got["store-19999"].Headers["X-Shop-Token"])}, []string{"hunter2", "t19999"})

	write(t, filepath.Join(dir, "keys", "stores.yaml"), "a: {rat: 1/s}\nb: {headers: {Connection: close}}\na: {}\n")
	_, err = Load(cfg.source)
	for _, want := range []string{`stores.yaml:1: keys_file["a"].rat: is not a key; did you mean rate?`, `stores.yaml:2: keys_file["b"].headers.Connection`, "stores.yaml:3: a: is given twice"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s in %v", want, err)
		}
	}
}

func TestWarnings(t *testing.T) {
	t.Setenv("SHAPER_REDIS_ULR", "x")
	t.Setenv("SHAPER_AUTH_TOKENS", "x")
	t.Setenv("SHAPER_SERVICE_HOST", "10.0.0.1")
	t.Setenv("SHAPER_CPU_PROFILE", "cpu.out")
	same(t, "warnings", mustLoad(t, minimal+"kafka: {prefix: a}").Warnings, []string{
		"SHAPER_REDIS_ULR is not a setting, and is ignored; did you mean SHAPER_REDIS_URL?",
		"SHAPER_AUTH_TOKENS is not a setting, and is ignored; SHAPER_AUTH takes all of auth, as YAML",
		"kafka is set up but not used, because queue_backend is embedded by default",
	})
}

func TestDescribeShowsNoSecret(t *testing.T) {
	t.Setenv("BOT", "hunter2")
	cfg := mustLoad(t, `
queue_backend: redis
redis: {url: "redis://u:hunter2@h:1", password: hunter2, sentinel: {master: m, addrs: ["s:1"], password: hunter2}}
auth: {tokens: [{name: a, token: hunter2, role: admin}]}
target: https://a.example/bot${BOT}?key=hunter2
rate: 1/s
adaptive: {enabled: false}
headers: {X-Key: hunter2}
oauth2: {token_url: "https://a.example/?k=hunter2", client_id: a, client_secret: hunter2, params: {assertion: hunter2}}
`)
	if all := fmt.Sprint(cfg.Describe(true), DescribeRoute(&cfg.Routes[0], true)); strings.Contains(all, "hunter2") {
		t.Error(all)
	}
	brief := DescribeRoute(&cfg.Routes[0], false)
	same(t, "first settings", brief[:4], []Setting{
		{"target", "https://a.example/bot${BOT}?***"}, {"rate", "1/s"}, {"adaptive.enabled", "false"}, {"headers.X-Key", "***"},
	})
	if !slices.Contains(DescribeRoute(&cfg.Routes[0], true), Setting{"max_queue_depth", "10000"}) {
		t.Error("the defaults are missing from the full list")
	}
}
