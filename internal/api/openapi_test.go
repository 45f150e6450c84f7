package api_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/egressshaper/egress-shaper/internal/api"
)

// spec is openapi.yaml made strict: a member that it does not describe is an error.
var spec = sync.OnceValue(func() *openapi3.T {
	doc, err := openapi3.NewLoader().LoadFromData(api.Description)
	if err == nil {
		err = doc.Validate(context.Background())
	}
	if err != nil {
		panic(err)
	}
	var forbidOthers func(*openapi3.SchemaRef)
	forbidOthers = func(ref *openapi3.SchemaRef) {
		if ref == nil {
			return
		}
		for _, property := range ref.Value.Properties {
			ref.Value.AdditionalProperties.Has = new(false)
			forbidOthers(property)
		}
		forbidOthers(ref.Value.Items)
	}
	for _, schema := range doc.Components.Schemas {
		forbidOthers(schema)
	}
	for _, path := range doc.Paths.Map() {
		for _, operation := range path.Operations() {
			for _, response := range operation.Responses.Map() {
				for _, content := range response.Value.Content {
					forbidOthers(content.Schema)
				}
			}
		}
	}
	return doc
})

// operations finds a request's operation. OpenAPI's own routers cannot match a {path} with slashes.
var operations = sync.OnceValue(func() *http.ServeMux {
	mux := http.NewServeMux()
	for path, item := range spec().Paths.Map() {
		for method := range item.Operations() {
			mux.Handle(method+" "+strings.Replace(path, "{path}", "{path...}", 1), http.NotFoundHandler())
		}
	}
	return mux
})

func matches(schema, text string) error {
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return err
	}
	return spec().Components.Schemas[schema].Value.VisitJSON(value)
}

func conforms(request *http.Request, a answer) error {
	contentType := a.header.Get("Content-Type")
	if a.header.Get("Shaper-Error") != "" || a.status >= 400 && !strings.HasPrefix(request.URL.Path, "/proxy/") {
		if contentType != "application/problem+json" || !strings.Contains(a.body, fmt.Sprintf(`"status":%d`, a.status)) {
			return fmt.Errorf("a refusal of type %q: %s", contentType, a.body)
		}
		if err := matches("Problem", a.body); err != nil {
			return err
		}
	}
	if contentType == "application/x-ndjson" {
		for line := range strings.Lines(a.body) {
			if err := matches("Receipt", line); err != nil {
				return err
			}
		}
	}
	_, pattern := operations().Handler(request)
	method, path, _ := strings.Cut(strings.Replace(pattern, "...", "", 1), " ")
	item := spec().Paths.Value(path)
	if item == nil {
		return nil
	}
	return openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{
			Request: request, Route: &routers.Route{Spec: spec(), PathItem: item, Operation: item.GetOperation(method)},
		},
		Status: a.status, Header: a.header, Body: io.NopCloser(strings.NewReader(a.body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true, ExcludeResponseBody: contentType == "application/x-ndjson"},
	})
}

func TestDescriptionListsEveryEndpointAndReason(t *testing.T) {
	w := undrained(t, nil)
	w.do("GET", "/openapi.yaml", "").want(200, "openapi: 3")
	var described []string
	for path, item := range spec().Paths.Map() {
		for method := range item.Operations() {
			if !strings.HasSuffix(path, "{path}") {
				described = append(described, method+" "+path)
			}
		}
	}
	served := w.API.Patterns()
	slices.Sort(served)
	if slices.Sort(described); !slices.Equal(described, served) {
		t.Errorf("described %q\nserved %q", described, served)
	}
	for _, reason := range api.Reasons() {
		if err := matches("Reason", `"`+reason+`"`); err != nil {
			t.Error(err)
		}
	}
}

func TestConformanceCheckCanFail(t *testing.T) {
	request, _ := http.NewRequest(http.MethodPost, "http://localhost"+jobs, nil)
	for body, good := range map[string]bool{
		`{"id":"a","status":202,"state":"queued"}`:           true,
		`{"id":"a","status":202,"state":"lost"}`:             false,
		`{"id":"a","status":202}`:                            false,
		`{"id":"a","status":202,"state":"queued","extra":1}`: false,
	} {
		err := conforms(request, answer{t, 202, http.Header{"Content-Type": {"application/json"}}, body})
		if (err == nil) != good {
			t.Errorf("%s: %v", body, err)
		}
	}
}
