package kafkatest

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/egressshaper/egress-shaper/internal/child"
)

// node is one broker. Its process is nil while it is down.
type node struct {
	dir, libs, address string
	process            *child.Process
}

func (n *node) properties() string { return filepath.Join(n.dir, "server.properties") }

// java favours a quick start and a small footprint over peak speed.
func (n *node) java(args ...string) *exec.Cmd {
	return exec.Command("java", append([]string{
		"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(n.libs, "*"),
	}, args...)...)
}

func (n *node) format(secure bool) error {
	args := []string{"kafka.tools.StorageTool", "format", "--cluster-id", "c2hhcGVyLXRlc3RzLTAwMQ", "--config", n.properties()}
	if secure {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			args = append(args, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, User, Password))
		}
	}
	if out, err := n.java(args...).CombinedOutput(); err != nil {
		return fmt.Errorf("formatting its storage: %w\n%s", err, out)
	}
	return nil
}

// start runs the broker, and waits until it serves and knows of so many brokers.
func (n *node) start(brokers int) (err error) {
	if n.process, err = child.Start(n.dir, n.java("kafka.Kafka", n.properties())); err != nil {
		return err
	}
	err = child.Await(func() error {
		if known, err := n.known(); known < brokers && !n.process.Ended() {
			return errors.Join(fmt.Errorf("it knows of %d brokers", known), err)
		}
		return nil
	})
	if err != nil || n.process.Ended() {
		return errors.Join(fmt.Errorf("the broker at %s did not come up:\n%s", n.address, n.process.Output()), err)
	}
	return nil
}

func (n *node) known() (int, error) {
	conn, err := kafka.Dial("tcp", n.address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	brokers, err := conn.Brokers()
	return len(brokers), err
}

func (n *node) kill() {
	if n.process != nil {
		n.process.Kill()
		n.process = nil
	}
}
