package kafkatest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/segmentio/kafka-go"
)

// node is one broker's process.
type node struct {
	dir, libs, address string
	process            *os.Process
	exited             chan struct{}
}

func (n *node) properties() string { return filepath.Join(n.dir, "server.properties") }
func (n *node) logFile() string    { return filepath.Join(n.dir, "broker.log") }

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

func (n *node) start() error {
	log, err := os.Create(n.logFile())
	if err != nil {
		return err
	}
	defer log.Close()
	command := n.java("kafka.Kafka", n.properties())
	command.Stdout, command.Stderr = log, log
	dieWithParent(command)
	if err := command.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	n.process, n.exited = command.Process, exited
	go func() {
		_ = command.Wait() // a broker only ever ends by being killed or by failing, which await reports
		close(exited)
	}()
	return nil
}

// await waits until the broker serves and knows of so many brokers.
func (n *node) await(brokers int) error {
	deadline := time.After(patience)
	for n.known() < brokers {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-n.exited:
		case <-deadline:
		}
		log, _ := os.ReadFile(n.logFile())
		return fmt.Errorf("the broker at %s did not come up:\n%s", n.address, log)
	}
	return nil
}

func (n *node) known() int {
	conn, err := kafka.Dial("tcp", n.address)
	if err != nil {
		return 0
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	brokers, _ := conn.Brokers()
	return len(brokers)
}

func (n *node) kill() {
	if n.process != nil {
		_ = n.process.Kill() // it may have exited already
		<-n.exited
		n.process = nil
	}
}
