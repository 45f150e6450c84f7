package queue

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestParseJob(t *testing.T) {
	tests := map[string]Job{
		`{}`: {},
		`{"id": "inv-1042", "method": "POST", "path": "/invoices?draft=1", "headers": {"X-Trace": "7"},
		  "body": {"total": 12.50}, "key": "tenant-7", "cost": 1, "priority": "normal", "delay": "30s", "ttl": "10m"}`: {
			ID: "inv-1042", Method: "POST", Path: "/invoices?draft=1", Headers: []Header{{"X-Trace", "7"}},
			Body: []byte(`{"total": 12.50}`), BodyKind: BodyJSON, Key: "tenant-7", Cost: 1, Delay: 30 * time.Second, TTL: 10 * time.Minute,
		},
		"\ufeff {\"id\":\"a\"}\r\n": {ID: "a"},
		`{"\u0069d":"\u00e9"}`:      {ID: "é"},
		`{"id":null,"body":null,"body_base64":null,"headers":null,"cost":null,"ttl":null}`: {},
		`{"id":12345678901234567890,"key":7}`:                                              {ID: "12345678901234567890", Key: "7"},
		`{"method":"get","priority":"HIGH","cost":"2.5"}`:                                  {Method: "GET", Priority: High, Cost: 2.5},
		`{"priority":"Low","delay":0,"ttl":"1.5d"}`:                                        {Priority: Low, TTL: 36 * time.Hour},
		`{"path":"a b/é"}`:                            {Path: "/a%20b/%C3%A9"},
		`{"body":"a\n\"b\""}`:                         {Body: []byte("a\n\"b\""), BodyKind: BodyText},
		`{"body":""}`:                                 {BodyKind: BodyText},
		`{"body": false }`:                            {Body: []byte("false"), BodyKind: BodyJSON},
		`{"body":{"a":1,"a":"\ud83d"}}`:               {Body: []byte(`{"a":1,"a":"\ud83d"}`), BodyKind: BodyJSON},
		`{"body_type":"json","body":"null\n"}`:        {Body: []byte("null\n"), BodyKind: BodyJSON},
		`{"body":null,"body_base64":"AP/+\nAA=="}`:    {Body: []byte{0, 0xff, 0xfe, 0}},
		`{"body_base64":"AP_-AA"}`:                    {Body: []byte{0, 0xff, 0xfe, 0}},
		`{"headers":{"A":["1",2],"B":null,"C":true}}`: {Headers: []Header{{"A", "1"}, {"A", "2"}, {"C", "true"}}},
		`{"headers":[["A","1"],["B",""],["A","2"]]}`:  {Headers: []Header{{"A", "1"}, {"B", ""}, {"A", "2"}}},
	}
	for text, want := range tests {
		data := []byte(text)
		got, err := ParseJob(data)
		if string(data) != text {
			t.Errorf("%s: the input was changed to %s", text, data)
		}
		clear(data)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", text, got, err, want)
		}
	}
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func manyHeaders(n int) string {
	pairs := make([]string, n)
	for i := range pairs {
		pairs[i] = fmt.Sprintf(`"H%d":"v"`, i)
	}
	return "{" + strings.Join(pairs, ",") + "}"
}

func TestParseJobNamesTheFault(t *testing.T) {
	long := func(n int) string { return strings.Repeat("x", n) }
	tests := []struct{ text, field, problem string }{
		{``, "", "JSON object"},
		{`[{"id":"a"}]`, "", "JSON object"},
		{`null`, "", "JSON object"},
		{`{"id":"a"`, "", "ends before"},
		{`{"body":{"a":`, "body", "ends before"},
		{`{"id":"a",}`, "", "not valid JSON at byte"},
		{`{'id':'a'}`, "", "not valid JSON at byte 2"},
		{`{7:1}`, "", "not valid JSON"},
		{`{"body":{"a":01}}`, "body", "not valid JSON"},
		{"{}\n{}", "", "JSON Lines"},
		{"{\"id\":\"caf\xe9\"}", "", "UTF-8"},
		{`{"pth":"/a"}`, "pth", `"path"?`},
		{`{"priorty":null}`, "priorty", `"priority"?`},
		{`{"ID":"a"}`, "ID", `"id"?`},
		{`{"url":"/a"}`, "url", `"path"?`},
		{`{"email":"a"}`, "email", `goes in "body"`},
		{`{"\u001b[2J":1}`, `\x1b[2J`, "not a field"},
		{`{"id":null,"id":"b"}`, "id", "twice"},
		{`{"id":true}`, "id", "string"},
		{`{"id":"\ud83d"}`, "id", "surrogate"},
		{`{"id":"a\r\nX: y"}`, "id", "line break"},
		{`{"id":"a "}`, "id", "space"},
		{`{"id":"` + long(MaxIDBytes+1) + `"}`, "id", "limit is 255"},
		{`{"key":"` + long(MaxKeyBytes+1) + `"}`, "key", "limit is 255"},
		{`{"key":{"base64":"/w=="}}`, "key", "UTF-8"},
		{`{"method":"GET /x"}`, "method", "not an HTTP method"},
		{`{"method":"connect"}`, "method", "not allowed"},
		{`{"method":"TRACE"}`, "method", "not allowed"},
		{`{"path":"/` + long(MaxPathBytes) + `"}`, "path", "limit"},
		{`{"path":"/` + strings.Repeat("é", MaxPathBytes/4) + `"}`, "path", "once escaped"},
		{`{"headers":"A: b"}`, "headers", "object"},
		{`{"headers":["A: b"]}`, "headers", "object"},
		{`{"headers":[["A"]]}`, "headers", "object"},
		{`{"headers":{"A":{"b":1}}}`, "headers", `"A" must be a string`},
		{`{"headers":{"A":"1","A":"2"}}`, "headers", "twice"},
		{`{"headers":{"A":"1\r\nB: 2"}}`, "headers", "line break"},
		{`{"headers":{"A\nB":"1"}}`, "headers", "name of header 1"},
		{`{"headers":{"":"1"}}`, "headers", "name of header 1"},
		{`{"headers":{"content-length":"1"}}`, "headers", "content-length"},
		{`{"headers":{"SHAPER-TOKEN":"1"}}`, "headers", "SHAPER-TOKEN"},
		{`{"headers":` + manyHeaders(MaxHeaders+1) + `}`, "headers", "limit is 128"},
		{`{"headers":{"A":"` + long(MaxHeaderBytes) + `"}}`, "headers", "limit"},
		{`{"delay":"1h","ttl":"10m"}`, "ttl", "within its delay"},
		{`{"body":"a","body_base64":"YQ=="}`, "body_base64", "together"},
		{`{"body_base64":"a b"}`, "body_base64", "base64"},
		{`{"body_base64":1234}`, "body_base64", "base64"},
		{`{"body":"\ud83d"}`, "body", "surrogate"},
		{`{"body":` + nested(MaxNesting+1) + `}`, "body", "nested"},
		{`{"body":` + nested(100_000) + `}`, "body", "depth"},
		{`{"body_type":"xml"}`, "body_type", "json, text or bytes"},
		{`{"cost":-1}`, "cost", "from 0"},
		{`{"cost":"NaN"}`, "cost", "from 0"},
		{`{"cost":1e999}`, "cost", "not a number"},
		{`{"cost":"1,5"}`, "cost", "not a number"},
		{`{"cost":[1]}`, "cost", "number"},
		{`{"priority":1}`, "priority", "high, normal or low"},
		{`{"delay":30}`, "delay", "needs a unit"},
		{`{"ttl":"30"}`, "ttl", "needs a unit"},
		{`{"delay":"soon"}`, "delay", "not a duration"},
		{`{"delay":"-1s"}`, "delay", "from 0s"},
		{`{"delay":"367d"}`, "delay", "366d"},
		{`{"ttl":"9999999d"}`, "ttl", "not a duration"},
	}
	for _, test := range tests {
		_, err := ParseJob([]byte(test.text))
		var fault *FieldError
		if !errors.As(err, &fault) || fault.Field != test.field || !strings.Contains(fault.Problem, test.problem) {
			t.Errorf("%.80s: got %v, want a fault in %q that says %q", test.text, err, test.field, test.problem)
		}
	}
}

func TestParseJobAtItsLimits(t *testing.T) {
	for _, text := range []string{
		`{"body":` + nested(MaxNesting) + `}`,
		`{"body":["\"` + strings.Repeat("[", 5000) + `"]}`,
		`{"headers":` + manyHeaders(MaxHeaders) + `}`,
		`{"id":"` + strings.Repeat("x", MaxIDBytes) + `","delay":"366d","ttl":"3660d"}`,
	} {
		if _, err := ParseJob([]byte(text)); err != nil {
			t.Errorf("%.40s: %v", text, err)
		}
	}
}

func TestFaultsRepeatNoSecret(t *testing.T) {
	for _, text := range []string{
		`{"headers":{"Authorization":"hunter2\n"}}`, `{"headers":{"Authorization: hunter2":""}}`, `{"headers":["X: hunter2"]}`,
		`{"path":"https://u:hunter2@a.example/"}`, `{"path":"/..?key=hunter2"}`, `{"body":{"hunter2":"hunter2" 1}}`, `{"body_base64":"hunter2!"}`,
	} {
		if _, err := ParseJob([]byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func FuzzParseJob(f *testing.F) {
	for _, seed := range []string{
		`{"id":7,"method":"put","path":"a b?c=%","headers":{"A":["1",2]},"body":{"a": [1,` + "\n" + `2]},"cost":0.1,"delay":"1d"}`,
		`{"headers":[["A",{"base64":"/w=="}]],"body_base64":"AP8=","body_type":"text","priority":"low","ttl":"1ms"}`, `{"body":"\u0000"}`, `{"id"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		job, err := ParseJob(data)
		if err != nil {
			if fault := new(*FieldError); !errors.As(err, fault) {
				t.Fatalf("%v is no FieldError", err)
			}
			return
		}
		if again, err := ParseJob(job.AppendJSON(nil)); err != nil || !reflect.DeepEqual(again, job) {
			t.Fatalf("%#v came back as %#v, %v", job, again, err)
		}
	})
}
