package kafka

import (
	"fmt"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	if err := DefaultConfig().Validate(); err != nil {
		t.Fatal(err)
	}
	const password = "hunter2"
	for _, c := range []struct {
		change func(*Config)
		want   string
	}{
		{func(c *Config) { c.Brokers = nil }, "kafka.brokers"},
		{func(c *Config) { c.Brokers = []string{"localhost"} }, `"localhost" is not host:port`},
		{func(c *Config) { c.Brokers = []string{"PLAINTEXT://a:9092"} }, "not host:port"},
		{func(c *Config) { c.Brokers = []string{"a:9092,b:99999"} }, `"b:99999"`},
		{func(c *Config) { c.Brokers = []string{"me:" + password + "@a:9092"} }, "kafka.sasl"},
		{func(c *Config) { c.Prefix = "a b" }, "kafka.prefix"},
		{func(c *Config) { c.ReplicationFactor = -1 }, "kafka.replication_factor"},
		{func(c *Config) { c.TLS.CertFile = "cert.pem" }, "key_file"},
		{func(c *Config) { c.SASL = SASL{Mechanism: "plain"} }, "username"},
		{func(c *Config) { c.SASL = SASL{"gssapi", "me", password} }, "scram-sha-512"},
		{func(c *Config) { c.SASL = SASL{"scram-sha-256", "me", password + "\a"} }, "SCRAM forbids"},
	} {
		config := DefaultConfig()
		c.change(&config)
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), password) {
			t.Errorf("the error should mention %q and no password, and is: %v", c.want, err)
		}
	}
	if shown := fmt.Sprintf("%+v", Config{SASL: SASL{"plain", "me", password}}); strings.Contains(shown, password) {
		t.Errorf("a printed config shows the password: %s", shown)
	}
}
