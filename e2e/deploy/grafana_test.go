//go:build brokers && linux

package deploy

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const dashboardFile = "deploy/grafana/dashboards/shaper.json"

func init() {
	cog.NewRuntime().RegisterPanelcfgVariant(timeseries.VariantConfig())
	cog.NewRuntime().RegisterDataqueryVariant(prometheus.VariantConfig())
}

// classic is the format that Grafana has long provisioned from files. Its successor needs a newer Grafana.
type classic = dashboard.Dashboard //nolint:staticcheck // deprecated in favour of that successor

// board is the dashboard as Grafana's own types read it.
func board(t *testing.T) (d classic) {
	t.Helper()
	must(t, json.Unmarshal([]byte(source(t, dashboardFile)), &d))
	must(t, d.Validate())
	return d
}

// lost gives the path of each value in a JSON document that another document lacks.
func lost(path string, from, in any) (paths []string) {
	switch from := from.(type) {
	case map[string]any:
		other, _ := in.(map[string]any)
		for key, value := range from {
			paths = append(paths, lost(path+"."+key, value, other[key])...)
		}
	case []any:
		other, _ := in.([]any)
		if len(other) != len(from) {
			return []string{path}
		}
		for i := range from {
			paths = append(paths, lost(fmt.Sprint(path, ".", i), from[i], other[i])...)
		}
	default:
		if from != in {
			return []string{path}
		}
	}
	return paths
}

// The types' own strict decoder passes over unknown fields of a query or a field's config. Such a
// field does not survive being read and written, so that is the test.
func TestGrafanaKnowsEveryFieldOfTheDashboard(t *testing.T) {
	unknown := func(text string) []string {
		var d classic
		var before, after any
		must(t, json.Unmarshal([]byte(text), &d))
		again, err := json.Marshal(d)
		must(t, errors.Join(err, json.Unmarshal([]byte(text), &before), json.Unmarshal(again, &after)))
		return lost("", before, after)
	}
	text := source(t, dashboardFile)
	if paths := unknown(text); paths != nil {
		t.Errorf("unknown: %v", paths)
	}
	for _, field := range []string{"legendFormat", "gridPos", "unit", "includeAll", "thresholdsStyle"} {
		if unknown(swap(t, text, `"`+field+`"`, `"x`+field+`"`)) == nil {
			t.Errorf("x%s passed", field)
		}
	}
}

// target is one query of a panel.
type target struct{ panel, expr, legend string }

func targets(t *testing.T) (all []target) {
	t.Helper()
	for _, p := range board(t).Panels {
		for _, query := range p.Panel.Targets {
			q := query.(*prometheus.Dataquery)
			all = append(all, target{*p.Panel.Title, q.Expr, *q.LegendFormat})
		}
	}
	return all
}

// withVariables fills in a query as Grafana does when All routes are chosen.
var withVariables = strings.NewReplacer("$job", "shaper", "$route", ".+", "$__rate_interval", "10m").Replace

// lines is what a panel draws at a time: each value by its legend. No query may be empty, and no
// legend may come twice, as it would if every node's copy of a gauge were drawn.
func (p *prom) lines(all []target, at string) (map[string]float64, error) {
	drawn := map[string]float64{}
	for _, target := range all {
		samples, err := p.query(withVariables(target.expr), at)
		if err == nil && len(samples) == 0 {
			err = fmt.Errorf("no data from %s", target.expr)
		}
		if err != nil {
			return nil, err
		}
		for _, s := range samples {
			name := target.panel + ": " + target.legend
			for label, value := range s.labels {
				name = strings.ReplaceAll(name, "{{"+label+"}}", value)
			}
			if _, twice := drawn[name]; twice || strings.Contains(name, "{{") {
				return nil, fmt.Errorf("the line %q comes twice, or lacks a label", name)
			}
			drawn[name] = s.value
		}
	}
	return drawn, nil
}

func TestGrafanaIsPointedAtItsFilesAndAtPrometheus(t *testing.T) {
	grafana := services(t, nil)["grafana"]
	var provisioned struct {
		Datasources []struct{ Type, URL string }
		Providers   []struct{ Options struct{ Path string } }
	}
	for _, file := range []string{"datasources/prometheus.yml", "dashboards/shaper.yml"} {
		text, err := os.ReadFile(grafana.hostPath("/etc/grafana/provisioning/" + file))
		must(t, err)
		must(t, yaml.Unmarshal(text, &provisioned))
	}
	if got := provisioned.Datasources[0]; got.Type != "prometheus" || got.URL != "http://prometheus:9090" {
		t.Errorf("the data source is %+v", got)
	}
	for _, path := range []string{provisioned.Providers[0].Options.Path + "/shaper.json", grafana.Environment["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]} {
		if !strings.HasSuffix(grafana.hostPath(path), dashboardFile) {
			t.Errorf("%s is not the dashboard", path)
		}
	}
}
