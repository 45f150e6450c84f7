package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Setting is one key, and its value as it may be shown.
type Setting struct{ Key, Value string }

// Describe lists the process's own settings, with secrets masked. Unless all is set it leaves out
// those that have their defaults.
func (c *Config) Describe(all bool) []Setting {
	return slices.DeleteFunc(changed(*c, Default(), all), func(s Setting) bool {
		section, _, _ := strings.Cut(s.Key, ".")
		return section != string(c.Backend) && slices.Contains(choices[reflect.TypeFor[Backend]()], section)
	})
}

// DescribeRoute is Describe for a route, without its name.
func DescribeRoute(r *route.Config, all bool) []Setting {
	shown := *r
	shown.Target = r.ShownTarget()
	settings := slices.DeleteFunc(changed(shown, route.Default(), all), func(s Setting) bool { return s.Key == "name" })
	for i, s := range settings {
		if s.Key == "keys_file" && r.KeysFile != "" {
			settings[i].Value += fmt.Sprintf(" (%d keys)", len(r.Keys))
		}
	}
	return settings
}

func changed[T any](value, usual T, all bool) []Setting {
	defaults := flatten(reflect.ValueOf(usual), "")
	return slices.DeleteFunc(flatten(reflect.ValueOf(value), ""), func(s Setting) bool {
		// An empty field of a list's item, or of an optional section, has no default to be compared with.
		unset := s.Value == "" || s.Value == "0" || s.Value == "0s" || s.Value == "false"
		hasDefault := slices.ContainsFunc(defaults, func(d Setting) bool { return d.Key == s.Key })
		return unset && !hasDefault || !all && slices.Contains(defaults, s)
	})
}

func flatten(v reflect.Value, path string) (settings []Setting) {
	switch t := v.Type(); {
	case isScalar(t):
		return []Setting{{path, printable(path, t, format(v))}}
	case t.Kind() == reflect.Struct:
		for _, k := range keysOf(t) {
			settings = append(settings, flatten(v.FieldByIndex(k.index), join(path, k.name))...)
		}
	case v.IsNil() || t.Kind() != reflect.Pointer && v.Len() == 0:
		return []Setting{{path, ""}}
	case t.Kind() == reflect.Pointer:
		return flatten(v.Elem(), path)
	case t.Kind() == reflect.Map:
		values := map[string]reflect.Value{}
		for name, value := range v.Seq2() {
			values[name.String()] = value
		}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			settings = append(settings, flatten(values[name], join(path, name))...)
		}
	default:
		for i := range v.Len() {
			settings = append(settings, flatten(v.Index(i), fmt.Sprintf("%s[%d]", path, i))...)
		}
	}
	return settings
}

// format writes a scalar as the file would.
func format(v reflect.Value) string {
	switch value := v.Interface().(type) {
	case route.RetryAfter:
		if value == 0 {
			return dynamicRetryAfter
		}
		return time.Duration(value).String()
	case limit.Rate:
		if value == (limit.Rate{}) {
			return ""
		}
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return fmt.Sprint(v)
}
