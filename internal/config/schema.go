package config

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

type object = map[string]any

const durationPattern = `^(0|([0-9.]+ *(ns|us|µs|ms|s|m|h|d))+)$`

// forms are the schemas of the types that parsers reads.
var forms = map[reflect.Type]object{
	reflect.TypeFor[limit.Rate]():       {"type": "string", "pattern": `^[0-9.].*[A-Za-z]`, "examples": []string{"100/s", "7/min", "100/10s", "5000/h"}},
	reflect.TypeFor[route.Bytes]():      {"type": []string{"integer", "string"}, "pattern": `^[0-9.]+ *[A-Za-z]*$`, "examples": []string{"256MB"}},
	reflect.TypeFor[time.Duration]():    {"type": []string{"integer", "string"}, "minimum": 0, "maximum": 0, "pattern": durationPattern},
	reflect.TypeFor[route.RetryAfter](): {"type": "string", "pattern": "^" + dynamicRetryAfter + "$|" + durationPattern},
	reflect.TypeFor[interval]():         {"type": "number", "exclusiveMinimum": 0},
}

// Schema returns a JSON Schema of the config file, made from the structs that it is read into.
// It knows keys, types and defaults, in their usual spellings. Only Load knows ranges, and how keys relate.
func Schema() map[string]any {
	usual := topLevel{Process: Default(), Defaults: routeEntry{Route: route.Default()}}
	entry, schema := schemaOf(reflect.ValueOf(usual.Defaults)), schemaOf(reflect.ValueOf(usual))
	properties := schema["properties"].(object)
	for name := range entry["properties"].(object) {
		properties[name] = object{"$ref": "#/$defs/route/properties/" + name}
	}
	maps.Copy(schema, object{
		"$schema":           "https://json-schema.org/draft/2020-12/schema",
		"title":             "Shaper config",
		"patternProperties": object{"^x-": true},
		"$defs":             object{"route": entry, "variable": object{"type": "string", "pattern": `\$\{\w+\}`}},
	})
	return schema
}

// schemaOf describes a value's type, with the value as its default.
func schemaOf(v reflect.Value) object {
	switch t := v.Type(); {
	case t == nodeType:
		return object{"type": "array", "minItems": 1, "items": object{"$ref": "#/$defs/route"}}
	case t == authType:
		return either(object{"const": "none"}, structSchema(v))
	case isScalar(t):
		return scalarSchema(v)
	case t.Kind() == reflect.Pointer:
		return either(object{"type": "null"}, schemaOf(reflect.Zero(t.Elem())))
	case t == reflect.TypeFor[[]string]():
		return object{"type": []string{"array", "string"}, "items": object{"type": "string"}}
	case t.Kind() == reflect.Slice:
		return object{"type": []string{"array", "null"}, "items": schemaOf(reflect.Zero(t.Elem()))}
	case t.Kind() == reflect.Map:
		return object{"type": []string{"object", "null"}, "additionalProperties": object{"type": []string{"string", "number", "boolean", "null"}}}
	}
	return structSchema(v)
}

func structSchema(v reflect.Value) object {
	properties := object{}
	for _, k := range keysOf(v.Type()) {
		properties[k.name] = schemaOf(v.FieldByIndex(k.index))
	}
	return object{"type": "object", "properties": properties, "additionalProperties": false}
}

func scalarSchema(v reflect.Value) object {
	t, variable := v.Type(), object{"$ref": "#/$defs/variable"}
	schema, usual := object{"type": "string"}, v.Interface()
	switch {
	case forms[t] != nil:
		schema, usual = either(forms[t], variable), format(v)
	case choices[t] != nil:
		words := slices.Clone(choices[t])
		for _, other := range slices.Sorted(maps.Keys(synonyms)) {
			if slices.Contains(words, synonyms[other]) {
				words = append(words, other)
			}
		}
		schema = either(object{"enum": words}, variable)
	case v.Kind() == reflect.Bool:
		schema = either(object{"type": "boolean"}, variable)
	case v.CanInt():
		schema = either(object{"type": "integer", "minimum": 0}, variable)
	case v.CanFloat():
		schema = either(object{"type": "number", "minimum": 0}, variable)
	}
	if !v.IsZero() {
		schema["default"] = usual
	}
	return schema
}

func either(schemas ...object) object { return object{"anyOf": schemas} }
