package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/egressshaper/egress-shaper/internal/api"
	"github.com/egressshaper/egress-shaper/internal/spelling"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// decoder lays YAML nodes over Go values, so that what a node does not name stays as it was. It
// never changes a map, slice or pointer in place, because routes share those with the defaults.
// It goes on after a fault, to find them all.
type decoder struct {
	from    layer
	faults  Error
	origins map[string]origin
	// referred holds the variables that ${NAME} has taken.
	referred  map[string]bool
	entries   int
	overgrown bool
}

// layer is a source of values.
type layer struct {
	name string
	rank int
	// literal values come from outside any file, so ${NAME} in them is the shell's business.
	literal bool
}

// The ranks of layers. A higher one beats a lower.
const (
	fromFile = iota
	fromEnvironment
	fromFlag
)

// origin is where a key was last set.
type origin struct {
	layer
	line int
	// written is the value before ${NAME} was replaced, as it may be shown. It is empty where nothing was.
	written string
	failed  bool
}

func (d *decoder) fault(n *yaml.Node, path, value, problem string) {
	at := origin{layer: d.from, line: n.Line, failed: true}
	if d.from.rank != fromFile {
		at.line = 0
	}
	d.origins[path] = at
	d.faults = append(d.faults, Fault{route.Fault{Field: path, Value: value, Problem: problem}, at.name, at.line})
}

// expect never quotes a value of the wrong shape, which may be a misplaced secret.
func (d *decoder) expect(n *yaml.Node, kind yaml.Kind, path string) bool {
	shapes := map[yaml.Kind]string{
		yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "a map of `key: value` entries",
	}
	if n.Kind != kind && strings.Contains(n.Value, noBreakSpace) {
		d.fault(n, path, "", noBreakAdvice)
	} else if n.Kind != kind {
		d.fault(n, path, "", fmt.Sprintf("must be %s, not %s", shapes[kind], shapes[n.Kind]))
	}
	return n.Kind == kind
}

func (d *decoder) decode(n *yaml.Node, into reflect.Value, path string) {
	n = unalias(n)
	at := origin{layer: d.from}
	if d.from.rank == fromFile {
		at.line = n.Line
	}
	d.origins[path] = at

	switch t := into.Type(); {
	case t == nodeType:
		into.Set(reflect.ValueOf(n))
	case t == authType:
		d.decodeAuth(n, into, path)
	case isNull(n):
		d.decodeNull(n, into, path)
	case isScalar(t):
		d.decodeScalar(n, into, path)
	case t.Kind() == reflect.Pointer:
		own := reflect.New(t.Elem())
		if !into.IsNil() {
			own.Elem().Set(into.Elem())
		}
		d.decode(n, own.Elem(), path)
		into.Set(own)
	case t.Kind() == reflect.Slice:
		d.decodeList(n, into, path)
	case t.Kind() == reflect.Map:
		d.decodeMap(n, into, path)
	default:
		d.decodeStruct(n, into, path)
	}
}

func (d *decoder) decodeAuth(n *yaml.Node, into reflect.Value, path string) {
	into.SetZero()
	if n.Kind == yaml.MappingNode {
		d.decodeStruct(n, into, path)
	} else if word, ok := d.expand(n, path); ok && strings.EqualFold(word, "none") {
		into.Set(reflect.ValueOf(api.Auth{None: true}))
	} else if ok {
		d.fault(n, path, "", "must be `none`, or hold a list of `tokens`")
	}
}

// decodeNull undoes a default where nothing is a meaningful value. Elsewhere an empty key is more
// likely a slip than a wish for zero.
func (d *decoder) decodeNull(n *yaml.Node, into reflect.Value, path string) {
	switch t := into.Type(); {
	case isScalar(t) && (t.Kind() != reflect.String || t == secretType || choices[t] != nil):
		d.fault(n, path, "", "has no value; give it one, or leave the key out")
	case t.Kind() != reflect.Struct:
		into.SetZero()
	}
}

func (d *decoder) decodeScalar(n *yaml.Node, into reflect.Value, path string) {
	if !d.expect(n, yaml.ScalarNode, path) {
		return
	}
	if n.Tag != "" && !strings.HasPrefix(n.Tag, "!!") {
		d.fault(n, path, "", "starts with !, which YAML takes for a tag; put it in quotes")
		return
	}
	if n.Style == 0 && strings.IndexAny(n.Value, "“‘„") == 0 {
		d.fault(n, path, "", "starts with a curly quote, which would be part of the value; use straight ones")
		return
	}
	text, ok := d.expand(n, path)
	if !ok {
		return
	}
	shown := printable(path, into.Type(), n.Value)
	if text != n.Value {
		at := d.origins[path]
		at.written = shown
		d.origins[path] = at
	}
	if err := setScalar(into, lastName(path), text); err != nil {
		// A parser may quote its input, which the fault does already, and which may be from ${NAME}.
		problem := strings.TrimPrefix(err.Error(), fmt.Sprintf("%q ", text))
		if text != shown && text != "" {
			problem = strings.ReplaceAll(problem, fmt.Sprintf("%q", text), "the value")
		}
		d.fault(n, path, shown, problem)
		return
	}
	isFile := into.Type() == reflect.TypeFor[string]() && strings.HasSuffix(path, "_file") && !strings.Contains(path, "oauth2.params.")
	if isFile && d.from.rank == fromFile && text != "" && !filepath.IsAbs(text) {
		into.SetString(filepath.Join(filepath.Dir(d.from.name), text))
	}
}

var (
	reference    = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variableName = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)\}$`)
)

// expand replaces each ${NAME} in a scalar, once: what a variable holds is not looked into.
func (d *decoder) expand(n *yaml.Node, path string) (text string, ok bool) {
	if d.from.literal || !strings.Contains(n.Value, "${") {
		return n.Value, true
	}
	before := len(d.faults)
	text = reference.ReplaceAllStringFunc(n.Value, func(match string) string {
		if match == "$${" {
			return "${"
		}
		name := variableName.FindStringSubmatch(match)
		if name == nil {
			d.fault(n, path, "", "has a ${ that is not a plain ${NAME}; write $${ for the characters themselves")
			return ""
		}
		d.referred[name[1]] = true
		value, set := os.LookupEnv(name[1])
		if !set {
			d.fault(n, path, "", "takes "+match+" from the environment, where it is not set")
		}
		return value
	})
	return text, len(d.faults) == before
}

// decodeList also takes a list of words as one text with commas, which is how a variable holds it.
func (d *decoder) decodeList(n *yaml.Node, into reflect.Value, path string) {
	if words, ok := into.Addr().Interface().(*[]string); ok && n.Kind == yaml.ScalarNode {
		text, _ := d.expand(n, path)
		*words = append([]string{}, strings.Fields(strings.ReplaceAll(text, ",", " "))...)
		return
	}
	if !d.expect(n, yaml.SequenceNode, path) || !d.spend(n) {
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		d.decode(item, into.Index(i), fmt.Sprintf("%s[%d]", path, i))
	}
}

// decodeMap keeps names as they are written. An entry replaces an inherited one, and a null removes it.
func (d *decoder) decodeMap(n *yaml.Node, into reflect.Value, path string) {
	if !d.expect(n, yaml.MappingNode, path) {
		return
	}
	fold := asWritten
	if into.Type().Elem() == secretType {
		fold = strings.ToLower // they are headers
	}
	own, inherited := reflect.MakeMap(into.Type()), map[string]reflect.Value{}
	for name, value := range into.Seq2() {
		own.SetMapIndex(name, value)
		inherited[fold(name.String())] = name
	}
	for _, p := range d.pairs(n, path, fold, 0) {
		if name, ok := inherited[fold(p.key.Value)]; ok {
			if own.SetMapIndex(name, reflect.Value{}); isNull(p.value) {
				continue
			}
		}
		value := reflect.New(into.Type().Elem()).Elem()
		d.decode(p.value, value, join(path, safeName(p.key.Value)))
		own.SetMapIndex(reflect.ValueOf(p.key.Value), value)
	}
	if into.SetZero(); own.Len() > 0 {
		into.Set(own)
	}
}

func asWritten(name string) string { return name }

func (d *decoder) decodeStruct(n *yaml.Node, into reflect.Value, path string) {
	d.eachKey(n, into.Type(), path, func(k key, value *yaml.Node) {
		d.decode(value, into.FieldByIndex(k.index), join(path, k.name))
	})
}

// eachKey visits the entries of a mapping that are keys of t, and reports the others.
func (d *decoder) eachKey(n *yaml.Node, t reflect.Type, path string, visit func(key, *yaml.Node)) {
	if !d.expect(n, yaml.MappingNode, path) {
		return
	}
	for _, p := range d.pairs(n, path, strings.ToLower, 0) {
		if k, ok := findKey(t, p.key.Value); ok {
			visit(k, p.value)
		} else if t != topType || !strings.HasPrefix(p.key.Value, "x-") {
			d.fault(p.key, join(path, safeName(p.key.Value)), "", "is not a key; "+advice(p.key.Value, t))
		}
	}
}

// advice says what an unknown key of t may have been meant to be.
func advice(name string, t reflect.Type) string {
	if strings.Contains(name, noBreakSpace) {
		return noBreakAdvice
	}
	if strings.Contains(name, ":") {
		return "put a space after the colon"
	}
	name = strings.ToLower(strings.ReplaceAll(name, "-", "_"))
	known := names(keysOf(t))
	if _, atTop := findKey(topType, name); atTop && t == entryType {
		return "it belongs at the top level, not in a route"
	}
	if near := spelling.Nearest(name, known); near != "" {
		return "did you mean " + near + "?"
	}
	for _, leaf := range names(leaves(t, "")) {
		if last := lastName(leaf); last != leaf && (name == last || name == leaf || name == strings.ReplaceAll(leaf, ".", "_")) {
			return fmt.Sprintf("did you mean %s, indented under %s?", last, strings.TrimSuffix(leaf, "."+last))
		}
	}
	for _, longer := range known {
		if len(name) > 3 && strings.Contains(longer, name) {
			return "did you mean " + longer + "?"
		}
	}
	if t == topType || t == entryType {
		return "`shaper check --schema` lists them all"
	}
	return "use " + route.Either(known)
}
