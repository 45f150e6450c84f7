package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unquoted    = regexp.MustCompile(`[{\[][^"'\n]*(\$\{|\{key\})`)
)

// Text that is pasted from a web page often has no-break spaces, which YAML takes for letters.
const (
	noBreakSpace  = "\u00a0"
	noBreakAdvice = "replace the no-break spaces with plain ones"
)

// parse returns the one YAML document in data. It returns nil after a fault, and a null for no document.
func (d *decoder) parse(data []byte) *yaml.Node {
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	for stream := yaml.NewDecoder(bytes.NewReader(respellJSON(data))); ; {
		var document yaml.Node
		switch err := stream.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			d.syntaxFault(err, data)
			return nil
		case isNull(document.Content[0]):
		case !isNull(root):
			d.fault(&document, "", "", "a second YAML document starts here; remove the --- line")
			return nil
		default:
			root = document.Content[0]
		}
	}
}

var jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\.`)

// respellJSON writes out the two escapes that JSON has and the YAML library lacks: \/ and surrogate pairs.
func respellJSON(data []byte) []byte {
	if !json.Valid(bytes.TrimPrefix(data, []byte("\ufeff"))) {
		return data
	}
	return jsonEscape.ReplaceAllFunc(data, func(escape []byte) []byte {
		var text string
		if len(escape) == 2 && escape[1] != '/' || json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &text) != nil {
			return escape
		}
		return []byte(text)
	})
}

func (d *decoder) syntaxFault(err error, data []byte) {
	at, problem := &yaml.Node{}, err.Error()
	if parts := syntaxError.FindStringSubmatch(problem); parts != nil {
		at.Line, _ = strconv.Atoi(parts[1])
		problem = parts[2]
	}
	switch {
	case strings.Contains(problem, "unknown anchor"):
		// The library quotes the anchor, which may be an unquoted password.
		problem = "a value starts with * but names no anchor; put it in quotes"
	case strings.Contains(problem, "expected ','") && unquoted.Match(data):
		problem += "; inside { } or [ ], a value with ${NAME} or {key} needs quotes"
	case strings.Contains(problem, "UTF-8") || strings.Contains(problem, "control characters"):
		problem += "; save the file as UTF-8"
	case bytes.Contains(data, []byte("```")):
		problem += "; remove the ``` lines"
	case bytes.Contains(data, []byte(noBreakSpace)):
		problem += "; " + noBreakAdvice
	case bytes.Contains(data, []byte("\n\t")):
		problem += "; indent with spaces, not tabs"
	}
	d.fault(at, "", "", "is not valid YAML: "+problem)
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func unalias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func scalarNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// pair is one entry of a mapping.
type pair struct{ key, value *yaml.Node }

// The bounds on what anchors may expand to.
const (
	maxMergeDepth = 20
	maxEntries    = 5_000_000
)

// pairs lists a mapping's entries, with those of its << merges. Keys are the same where fold makes them so.
func (d *decoder) pairs(n *yaml.Node, path string, fold func(string) string, depth int) []pair {
	if depth > maxMergeDepth {
		d.entries = maxEntries
	}
	if !d.spend(n) {
		return nil
	}
	var own, merged []pair
	lines := make(map[string]int, len(n.Content)/2)
	for i := 0; i < len(n.Content); i += 2 {
		name, value := unalias(n.Content[i]), unalias(n.Content[i+1])
		first, repeated := lines[fold(name.Value)]
		switch {
		case name.Kind != yaml.ScalarNode:
			d.fault(name, path, "", "has a key that is not plain text")
		case name.Tag == "!!merge":
			merged = append(merged, d.merges(value, path, fold, depth)...)
		case repeated:
			d.fault(name, join(path, safeName(name.Value)), "", fmt.Sprintf("is given twice; the first is on line %d", first))
		default:
			lines[fold(name.Value)] = name.Line
			own = append(own, pair{name, value})
		}
	}
	for _, p := range merged {
		if _, overridden := lines[fold(p.key.Value)]; !overridden {
			lines[fold(p.key.Value)] = p.key.Line
			own = append(own, p)
		}
	}
	return own
}

func (d *decoder) merges(n *yaml.Node, path string, fold func(string) string, depth int) (merged []pair) {
	sources := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		sources = n.Content
	}
	for _, source := range sources {
		if source = unalias(source); d.expect(source, yaml.MappingNode, join(path, "<<")) {
			merged = append(merged, d.pairs(source, path, fold, depth+1)...)
		}
	}
	return merged
}

// spend counts a collection's entries against maxEntries, and reports whether they fit.
func (d *decoder) spend(n *yaml.Node) bool {
	if d.entries += len(n.Content) + 1; d.entries > maxEntries && !d.overgrown {
		d.overgrown = true
		d.fault(n, "", "", fmt.Sprintf("anchors refer to themselves, or the config grows past %d entries", maxEntries))
	}
	return !d.overgrown
}

var plainStart = regexp.MustCompile(`^[\pL\pN_./-]{0,80}`)

// safeName cuts a key at its first odd character: without its space, {token:abc} is all one key.
func safeName(name string) string {
	start := plainStart.FindString(name)
	if start != name {
		return start + "..."
	}
	return name
}
