package route

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
)

func TestCheck(t *testing.T) {
	host := func(c *Config) { c.Target = "https://{key}.shop.example" }
	path := func(c *Config) { c.Target = "https://a.example/{key}/orders" }
	costed := func(c *Config) {
		c.Limits = []Limit{{
			Rate: limit.Rate{Count: 10, Period: time.Second}, Algorithm: limit.TokenBucket, Burst: 100, Unit: Cost, Match: &Match{Path: "/chat"},
		}}
	}
	priced := func(c *Config) { costed(c); c.DefaultCost = &DefaultCost{Fixed: 90, PerBodyByte: 1} }
	halved := func(c *Config) { costed(c); c.SharePercent = 50 }
	small := func(c *Config) { c.MaxJobBytes = 4 }
	bearer := []queue.Header{{Name: "authorization", Value: "hunter2"}}
	for i, test := range []struct {
		change func(*Config)
		job    queue.Job
		field  string
	}{
		{small, queue.Job{Body: []byte("1234")}, ""},
		{small, queue.Job{Body: []byte("12345")}, "body"},
		{small, queue.Job{Headers: bearer}, "headers"},
		{func(c *Config) { c.StoreCredentials = true }, queue.Job{Headers: bearer}, ""},
		{host, queue.Job{Key: "shop-7"}, ""},
		{host, queue.Job{}, "key"},
		{host, queue.Job{Key: "Shop"}, "key"},
		{host, queue.Job{Key: "other.example/a"}, "key"},
		{host, queue.Job{Key: "a@b"}, "key"},
		{host, queue.Job{Key: "-a"}, "key"},
		{host, queue.Job{Key: strings.Repeat("a", 64)}, "key"},
		{path, queue.Job{Key: "Ünit 7?"}, ""},
		{path, queue.Job{Key: ".."}, "key"},
		{path, queue.Job{Key: "..;a"}, "key"},
		{path, queue.Job{Key: "a/b"}, "key"},
		{path, queue.Job{Key: "%2e%2E"}, "key"},
		{path, queue.Job{Key: "..%2fa"}, "key"},
		{path, queue.Job{Key: "\uff0e\uff0e"}, "key"},
		{path, queue.Job{Key: "a..b 100%"}, ""},
		{costed, queue.Job{Path: "/models"}, ""},
		{costed, queue.Job{Path: "/chat"}, "cost"},
		{costed, queue.Job{Path: "/chat/"}, "cost"},
		{costed, queue.Job{Path: "/.//%63hat?a=1"}, "cost"},
		{costed, queue.Job{Path: "/chatter"}, ""},
		{costed, queue.Job{Path: "/chat", Cost: 100}, ""},
		{costed, queue.Job{Path: "/chat", Cost: 101}, "cost"},
		{halved, queue.Job{Path: "/chat", Cost: 51}, "cost"},
		{priced, queue.Job{Path: "/chat", Body: make([]byte, 10)}, ""},
		{priced, queue.Job{Path: "/chat", Body: make([]byte, 11)}, "cost"},
	} {
		c := valid()
		test.change(&c)
		err, got := c.Checker().CheckStored(&test.job), ""
		if fault, ok := errors.AsType[*queue.FieldError](err); ok {
			got = fault.Field
		}
		if got != test.field || errors.Is(err, ErrTooLarge) != (got == "body") {
			t.Errorf("case %d: got %v, want a fault in %q", i, err, test.field)
		}
		if got == "headers" && c.Check(&test.job) != nil {
			t.Errorf("case %d: a call that is not stored may carry credentials", i)
		}
	}
}
