package kafkatest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Sessions, rebalances and record sizes are left at Kafka's defaults.
const baseProperties = `process.roles=broker,controller
node.id=%[1]d
controller.quorum.voters=%[2]s
listeners=%[3]s,CONTROLLER://%[4]s
advertised.listeners=%[3]s
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL
log.dirs=%[5]s
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
log.cleaner.dedupe.buffer.size=8388608
log.cleaner.backoff.ms=1000
`

const secureProperties = `ssl.keystore.type=PEM
ssl.keystore.location=%[1]s
ssl.truststore.type=PEM
ssl.truststore.location=%[2]s
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%[3]s="%[5]s" user_%[4]s="%[5]s";
listener.name.sasl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:%[3]s;User:CN=%[3]s
`

// configure writes each broker's settings.
func (c *Cluster) configure(brokers int, secure bool) error {
	const perBroker = 5 // plain text, the controller, TLS, mutual TLS and SASL
	free, err := freeAddresses(brokers * perBroker)
	if err != nil {
		return err
	}
	voters := make([]string, brokers)
	for id := range voters {
		voters[id] = fmt.Sprintf("%d@%s", id, free[id*perBroker+1])
	}
	var extra string
	if secure {
		c.Secure = Secure{TLS: free[2], MutualTLS: free[3], SASL: free[4]}
		keystore, err := c.Secure.writeCertificate(c.dir)
		if err != nil {
			return err
		}
		extra = fmt.Sprintf(secureProperties, keystore, c.Secure.CAFile, User, Guest, Password)
	}
	for id := range brokers {
		own := free[id*perBroker:]
		n := &node{dir: filepath.Join(c.dir, strconv.Itoa(id)), libs: c.libs, address: own[0]}
		c.nodes, c.Brokers = append(c.nodes, n), append(c.Brokers, n.address)
		listeners := "PLAINTEXT://" + n.address
		if secure {
			listeners += fmt.Sprintf(",TLS://%s,MUTUAL://%s,SASL://%s", own[2], own[3], own[4])
		}
		text := fmt.Sprintf(baseProperties, id, strings.Join(voters, ","), listeners, own[1], filepath.Join(n.dir, "data"))
		if err := os.Mkdir(n.dir, 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(n.properties(), []byte(text+extra), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// freeAddresses holds each port until it has them all, so that they differ.
func freeAddresses(n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses[i] = listener.Addr().String()
	}
	return addresses, nil
}
