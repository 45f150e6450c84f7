package config

import (
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v3"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// loadKeys reads a keys file once, however many routes name it.
func (l *loader) loadKeys(file, routePath string) map[string]route.Key {
	if keys, ok := l.keySets[file]; ok {
		return keys
	}
	data, err := l.files.read(file)
	if err != nil {
		l.report(routePath, route.Fault{Field: "keys_file", Value: file, Problem: "cannot be read: " + err.Error()})
		return nil
	}
	keys := map[string]route.Key{}
	l.keySets[file], l.from = keys, layer{name: file, rank: fromFile}
	root := l.parse([]byte(data))
	switch {
	case root == nil:
	case isNull(root):
		l.fault(root, "", "", "is empty; write {} for a keys file with no keys")
	case l.expect(root, yaml.MappingNode, ""):
		for _, p := range l.pairs(root, "", asWritten, 0) {
			path := fmt.Sprintf("keys_file[%q]", p.key.Value)
			if job := (queue.Job{Key: p.key.Value}); job.Key == "" || job.Validate() != nil {
				l.fault(p.key, path, "", fmt.Sprintf("no job can have this key: it must be 1 to %d bytes of plain text", queue.MaxKeyBytes))
			}
			var key route.Key
			l.decode(p.value, reflect.ValueOf(&key).Elem(), path)
			keys[p.key.Value] = key
		}
	}
	return keys
}
