package config

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/egressshaper/egress-shaper/shaper/route"
)

const variablePrefix = "SHAPER_"

// Source is where a config comes from, besides the environment.
type Source struct {
	// File is optional.
	File string
	// Flags is optional. A flag sets the key that it is named for: --log-level sets log.level.
	// Only flags that BindFlag has marked count.
	Flags *pflag.FlagSet
}

const flagMark = "shaper-config-key"

// BindFlag defines a flag that sets a key, and is named for it.
func BindFlag(flags *pflag.FlagSet, key, usage string) {
	flags.String(flagName(key), "", usage)
	flags.Lookup(flagName(key)).Annotations = map[string][]string{flagMark: {key}}
}

func flagName(key string) string { return strings.NewReplacer(".", "-", "_", "-").Replace(key) }

func variable(key string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

// Load reads and checks a config. Its error is an Error, with every fault.
func Load(source Source) (*Config, error) {
	cfg, _, err := load(source)
	return cfg, err
}

// loader holds what one Load has read so far.
type loader struct {
	decoder
	source Source
	files  snapshot
	// written holds every top-level key that has a value, lowest rank first.
	written []setting
	keySets map[string]map[string]route.Key
}

// setting is the value that won for one top-level key.
type setting struct {
	layer
	key   string
	value *yaml.Node
}

// load also returns the files that it read, or tried to.
func load(source Source) (*Config, snapshot, error) {
	l := &loader{source: source, files: snapshot{}, keySets: map[string]map[string]route.Key{}}
	l.origins, l.referred = map[string]origin{}, map[string]bool{}
	if !l.layer() {
		return nil, l.files, l.faults
	}
	top := topLevel{Process: Default(), Defaults: routeEntry{Route: route.Default()}}
	for _, s := range l.written {
		l.set(s, reflect.ValueOf(&top).Elem(), "")
		l.takeInterval(&top.Defaults)
	}
	cfg := &top.Process
	cfg.source, cfg.files, cfg.ListenGiven = source, l.files, l.has("listen")
	paths := l.buildRoutes(&top)
	if !l.overgrown {
		l.validate(cfg, paths)
	}
	if len(l.faults) > 0 {
		return nil, l.files, l.faults.tidy()
	}
	cfg.Warnings = l.warnings(cfg)
	return cfg, l.files, nil
}

// layer has viper pick each top-level key's value from the flags, the environment and the file.
// It reports whether the file could be read at all.
func (l *loader) layer() bool {
	v := viper.NewWithOptions(viper.WithDecoderRegistry(fileCodec{l}))
	file := layer{name: l.source.File, rank: fromFile}
	if l.from = file; file.name != "" {
		data, err := l.files.read(file.name)
		if err != nil {
			l.fault(&yaml.Node{}, "", "", "cannot be read: "+err.Error())
			return false
		}
		v.SetConfigType("yaml")
		if v.ReadConfig(strings.NewReader(data)) != nil {
			return false
		}
	}
	for _, k := range leaves(topType, "") {
		outside := layer{name: variable(k.name), rank: fromEnvironment, literal: true}
		_ = v.BindEnv(k.name, outside.name) // fails only when given no key
		if flag := l.flag(k.name); flag != nil && flag.Changed {
			_ = v.BindPFlag(k.name, flag) // fails only for a nil flag
			outside.name, outside.rank = "--"+flag.Name, fromFlag
		}
		switch value := v.Get(k.name).(type) {
		case *yaml.Node:
			l.written = append(l.written, setting{file, k.name, value})
		case string:
			l.addText(outside, k, value)
		}
	}
	slices.SortStableFunc(l.written, func(a, b setting) int { return cmp.Compare(a.rank, b.rank) })
	return true
}

func (l *loader) flag(key string) *pflag.Flag {
	if l.source.Flags != nil {
		if flag := l.source.Flags.Lookup(flagName(key)); flag != nil && flag.Annotations[flagMark] != nil {
			return flag
		}
	}
	return nil
}

// addText takes a flag's or a variable's text as it is, unless the key holds a list or a map.
func (l *loader) addText(from layer, k key, text string) {
	value := scalarNode(text)
	if !isScalar(k.typ) && strings.ContainsAny(text, "[{") {
		from.literal = false
		l.from = from
		value = l.parse([]byte(text))
	}
	if value != nil {
		l.written = append(l.written, setting{from, k.name, value})
	}
}

// set lays one top-level setting over a struct, whose keys are reported under path.
func (l *loader) set(s setting, into reflect.Value, path string) {
	value := s.value
	for _, name := range slices.Backward(strings.Split(s.key, ".")) {
		value = &yaml.Node{Kind: yaml.MappingNode, Line: value.Line, Content: []*yaml.Node{scalarNode(name), value}}
	}
	l.from = s.layer
	l.decodeStruct(value, into, path)
}

func (l *loader) has(path string) bool {
	_, ok := l.origins[path]
	return ok
}

// fileCodec hands viper the file's values as YAML nodes, which it passes on untouched. Its own
// decoding would lower-case header names, split them at dots, drop empty entries, guess at types
// and forget line numbers.
type fileCodec struct{ *loader }

func (c fileCodec) Decoder(string) (viper.Decoder, error) { return c, nil }

func (c fileCodec) Decode(data []byte, into map[string]any) error {
	root := c.parse(data)
	if root == nil || !isNull(root) && !c.expect(root, yaml.MappingNode, "") {
		return errors.New("unreadable")
	}
	c.flatten(root, topType, "", into)
	return nil
}

func (c fileCodec) flatten(n *yaml.Node, t reflect.Type, path string, into map[string]any) {
	if isNull(n) {
		return
	}
	c.eachKey(n, t, path, func(k key, value *yaml.Node) {
		if section, ok := sectionOf(k.typ); ok {
			c.flatten(value, section, join(path, k.name), into)
		} else {
			into[join(path, k.name)] = value
		}
	})
}
