package redis

import (
	"strings"
	"testing"
)

func TestValidateNamesTheFieldAndHidesThePassword(t *testing.T) {
	negative := -1
	url := func(text string) func(*Config) { return func(c *Config) { c.URL = text } }
	for _, c := range []struct {
		field  string
		change func(*Config)
	}{
		{"redis.url", url("")},
		{"redis.url", url("127.0.0.1:6379")},
		{"redis.url", url("http://:hunter2@127.0.0.1")},
		{"redis.url", url("redis://:hunter2%@127.0.0.1")},
		{"redis.url", url("redis://:1/hunter2@127.0.0.1")},
		{"redis.url", url("redis://hunter2#x@127.0.0.1")},
		{"redis.url", url("redis://127.0.0.1/zero")},
		{"redis.url", url("rediss://127.0.0.1?skip_verify=true")},
		{"redis.url", func(c *Config) { c.URL, c.Cluster.Addrs = "redis:///3", []string{"127.0.0.1:1"} }},
		{"redis.prefix", func(c *Config) { c.Prefix = "{a}" }},
		{"redis.wait_for_replicas", func(c *Config) { c.WaitForReplicas = &negative }},
		{"redis.sentinel", func(c *Config) { c.Sentinel.Master = "main" }},
		{"redis.cluster.addrs[0]", func(c *Config) { c.Cluster.Addrs = []string{"redis://:hunter2@127.0.0.1:1"} }},
		{"redis.tls.ca_file", func(c *Config) { c.TLS.CAFile = "config.go" }},
		{"redis.tls.cert_file", func(c *Config) { c.TLS.KeyFile = "config.go" }},
	} {
		config := DefaultConfig()
		c.change(&config)
		if err := config.Validate(); err == nil || !strings.HasPrefix(err.Error(), c.field) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gives %v; want an error for %s", config, err, c.field)
		}
	}
	if err := DefaultConfig().Validate(); err != nil {
		t.Error(err)
	}
}
