package config

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/egressshaper/egress-shaper/internal/spelling"
)

// warnings does not refuse unknown SHAPER_* variables: Kubernetes makes some for any service named shaper.
func (l *loader) warnings(cfg *Config) (warnings []string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, variablePrefix) && !l.referred[name] {
			if advice := variableAdvice(name); advice != "" {
				warnings = append(warnings, name+" is not a setting, and is ignored; "+advice)
			}
		}
	}
	for _, other := range []string{string(RedisBackend), string(KafkaBackend)} {
		if l.has(other) && !l.has("queue_backend") {
			warnings = append(warnings, fmt.Sprintf("%s is set up but not used, because queue_backend is %s by default", other, cfg.Backend))
		}
	}
	return warnings
}

// variableAdvice is empty for a setting, and for a variable that looks like none.
func variableAdvice(name string) string {
	known := []string{"CONFIG", "SERVER", "TOKEN", "ROUTE"} // the commands' own
	for _, k := range leaves(topType, "") {
		if whole := variable(k.name); !isScalar(k.typ) && strings.HasPrefix(name, whole+"_") {
			return whole + " takes all of " + k.name + ", as YAML"
		}
		known = append(known, strings.TrimPrefix(variable(k.name), variablePrefix))
	}
	name = strings.TrimPrefix(name, variablePrefix)
	if near := spelling.Nearest(name, known); near != "" && !slices.Contains(known, name) {
		return "did you mean " + variablePrefix + near + "?"
	}
	return ""
}
