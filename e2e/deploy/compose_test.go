//go:build brokers && linux

package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/child"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/redistest"
)

// graceOf is the shutdown_grace that `shaper check` finds with these flags.
func graceOf(t *testing.T, env []string, flags ...string) time.Duration {
	t.Helper()
	_, rest, _ := strings.Cut(output(t, env, append([]string{"shaper", "check", "--all"}, flags...)...), "shutdown_grace")
	value, _, _ := strings.Cut(rest, "\n")
	grace, err := time.ParseDuration(strings.TrimSpace(value))
	must(t, err)
	return grace
}

type service struct {
	Build               struct{ Target string }
	Entrypoint, Command []string
	Environment         map[string]string
	StopGrace           string `json:"stop_grace_period"`
	Volumes             []struct{ Type, Source, Target string }
	Ports               []struct {
		HostIP string `json:"host_ip"`
	}
}

// services is docker-compose.yml as Compose itself reads it. That needs no Docker engine.
func services(t *testing.T, env []string, flags ...string) map[string]service {
	t.Helper()
	var project struct{ Services map[string]service }
	argv := slices.Concat([]string{"docker-compose"}, flags, []string{"config", "--format", "json"})
	must(t, json.Unmarshal([]byte(output(t, env, argv...)), &project))
	return project.Services
}

// hostPath is the file of the repository that a service sees at a path, or "".
func (s service) hostPath(path string) string {
	for _, v := range s.Volumes {
		if rest, ok := strings.CutPrefix(path, v.Target); ok && v.Type == "bind" {
			return v.Source + rest
		}
	}
	return ""
}

func TestComposeIsPrivateAndStopsGently(t *testing.T) {
	if _, on := services(t, nil)["kafka"]; on {
		t.Error("Kafka starts without its profile")
	}
	grace, stages := graceOf(t, nil, "--config", "deploy/compose/shaper.yaml"), imageStages(t)
	for name, s := range services(t, nil, "--profile", "kafka") {
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
		for _, v := range s.Volumes {
			if _, err := os.Stat(v.Source); v.Type == "bind" && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		if _, ok := stages[s.Build.Target]; s.Build.Target != "" && !ok {
			t.Errorf("%s is built from %s, which the Dockerfile lacks", name, s.Build.Target)
		}
		if stop, _ := time.ParseDuration(s.StopGrace); s.Build.Target == "shaper" && stop <= grace {
			t.Errorf("%s is killed after %s, within its shutdown_grace of %s", name, stop, grace)
		}
	}
}

// stack is the services of docker-compose.yml as plain processes. Each has its command, variables
// and mounted files, with an address on loopback in place of each service's own.
type stack struct {
	*testing.T
	services map[string]service
	dir      string
	// swaps holds old and new texts in turn, for commands and mounted files.
	swaps []string

	partnerURL string
	shaper     *nodetest.Node
	drainers   []*nodetest.Node
}

func newStack(t *testing.T, services map[string]service) *stack {
	return &stack{T: t, services: services, dir: t.TempDir()}
}

func (s *stack) local(text string) string { return strings.NewReplacer(s.swaps...).Replace(text) }

// argv is a service's command. Its mounts are copied when they are first met.
func (s *stack) argv(name string) []string {
	service := s.services[name]
	for _, v := range service.Volumes {
		if v.Type != "bind" || slices.Contains(s.swaps, v.Target) {
			continue
		}
		s.swaps = append(s.swaps, v.Target, s.dir+v.Target)
		files, err := os.ReadDir(v.Source)
		must(s.T, err)
		for _, file := range files {
			text, err := os.ReadFile(filepath.Join(v.Source, file.Name()))
			must(s.T, err)
			write(s.T, filepath.Join(s.dir, v.Target, file.Name()), s.local(string(text)))
		}
	}
	entry := service.Entrypoint
	if entry == nil && service.Build.Target != "" {
		entry = imageStages(s.T)[service.Build.Target].entrypoint
	}
	argv := slices.Concat(entry, service.Command)
	for i := range argv {
		argv[i] = s.local(argv[i])
	}
	return argv
}

func (s *stack) startRedis() *redistest.Server {
	argv := s.argv("redis")
	// Last wins, so the append-only file is on only if the service's own arguments say so.
	redis := redistest.StartProgram(s.T, argv[0], append([]string{"--appendonly", "no"}, argv[1:]...)...)
	s.swaps = append(s.swaps, "redis:6379", redis.Addr)
	return redis
}

// startKafka turns the service's variables into properties, as the image does.
func (s *stack) startKafka() {
	addr := freeAddr(s.T)
	s.swaps = append(s.swaps, "kafka:9092", addr, "0.0.0.0:9092", addr, "127.0.0.1:9093", freeAddr(s.T), "/var/lib/kafka", s.dir)
	var properties string
	for name, value := range s.services["kafka"].Environment {
		key := strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(name, "KAFKA_")), "_", ".")
		properties += key + "=" + s.local(value) + "\n"
	}
	file := filepath.Join(s.dir, "server.properties")
	write(s.T, file, properties)
	jars := strings.TrimSpace(output(s.T, nil, "sh", "scripts/kafka.sh")) + "/*"
	java := func(args ...string) *child.Process {
		return start(s.T, append([]string{"java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", jars}, args...)...)
	}
	must(s.T, java("kafka.tools.StorageTool", "format", "--cluster-id", "c2hhcGVyLWNvbXBvc2UtMQ", "--config", file).Wait(child.Patience))
	awaitOutput(s.T, java("kafka.Kafka", file), "Kafka Server started")
}

func awaitOutput(t *testing.T, p *child.Process, text string) {
	t.Helper()
	await(t, func() error {
		if !strings.Contains(p.Output(), text) {
			return fmt.Errorf("process %d has not said %q", p.PID(), text)
		}
		return nil
	})
}

func (s *stack) startPartnerAndNodes() {
	addr := freeAddr(s.T)
	s.swaps, s.partnerURL = append(s.swaps, "partner:9000", addr, "0.0.0.0:9000", addr), "http://"+addr
	awaitOutput(s.T, start(s.T, s.argv("partner")...), "listening on "+addr)
	node := func(name string) *nodetest.Node {
		var env []string
		for key, value := range s.services[name].Environment {
			env = append(env, key+"="+value)
		}
		n := startNode(s.T, env, s.argv(name)...)
		s.swaps = append(s.swaps, name+":8080", n.Addr)
		return n
	}
	s.shaper, s.drainers = node("shaper"), []*nodetest.Node{node("drainer-1"), node("drainer-2")}
}

// feed starts the feeder, and returns once jobs of both routes have reached the partner.
func (s *stack) feed() *child.Process {
	feeder := start(s.T, s.argv("feeder")...)
	for _, prefix := range []string{"/crm/contacts", "/stores/orders"} {
		await(s.T, func() error {
			var arrivals []struct{}
			err := getJSON(s.partnerURL+"/_partner/log?prefix="+prefix, &arrivals)
			if err == nil && len(arrivals) < 10 {
				err = fmt.Errorf("only %d arrivals at %s", len(arrivals), prefix)
			}
			return err
		})
	}
	return feeder
}

func getJSON(url string, into any) error {
	res, err := (&http.Client{Timeout: child.Patience}).Get(url)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	return json.NewDecoder(res.Body).Decode(into)
}

func TestComposeOnKafka(t *testing.T) {
	t.Parallel()
	s := newStack(t, services(t, []string{"QUEUE_BACKEND=kafka"}, "--profile", "kafka"))
	// No Redis is started, and a node that still wanted one must not look for it on the network.
	s.swaps = []string{"redis:6379", freeAddr(t)}
	s.startKafka()
	s.startPartnerAndNodes()
	s.feed()
}
