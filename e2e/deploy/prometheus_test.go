//go:build brokers && linux

package deploy

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const rulesFile = "deploy/prometheus/alerts.yml"

func TestEveryAlertPassesItsRuleTestAndIsInTheManual(t *testing.T) {
	const testsFile = "deploy/prometheus/alerts_test.yml"
	output(t, nil, "promtool", "check", "config", "deploy/prometheus/prometheus.yml")
	output(t, nil, "promtool", "test", "rules", testsFile)
	for _, name := range alertNames(t) {
		if !strings.Contains(source(t, testsFile), "- alertname: "+name+"\n") {
			t.Errorf("no rule test has %s fire", name)
		}
		if !strings.Contains(source(t, "docs/operations.md"), "`"+name+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func alertNames(t *testing.T) (names []string) {
	for _, match := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(source(t, rulesFile), -1) {
		names = append(names, match[1])
	}
	return names
}

// prom is a running Prometheus.
type prom struct {
	url    string
	reload func()
}

type sample struct {
	labels map[string]string
	value  float64
}

// query gives the values of an expression at a time, or now if that is empty. It leaves out NaN,
// which Grafana does not draw.
func (p *prom) query(expr, at string) (samples []sample, err error) {
	var answer struct {
		Error string
		Data  struct {
			Result []struct {
				Metric map[string]string
				Value  [2]any
			}
		}
	}
	if err := getJSON(p.url+"/api/v1/query?"+url.Values{"query": {expr}, "time": {at}}.Encode(), &answer); err != nil {
		return nil, err
	}
	if answer.Error != "" {
		return nil, errors.New(expr + ": " + answer.Error)
	}
	for _, r := range answer.Data.Result {
		value, err := strconv.ParseFloat(r.Value[1].(string), 64)
		if err != nil {
			return nil, err
		}
		if !math.IsNaN(value) {
			samples = append(samples, sample{r.Metric, value})
		}
	}
	return samples, nil
}

// awaitSamples waits until an expression has so many values, and returns them.
func (p *prom) awaitSamples(t *testing.T, expr string, count int) (samples []sample) {
	t.Helper()
	await(t, func() (err error) {
		if samples, err = p.query(expr, ""); err == nil && len(samples) != count {
			err = fmt.Errorf("%s gives %v, want %d values", expr, samples, count)
		}
		return err
	})
	return samples
}

// awaitAlert waits until a rule is pending or firing once for each subject, and for no other. A
// subject is the values of the labels route, reason and instance.
func (p *prom) awaitAlert(t *testing.T, name string, subjects ...string) {
	t.Helper()
	slices.Sort(subjects)
	await(t, func() error {
		samples, err := p.query(`ALERTS{alertname="`+name+`"}`, "")
		var got []string
		for _, s := range samples {
			got = append(got, strings.TrimSpace(s.labels["route"]+" "+s.labels["reason"]+" "+s.labels["instance"]))
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, subjects) {
			err = fmt.Errorf("%s is on for %q, want %q", name, got, subjects)
		}
		return err
	})
}
