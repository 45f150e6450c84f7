package route

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/limit"
)

func valid() Config {
	c := Default()
	c.Target, c.Rate = "https://api.partner.example/v2", limit.Rate{Count: 100, Period: time.Second}
	return c
}

func fields(err error) (names []string) {
	faults, _ := errors.AsType[Faults](err)
	for _, f := range faults {
		names = append(names, f.Field)
	}
	return names
}

func TestDefaultLacksOnlyATargetAndARate(t *testing.T) {
	c := Default()
	if got := fields(c.Validate()); !slices.Equal(got, []string{"target", "rate"}) {
		t.Errorf("faults in %v", got)
	}
	if c = valid(); c.Validate() != nil {
		t.Error(c.Validate())
	}
}

func TestEachFaultNamesItsField(t *testing.T) {
	rate := valid().Rate
	for _, test := range []struct {
		field  string
		change func(*Config)
	}{
		{"name", func(c *Config) { c.Name = "a.b" }},
		{"name", func(c *Config) { c.Name = "{crm}" }},
		{"name", func(c *Config) { c.Name = strings.Repeat("a", 65) }},
		{"rate", func(c *Config) { c.Rate.Count = math.NaN() }},
		{"rate", func(c *Config) { c.Rate.Period = 0 }},
		{"algorithm", func(c *Config) { c.Algorithm = "gcra" }},
		{"burst", func(c *Config) { c.Burst = 10 }},
		{"burst", func(c *Config) { c.Algorithm, c.Burst = limit.TokenBucket, 0.5 }},
		{"time_zone", func(c *Config) { c.TimeZone = "UTC" }},
		{"time_zone", func(c *Config) { c.Algorithm, c.TimeZone = limit.FixedWindow, "Local" }},
		{"time_zone", func(c *Config) { c.Algorithm, c.TimeZone = limit.FixedWindow, "Mars/Olympus" }},
		{"headroom_percent", func(c *Config) { c.HeadroomPercent = -1 }},
		{"share_percent", func(c *Config) { c.SharePercent = 101 }},
		{"adaptive.cruise_rate", func(c *Config) { c.Adaptive.CruiseRate = limit.Rate{Count: 101, Period: time.Second} }},
		{"limits[0].rate", func(c *Config) { c.Limits = []Limit{{}} }},
		{"limits[0].per", func(c *Config) { c.Limits = []Limit{{Rate: rate, Per: PerProducer}} }},
		{"limits[0].match", func(c *Config) { c.Limits = []Limit{{Rate: rate, Match: &Match{}}} }},
		{"limits[0].match.method", func(c *Config) { c.Limits = []Limit{{Rate: rate, Match: &Match{Method: "GET|PUT"}}} }},
		{"limits[0].match.path", func(c *Config) { c.Limits = []Limit{{Rate: rate, Match: &Match{Path: "/a?b"}}} }},
		{"limits", func(c *Config) { c.Limits = slices.Repeat([]Limit{{Rate: rate}}, MaxLimits+1) }},
		{"default_cost", func(c *Config) { c.DefaultCost = &DefaultCost{} }},
		{"ingress_limit.per", func(c *Config) { c.IngressLimit = &IngressLimit{Rate: rate, Burst: 5, Per: PerKey} }},
		{"max_queue_depth", func(c *Config) { c.MaxQueueDepth = 0 }},
		{"max_job_bytes", func(c *Config) { c.MaxJobBytes = GB }},
		{"backpressure.threshold_percent", func(c *Config) { c.Backpressure.ThresholdPercent, c.Backpressure.ResumePercent = 0.85, 0.7 }},
		{"backpressure.resume_percent", func(c *Config) { c.Backpressure.ResumePercent = 90 }},
		{"dead_letter_queue.routing_key", func(c *Config) { c.DeadLetterQueue.RoutingKey = "jobs" }},
		{"dead_letter_queue.routing_key", func(c *Config) { c.DeadLetterQueue.RoutingKey = "a b" }},
		{"dead_letter_queue.retention_hours", func(c *Config) { c.DeadLetterQueue.RetentionHours = new(0.0) }},
		{"source_format", func(c *Config) { c.SourceFormat = SourceRaw }},
		{"timeout", func(c *Config) { c.Timeout = 10 }},
		{"max_in_flight_per_key", func(c *Config) { c.Ordered, c.MaxInFlightPerKey = true, 2 }},
		{"retry.max_backoff", func(c *Config) { c.Retry.MaxBackoff = time.Millisecond }},
		{"throttle_when[0]", func(c *Config) { c.ThrottleWhen = []ThrottleRule{{Pause: time.Second}} }},
		{"throttle_when[0].status", func(c *Config) { c.ThrottleWhen = []ThrottleRule{{Status: 200}} }},
		{"headers.X-A", func(c *Config) { c.Headers = map[string]Secret{"X-A": "hunter2\r\nX-B: 1"} }},
		{"headers", func(c *Config) { c.Headers = map[string]Secret{"X-A:hunter2": ""} }},
		{"headers.x-a", func(c *Config) { c.Headers = map[string]Secret{"X-A": "1", "x-a": "2"} }},
		{"headers.Content-Length", func(c *Config) { c.Headers = map[string]Secret{"Content-Length": "1"} }},
		{"oauth2.token_url", func(c *Config) {
			c.OAuth2 = &OAuth2{TokenURL: "https://id:hunter2@login.example", ClientID: "id", ClientSecret: "s"}
		}},
		{"signing.secret", func(c *Config) { c.Signing = &Signing{Secret: "hunter2!"} }},
		{"tls.key_file", func(c *Config) { c.TLS.CertFile = "a.pem" }},
		{`keys_file["Shop"]`, func(c *Config) { c.Target, c.Keys = "https://{key}.example", map[string]Key{"Shop": {}} }},
	} {
		c := valid()
		test.change(&c)
		err := c.Validate()
		if got := fields(err); !slices.Equal(got, []string{test.field}) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want one fault in %s, and no secret; got %v", test.field, err)
		}
	}
}

func TestTargets(t *testing.T) {
	for target, ok := range map[string]bool{
		"http://127.0.0.1:9000": true, "https://[::1]:8443/a/": true, "https://a.example/v1?api-version=3": true,
		"https://{key}.shop.example/admin": true, "https://api.{key}.example:8443": true, "https://a.example/t/{key}/{key}": true,

		"a.example": false, "localhost:9000": false, "ftp://a.example": false, "http://": false, "http://a.example:0": false,
		"http://a.example:99999": false, "http://a.example/a b": false, "http://u:p@a.example": false, "http://a.example/#top": false,
		"https://{key}": false, "https://shop.{key}": false, "https://shop.{key}./": false, "https://x{key}.example": false,
		"https://a.example:{key}": false, "https://a.example/v{key}": false, "https://a.example/?k={key}": false,
		"https://a.example/?k=/{key}": false, "https://a.example/{tenant}": false, "{key}://a.example": false,
	} {
		c := valid()
		if c.Target = target; (c.Validate() == nil) != ok {
			t.Errorf("%s: got %v", target, c.Validate())
		}
	}
}

func TestRoutesAgainstEachOther(t *testing.T) {
	named := func(name, callback string) Config {
		c := valid()
		c.Name, c.CallbackRoute = name, callback
		return c
	}
	for _, test := range []struct {
		routes []Config
		want   []string
	}{
		{[]Config{named("a", "b"), named("b", "c"), named("c", "")}, nil},
		{[]Config{named("crm", ""), named("CRM", "")}, []string{"routes[CRM].name"}},
		{[]Config{named("a", "z")}, []string{"routes[a].callback_route"}},
		{[]Config{named("a", "a")}, []string{"routes[a].callback_route"}},
		{[]Config{named("a", "b"), named("b", "c"), named("c", "b")}, []string{"routes[b].callback_route", "routes[c].callback_route"}},
	} {
		if got := fields(ValidateAll(test.routes)); !slices.Equal(got, test.want) {
			t.Errorf("faults in %v, want %v", got, test.want)
		}
	}
}
