package redis

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

// Config says how to reach Redis. Its passwords, and the one in URL, appear in no error or log.
type Config struct {
	// URL is redis://[user:password@]host:port/db, rediss:// for TLS, or unix:///path. It may name
	// any node of a Cluster. Where Sentinel or Cluster has addresses, its host is not used.
	URL string `mapstructure:"url"`
	// Prefix starts every key, so that deployments can share a Redis.
	Prefix string `mapstructure:"prefix"`
	// Username and Password beat those of URL, and need no escaping.
	Username string   `mapstructure:"username"`
	Password string   `mapstructure:"password"`
	Sentinel Sentinel `mapstructure:"sentinel"`
	Cluster  Cluster  `mapstructure:"cluster"`
	TLS      TLS      `mapstructure:"tls"`
	// WaitForReplicas is how many replicas must have a write before it counts.
	// Nil means one while the primary has any.
	WaitForReplicas *int `mapstructure:"wait_for_replicas"`
	// AllowVolatile accepts a Redis that can evict keys, or that keeps no second copy of them.
	AllowVolatile bool `mapstructure:"allow_volatile"`
}

// Sentinel names a primary by way of its sentinels. The credentials are the sentinels' own.
type Sentinel struct {
	Master   string   `mapstructure:"master"`
	Addrs    []string `mapstructure:"addrs"`
	Username string   `mapstructure:"username"`
	Password string   `mapstructure:"password"`
}

// Cluster lists some nodes of a Redis Cluster, so that start-up does not depend on one.
type Cluster struct {
	Addrs []string `mapstructure:"addrs"`
}

// TLS holds the names of PEM files. Setting any field turns TLS on, as rediss:// does.
type TLS struct {
	CAFile     string `mapstructure:"ca_file"`
	CertFile   string `mapstructure:"cert_file"`
	KeyFile    string `mapstructure:"key_file"`
	ServerName string `mapstructure:"server_name"`
}

// DefaultConfig is for a Redis on this host.
func DefaultConfig() Config {
	return Config{URL: "redis://127.0.0.1:6379/0", Prefix: "shaper"}
}

// Braces in a prefix would become the hash tag, and glob characters would defeat ACL patterns.
var prefixForm = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,100}$`)

// Validate checks all that needs no server. It joins an error for each fault, naming the field.
func (c Config) Validate() error {
	_, err := c.options()
	return err
}

// options checks the config, and returns how to connect to one server.
func (c Config) options() (*goredis.Options, error) {
	options, urlErr := parseURL(c.URL)
	secure, tlsErr := c.TLS.load()
	faults := []error{urlErr, tlsErr, checkAddrs("sentinel", c.Sentinel.Addrs), checkAddrs("cluster", c.Cluster.Addrs)}
	if !prefixForm.MatchString(c.Prefix) {
		faults = append(faults, fmt.Errorf("redis.prefix: %q is not allowed; use 1 to 100 letters, digits and _ . : -", c.Prefix))
	}
	if c.WaitForReplicas != nil && *c.WaitForReplicas < 0 {
		faults = append(faults, fmt.Errorf("redis.wait_for_replicas: %d is not allowed; use 0 or more, or leave it out", *c.WaitForReplicas))
	}
	if (c.Sentinel.Master == "") != (len(c.Sentinel.Addrs) == 0) {
		faults = append(faults, errors.New("redis.sentinel: set both master and addrs"))
	}
	if c.Sentinel.Master != "" && len(c.Cluster.Addrs) > 0 {
		faults = append(faults, errors.New("redis.cluster: set either this or redis.sentinel"))
	}
	if urlErr == nil && options.DB != 0 && len(c.Cluster.Addrs) > 0 {
		faults = append(faults, fmt.Errorf("redis.url: database %d is not allowed; a Cluster has only 0", options.DB))
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	options.Username = cmp.Or(c.Username, options.Username)
	options.Password = cmp.Or(c.Password, options.Password)
	if options.TLSConfig != nil || c.TLS != (TLS{}) {
		options.TLSConfig = secure
	}
	return options, nil
}

// parseURL drops the parsers' own errors, which quote the text and so its password.
func parseURL(text string) (*goredis.Options, error) {
	options, err := goredis.ParseURL(text)
	parsed, _ := url.Parse(text)
	// An @ after the host means that an unescaped password was cut short and taken for the host.
	if err != nil || strings.Contains(parsed.RawQuery+parsed.Fragment, "@") {
		return nil, errors.New("redis.url: use redis://[user:password@]host:port[/db], rediss://… or unix:///path; " +
			"percent-encode the password, or give it as redis.password")
	}
	for name := range parsed.Query() {
		if name != "db" && name != "pool_size" {
			return nil, fmt.Errorf("redis.url: the option %s is not allowed; only db and pool_size are", name)
		}
	}
	return options, nil
}

func checkAddrs(section string, addrs []string) error {
	for i, addr := range addrs {
		if _, port, err := net.SplitHostPort(addr); err != nil || port == "" || strings.ContainsAny(addr, "@/") {
			return fmt.Errorf("redis.%s.addrs[%d]: use host:port, with no scheme or password", section, i)
		}
	}
	return nil
}

// load leaves an empty ServerName empty, so that each node is checked against its own address.
func (t TLS) load() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName}
	if t.CAFile != "" {
		pem, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("redis.tls.ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("redis.tls.ca_file: %s holds no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile != "" || t.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("redis.tls.cert_file and key_file: set both, to a matching pair: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
