package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

// Config says how to reach a Kafka cluster.
type Config struct {
	// Brokers are host:port addresses through which the cluster is found.
	Brokers []string `mapstructure:"brokers"`
	// Prefix starts the name of every topic that is created.
	Prefix string `mapstructure:"prefix"`
	// ReplicationFactor is that of new topics. Zero means three, or every broker if there are fewer.
	ReplicationFactor int  `mapstructure:"replication_factor"`
	TLS               TLS  `mapstructure:"tls"`
	SASL              SASL `mapstructure:"sasl"`
}

// TLS configures encryption. Setting any field turns it on.
type TLS struct {
	Enabled bool `mapstructure:"enabled"`
	// CAFile holds the PEM certificates to trust in place of the system's.
	CAFile string `mapstructure:"ca_file"`
	// CertFile and KeyFile are the client's own, for mutual TLS.
	CertFile string `mapstructure:"cert_file"`
	KeyFile  string `mapstructure:"key_file"`
	// ServerName is the name that brokers' certificates must bear, if not their own hosts'.
	ServerName string `mapstructure:"server_name"`
}

// SASL configures authentication by password.
type SASL struct {
	// Mechanism is plain, scram-sha-256 or scram-sha-512, in either case.
	Mechanism string `mapstructure:"mechanism"`
	Username  string `mapstructure:"username"`
	Password  string `mapstructure:"password" json:"-"`
}

// String leaves the password out.
func (s SASL) String() string { return s.Mechanism + " as " + s.Username }

// DefaultConfig returns the settings for a broker on this host.
func DefaultConfig() Config {
	return Config{Brokers: []string{"127.0.0.1:9092"}, Prefix: "shaper"}
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

const topicRule = "a topic's name is up to 249 letters, digits, dots, hyphens and underscores"

// Validate reports every setting that is wrong. It reads no file and makes no connection.
func (c Config) Validate() error {
	var faults []error
	for _, address := range c.addresses() {
		host, port, _ := net.SplitHostPort(address)
		switch number, err := strconv.ParseUint(port, 10, 16); {
		case strings.Contains(address, "@"):
			faults = append(faults, errors.New("kafka.brokers: an address holds credentials; give host:port, and put them under kafka.sasl"))
		case err != nil || number == 0 || host == "":
			faults = append(faults, fmt.Errorf("kafka.brokers: %q is not host:port, such as 127.0.0.1:9092", address))
		}
	}
	if !topicName.MatchString(c.Prefix) {
		faults = append(faults, fmt.Errorf("kafka.prefix: %q cannot start a topic: %s", c.Prefix, topicRule))
	}
	if c.ReplicationFactor < 0 || c.ReplicationFactor > 9 {
		faults = append(faults, fmt.Errorf("kafka.replication_factor: %d is not from 1 to 9, or 0 for as the cluster allows", c.ReplicationFactor))
	}
	if (c.TLS.CertFile == "") != (c.TLS.KeyFile == "") {
		faults = append(faults, errors.New("kafka.tls: cert_file and key_file go together"))
	}
	_, err := c.SASL.mechanism()
	return errors.Join(append(faults, err)...)
}

// addresses also takes Kafka's customary form, several in one string with commas between.
func (c Config) addresses() []string {
	addresses := strings.Split(strings.Join(c.Brokers, ","), ",")
	for i := range addresses {
		addresses[i] = strings.TrimSpace(addresses[i])
	}
	return addresses
}

// mechanism returns nil where SASL is off.
func (s SASL) mechanism() (sasl.Mechanism, error) {
	if s == (SASL{}) {
		return nil, nil
	}
	if s.Username == "" || s.Password == "" {
		return nil, errors.New("kafka.sasl: needs both a username and a password")
	}
	var hash scram.Algorithm
	switch strings.ReplaceAll(strings.ToLower(s.Mechanism), "_", "-") {
	case "plain":
		return plain.Mechanism{Username: s.Username, Password: s.Password}, nil
	case "scram-sha-256":
		hash = scram.SHA256
	case "scram-sha-512":
		hash = scram.SHA512
	default:
		return nil, fmt.Errorf("kafka.sasl.mechanism: %q is not plain, scram-sha-256 or scram-sha-512", s.Mechanism)
	}
	mechanism, err := scram.Mechanism(hash, s.Username, s.Password)
	if err != nil {
		// The library's own message quotes the password.
		return nil, errors.New("kafka.sasl: the username or the password has a character that SCRAM forbids")
	}
	return mechanism, nil
}

// load returns nil where TLS is off.
func (t TLS) load() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	config := &tls.Config{ServerName: t.ServerName}
	if t.CAFile != "" {
		pem, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("kafka.tls.ca_file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("kafka.tls.ca_file: %s holds no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("kafka.tls.cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
