package config

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/egressshaper/egress-shaper/internal/api"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// topLevel is what the top level of the file may hold.
type topLevel struct {
	Process  Config     `mapstructure:",squash"`
	Defaults routeEntry `mapstructure:",squash"`
	// Routes is decoded last, because each route starts from the defaults.
	Routes *yaml.Node `mapstructure:"routes"`
}

// routeEntry is what a route may hold.
type routeEntry struct {
	Route    route.Config `mapstructure:",squash"`
	Interval interval     `mapstructure:"drain_interval_ms"`
}

var (
	topType    = reflect.TypeFor[topLevel]()
	entryType  = reflect.TypeFor[routeEntry]()
	nodeType   = reflect.TypeFor[*yaml.Node]()
	authType   = reflect.TypeFor[api.Auth]()
	secretType = reflect.TypeFor[route.Secret]()
)

// key is one key of a struct in the file.
type key struct {
	name  string
	index []int
	typ   reflect.Type
}

var knownKeys sync.Map // reflect.Type to []key

func keysOf(t reflect.Type) []key {
	if known, ok := knownKeys.Load(t); ok {
		return known.([]key)
	}
	var keys []key
	for field := range t.Fields() {
		switch name, option, _ := strings.Cut(field.Tag.Get("mapstructure"), ","); {
		case option == "squash":
			for _, inner := range keysOf(field.Type) {
				keys = append(keys, key{inner.name, slices.Concat(field.Index, inner.index), inner.typ})
			}
		case name != "" && name != "-":
			keys = append(keys, key{name, field.Index, field.Type})
		}
	}
	knownKeys.Store(t, keys)
	return keys
}

func findKey(t reflect.Type, name string) (key, bool) {
	for _, k := range keysOf(t) {
		if strings.EqualFold(k.name, name) {
			return k, true
		}
	}
	return key{}, false
}

// sectionOf returns the struct of a key whose own keys are set one by one, as redis.url is.
func sectionOf(t reflect.Type) (reflect.Type, bool) {
	if t == nodeType || t == authType {
		return nil, false
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t, t.Kind() == reflect.Struct && !isScalar(t)
}

// leaves lists the keys of a struct that are not sections, by their dotted paths.
func leaves(t reflect.Type, path string) []key {
	var all []key
	for _, k := range keysOf(t) {
		if section, ok := sectionOf(k.typ); ok {
			all = append(all, leaves(section, join(path, k.name))...)
		} else {
			all = append(all, key{name: join(path, k.name), typ: k.typ})
		}
	}
	return all
}

func names(keys []key) []string {
	list := make([]string, len(keys))
	for i, k := range keys {
		list[i] = k.name
	}
	return list
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func lastName(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

// printable returns a value as it may be shown. The back ends' passwords are plain strings.
func printable(path string, t reflect.Type, text string) string {
	switch name := lastName(path); {
	case text == "":
		return ""
	case t == secretType || strings.Contains(name, "password") || strings.Contains(path, "oauth2.params."):
		return route.Mask
	case name == "target" || strings.HasSuffix(name, "url") || strings.Contains(text, "@") || strings.Contains(text, "://"):
		return route.MaskURL(text)
	}
	return text
}
