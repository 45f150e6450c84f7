package config

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/egressshaper/egress-shaper/queue"
)

const (
	examples = "../../configs"
	manual   = "../../docs/config.md"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// provide sets every variable that a text refers to.
func provide(t *testing.T, text string) {
	for _, match := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(text, -1) {
		t.Setenv(match[1], "secret-"+match[1])
	}
}

func schemaError(t *testing.T, text string) error {
	t.Helper()
	const file = examples + "/shaper.schema.json"
	schema, err := jsonschema.NewCompiler().Compile(file)
	if err != nil {
		t.Fatal(err)
	}
	var document any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	return schema.Validate(document)
}

func TestExamplesLoadAndFitTheSchema(t *testing.T) {
	files, _ := filepath.Glob(examples + "/*.yaml")
	if len(files) < 10 {
		t.Fatalf("only %v", files)
	}
	provide(t, read(t, examples+"/keys/shopify.yaml"))
	for _, file := range files {
		text := read(t, file)
		provide(t, text)
		if cfg, err := Load(Source{File: file}); err != nil || len(cfg.Warnings) > 0 {
			t.Errorf("%s: %v, or a warning", file, err)
		}
		if err := schemaError(t, text); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func TestTheLeakyBucketExampleMeansWhatItSays(t *testing.T) {
	cfg := mustLoad(t, read(t, examples+"/leaky-bucket.yaml"))
	r := cfg.Routes[0]
	same(t, "route", []string{string(cfg.Backend), r.Name, r.Rate.String(), r.StoreOptions().RoutingKey}, []string{"redis", "default", "100/s", "dlq.rate_limit.overflow"})
	same(t, "bounds", r.Bounds(), queue.Bounds{Max: 500, PerKey: 250, On: 425, Off: 350, Shed: true})
	same(t, "retention", *r.DeadLetterQueue.RetentionHours, 24)
}

func TestTheSchemaRefusesMistakes(t *testing.T) {
	for _, text := range []string{"timeout: 10", "max_queue_dept: 5", "rate: 100", "routes: [{algorithm: leaky}]", "auth: all", "retry: {max_attempts: 0.5}"} {
		if schemaError(t, text) == nil {
			t.Errorf("%s passed", text)
		}
	}
}

func TestThePublishedSchemaIsCurrent(t *testing.T) {
	var published bytes.Buffer
	current, err := json.Marshal(Schema())
	if err != nil || json.Compact(&published, []byte(read(t, examples+"/shaper.schema.json"))) != nil || published.String() != string(current) {
		t.Errorf("run: go run ./cmd/shaper check --schema > configs/shaper.schema.json (%v)", err)
	}
}

func TestTheManualNamesEveryKeyAndItsExamplesLoad(t *testing.T) {
	text := read(t, manual)
	for _, name := range names(leaves(topType, "")) {
		// Each back end has a page of its own.
		if !strings.HasPrefix(name, "redis.") && !strings.HasPrefix(name, "kafka.") && !strings.Contains(text, "`"+name+"`") {
			t.Errorf("%s is missing", name)
		}
	}
	provide(t, text)
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1)
	if len(blocks) == 0 {
		t.Fatal("no examples")
	}
	for _, block := range blocks {
		if example := block[1]; strings.HasPrefix(example, "# keys.yaml") {
			mustLoad(t, minimal+"keys_file: "+write(t, filepath.Join(t.TempDir(), "keys.yaml"), example))
		} else {
			mustLoad(t, example)
		}
	}
}
