//go:build brokers

package kafka

import (
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/kafkatest"
	"github.com/egressshaper/egress-shaper/queue"
)

func protected(address string, secure TLS, login SASL) Config {
	config := configFor(address)
	config.TLS, config.SASL = secure, login
	return config
}

func TestProtectedListeners(t *testing.T) {
	t.Parallel()
	s := cluster.Secure
	trust := TLS{CAFile: s.CAFile}
	for name, config := range map[string]Config{
		"TLS":           protected(s.TLS, trust, SASL{}),
		"mutual TLS":    protected(s.MutualTLS, TLS{CAFile: s.CAFile, CertFile: s.CertFile, KeyFile: s.KeyFile}, SASL{}),
		"PLAIN":         protected(s.SASL, trust, SASL{"plain", kafkatest.User, kafkatest.Password}),
		"SCRAM-SHA-256": protected(s.SASL, trust, SASL{"scram-sha-256", kafkatest.User, kafkatest.Password}),
		"SCRAM-SHA-512": protected(s.SASL, trust, SASL{"SCRAM-SHA-512", kafkatest.User, kafkatest.Password}),
	} {
		t.Run(name, func(t *testing.T) {
			route := startNode(t, config).open(newRoute())
			route.admit(queue.Job{ID: "a"})
			fed := route.read(route.acquire("one").Feed(), 1)
			idsAre(t, fed, "a")
			route.deliver(fed...)
			route.depthBecomes(0)
		})
	}
}

func TestErrorsNameTheBrokerAndTheCause(t *testing.T) {
	t.Parallel()
	s := cluster.Secure
	trust := TLS{CAFile: s.CAFile}
	const wrong = "not-the-password"
	web := httptest.NewServer(nil)
	t.Cleanup(web.Close)
	for name, c := range map[string]struct {
		config Config
		cause  string
	}{
		"nothing listens":       {configFor(must(child.FreeAddr())(t)), "connection refused"},
		"a web server":          {configFor(web.Listener.Addr().String()), "Kafka's"},
		"TLS is needed":         {configFor(s.TLS), "kafka.tls"},
		"TLS is not spoken":     {protected(cluster.Brokers[0], trust, SASL{}), "TLS"},
		"an unknown authority":  {protected(s.TLS, TLS{Enabled: true}, SASL{}), "certificate"},
		"no client certificate": {protected(s.MutualTLS, trust, SASL{}), "kafka.tls.cert_file"},
		"SASL is needed":        {protected(s.SASL, trust, SASL{}), "kafka.sasl"},
		"SASL is not spoken":    {protected(s.TLS, trust, SASL{"plain", kafkatest.User, wrong}), "does not use SASL"},
		"a wrong PLAIN":         {protected(s.SASL, trust, SASL{"plain", kafkatest.User, wrong}), "authentication failed"},
		"a wrong SCRAM":         {protected(s.SASL, trust, SASL{"scram-sha-512", kafkatest.User, wrong}), "authentication failed"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Open(t.Context(), c.config, slog.New(slog.DiscardHandler))
			t.Log(err)
			mentions(t, err, c.config.Brokers[0], c.cause)
			if strings.Contains(err.Error(), wrong) {
				t.Errorf("the error shows the password: %v", err)
			}
		})
	}
}

func TestOneLivingAddressIsEnough(t *testing.T) {
	t.Parallel()
	startNode(t, configFor(must(child.FreeAddr())(t)+", "+cluster.Brokers[0])).open(newRoute()).admit(queue.Job{})
}

// TestPermissions grants those that docs/kafka.md lists one by one, and each that is missing is named.
func TestPermissions(t *testing.T) {
	t.Parallel()
	config := protected(cluster.Secure.SASL, TLS{CAFile: cluster.Secure.CAFile}, SASL{"plain", kafkatest.Guest, kafkatest.Password})
	config.Prefix = "guest" + queue.NewID()
	guest, options := startNode(t, config), newRoute()
	grant := func(operation kafka.ACLOperationType) {
		reply := must(cluster.Client(t).CreateACLs(t.Context(), &kafka.CreateACLsRequest{ACLs: []kafka.ACLEntry{{
			ResourceType: kafka.ResourceTypeTopic, ResourceName: config.Prefix, ResourcePatternType: kafka.PatternTypePrefixed,
			Principal: "User:" + kafkatest.Guest, Host: "*", Operation: operation, PermissionType: kafka.ACLPermissionTypeAllow,
		}}}))(t)
		check(t, reply.Errors[0])
	}
	for _, step := range []struct {
		lacks string
		grant kafka.ACLOperationType
	}{
		{"describe topic", kafka.ACLOperationTypeDescribe},
		{"create topic", kafka.ACLOperationTypeCreate},
		{"describe the settings of topic", kafka.ACLOperationTypeDescribeConfigs},
		{"write to topic", kafka.ACLOperationTypeWrite},
		{"read topic", kafka.ACLOperationTypeRead},
	} {
		eventually(t, "the error says: no permission to "+step.lacks, func() bool {
			_, err := guest.Open(t.Context(), options)
			if err == nil {
				t.Fatal("the route opened with no permission to", step.lacks)
			}
			mentions(t, err, cluster.Secure.SASL)
			return strings.Contains(err.Error(), "no permission to "+step.lacks+" "+config.Prefix)
		})
		grant(step.grant)
	}
	eventually(t, "the route opens", func() bool { _, err := guest.Open(t.Context(), options); return err == nil })
	route := guest.open(options)
	produce(t, route.backend.topic(options.Route, jobsKind), 0, `{}`)
	route.depthBecomes(1)
	eventually(t, "the log names the last", func() bool { return guest.logged("no permission to delete records of topic") })
	grant(kafka.ACLOperationTypeDelete)
	eventually(t, "space is reclaimed", func() bool { return guest.logged("works again") })
}
