package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"go.yaml.in/yaml/v3"

	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const intervalKey = "drain_interval_ms"

// buildRoutes fills in the process's routes, and returns the path that each one's keys are reported under.
func (l *loader) buildRoutes(top *topLevel) (paths []string) {
	l.refuseTwoRates("")
	add := func(entry routeEntry, path string) {
		l.complete(&entry.Route, path)
		top.Process.Routes, paths = append(top.Process.Routes, entry.Route), append(paths, path)
	}
	list := top.Routes
	if list == nil {
		add(top.Defaults, "")
		return paths
	}
	l.from = l.origins["routes"].layer
	if isNull(list) || list.Kind == yaml.SequenceNode && len(list.Content) == 0 {
		l.fault(list, "routes", "", "is empty; list a route, or leave the key out")
		return nil
	}
	if !l.expect(list, yaml.SequenceNode, "routes") {
		return nil
	}
	if l.has("name") {
		l.report("", route.Fault{Field: "name", Problem: "cannot be a default; give it in each route"})
	}
	for i, item := range list.Content {
		l.from = l.origins["routes"].layer
		entry, path := top.Defaults, l.routePath(i, unalias(item))
		l.decode(item, reflect.ValueOf(&entry).Elem(), path)
		if !l.has(join(path, "name")) && len(list.Content) > 1 {
			l.fault(item, join(path, "name"), "", "is required where there are several routes")
			entry.Route.Name = ""
		}
		l.refuseTwoRates(path)
		l.takeInterval(&entry)
		l.override(&entry, path, len(list.Content))
		add(entry, path)
	}
	return paths
}

// routePath calls a route by its name where it can, since nobody counts to the 140th.
func (l *loader) routePath(index int, n *yaml.Node) string {
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		name := n.Content[i+1].Value
		path := "routes[" + name + "]"
		if n.Content[i].Value == "name" && strings.Trim(name, "0123456789") != "" && safeName(name) == name && !l.has(path) {
			return path
		}
	}
	return fmt.Sprintf("routes[%d]", index)
}

func (l *loader) takeInterval(entry *routeEntry) {
	if entry.Interval != (interval{}) {
		entry.Route.Rate, entry.Interval = limit.Rate(entry.Interval), interval{}
	}
}

func (l *loader) refuseTwoRates(path string) {
	rate, hasRate := l.origins[join(path, "rate")]
	gap, hasGap := l.origins[join(path, intervalKey)]
	if hasRate && hasGap && rate.rank == gap.rank {
		l.report(path, route.Fault{Field: intervalKey, Problem: "and rate both set the pace; keep one"})
	}
}

// override makes flags and variables beat a route's own keys. With several routes that would send
// them all to one target or at one rate, which is seldom meant, so it is refused.
func (l *loader) override(entry *routeEntry, path string, routes int) {
	listRank := l.origins[path].rank
	for _, s := range l.written {
		rivals := []string{s.key}
		if s.key == "rate" || s.key == intervalKey {
			rivals = []string{"rate", intervalKey}
		}
		if s.rank <= listRank || !slices.ContainsFunc(rivals, func(key string) bool { return l.has(join(path, key)) }) {
			continue
		}
		if l.from = s.layer; routes > 1 {
			l.fault(s.value, join(path, s.key), "", "is set in the route too, and there are several routes; change it there, and drop "+s.name)
		} else if !l.origins[s.key].failed {
			l.set(s, reflect.ValueOf(entry).Elem(), path)
			l.takeInterval(entry)
		}
	}
}

// complete makes inherited and default values give way to related keys that were set, and reads the route's files.
func (l *loader) complete(r *route.Config, path string) {
	own := func(key string) bool { return l.has(join(path, key)) }
	// outranks reports whether a key was set nearer to the route than another, which may not be set at all.
	outranks := func(key, other string) bool {
		return own(key) && !own(other) || l.has(key) && !own(other) && !l.has(other)
	}

	if outranks("algorithm", "burst") && r.Algorithm != limit.TokenBucket {
		r.Burst = 0
	}
	if outranks("algorithm", "time_zone") && r.Algorithm != limit.FixedWindow {
		r.TimeZone = ""
	}
	if !own("callback_route") && r.CallbackRoute == r.Name {
		r.CallbackRoute = ""
	}
	if p := &r.Backpressure; outranks("backpressure.threshold_percent", "backpressure.resume_percent") && p.ResumePercent >= p.ThresholdPercent {
		p.ResumePercent = max(0, p.ThresholdPercent*4/5)
	}
	if retry := &r.Retry; outranks("retry.max_backoff", "retry.min_backoff") && retry.MaxBackoff > 0 {
		retry.MinBackoff = min(retry.MinBackoff, retry.MaxBackoff)
	} else if outranks("retry.min_backoff", "retry.max_backoff") {
		retry.MaxBackoff = max(retry.MinBackoff, retry.MaxBackoff)
	}

	target := "target"
	if own(target) {
		target = join(path, target)
	}
	r.TargetAsWritten = l.origins[target].written
	r.SourceFormat = strings.ToLower(cmp.Or(r.SourceFormat, route.SourceJob))
	for _, file := range []string{r.TLS.CAFile, r.TLS.CertFile, r.TLS.KeyFile} {
		if file != "" {
			pem, _ := l.files.read(file) // tlsFaults reports a failure
			r.TLS.Digest += xxhash.Sum64String(pem)
		}
	}
	if r.KeysFile != "" {
		r.Keys = l.loadKeys(r.KeysFile, path)
	}
}
