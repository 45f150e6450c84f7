package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestEachMistakeGivesOneClearFault(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	const target, kafka = "target: http://a.example\n", minimal + "queue_backend: kafka\n"
	for _, test := range []struct{ text, want string }{
		{target, "rate: is required"},
		{target + "rate: 0/s", `:2: rate is "0/s": is not a rate: the count must be above zero`},
		{target + "rate: 100", `rate is "100": is not a rate: write a count and a period`},
		{target + "rate:", "rate: has no value"},
		{target + "drain_interval_ms: 10ms", "plain number of milliseconds"},
		{target + "drain_interval_ms: 0", `drain_interval_ms is "0"`},
		{minimal + "drain_interval_ms: 10", "drain_interval_ms: and rate both set the pace"},
		{minimal + "timeout: 10", `timeout is "10": needs a unit`},
		{minimal + "timeout: -1s", "must be a duration"},
		{minimal + "max_queue_depth: 0.5", "whole number"},
		{minimal + "max_queue_depth: 10.000", "whole number"},
		{minimal + "max_queue_depth: 10,000", "whole number"},
		{minimal + "max_queue_depth: 1e30", "too large"},
		{minimal + "max_in_flight: -1", `:3: max_in_flight is "-1": must be from 0 to`},
		{minimal + "headroom_percent: .nan", "plain number"},
		{minimal + "ordered: maybe", "true or false"},
		{minimal + "retry_after_header: 5", "dynamic_based_on_queue_position, or a duration"},
		{minimal + "queue_backend: rabbit", "must be embedded, redis or kafka"},
		{minimal + "on_backend_down: spool", `on_backend_down is "spool": must be reject`},

		{minimal + "max_queue_dept:", ":3: max_queue_dept: is not a key; did you mean max_queue_depth?"},
		{minimal + "max-queue-depth: 5", "did you mean max_queue_depth?"},
		{minimal + "retry: {max_atempts: 5}", "retry.max_atempts: is not a key; did you mean max_attempts?"},
		{minimal + "threshold_percent: 80", "threshold_percent, indented under backpressure?"},
		{minimal + "redis.url: redis://a", "url, indented under redis?"},
		{minimal + "limits: [{rate: 1/s, colour: red}]", "use rate, algorithm, burst"},
		{minimal + "routes: [{listen: ':1'}]", "routes[0].listen: is not a key; it belongs at the top level"},
		{minimal + "Rate: 5/s", ":3: Rate: is given twice; the first is on line 2"},
		{minimal + "headers: {X-A: a, x-a: b}", "headers.x-a: is given twice"},
		{minimal + "headers: {X-A: }", "headers.X-A: has no value"},
		{minimal + "limits: {rate: 1/s}", "limits: must be a list, not a map"},
		{minimal + "routes: {crm: {}}", "routes: must be a list"},
		{minimal + "routes:", "routes: is empty"},
		{minimal + "routes: [{name: a}, {}]", "routes[1].name: is required"},
		{minimal + "routes: [{name: a}, {name: a}]", `routes[1].name is "a": an earlier route`},
		{minimal + "name: a\nroutes: [{name: b}]", "name: cannot be a default"},
		{minimal + "max_waiting: 0\nroutes: [{name: a}, {name: b}]", `:3: max_waiting is "0"`},
		{target + "routes:\n- {name: a, rate: 1/s}\n- {name: b}", ":4: routes[b].rate: is required"},
		{minimal + "---\nrate: 5/s", "a second YAML document"},
		{minimal + "retry:\n\tmax_attempts: 1", "not tabs"},
		{minimal + "headers: {A: ${SECRET}}", "needs quotes"},
		{minimal + "retry: &a {<<: *a}", "anchors refer to themselves"},
		{"```yaml\n" + minimal + "```", "remove the ``` lines"},
		{"ttl:\u00a01s\n" + minimal, "no-break spaces"},
		{minimal + "retry:\n\u00a0\u00a0max_attempts: 1", "no-break spaces"},
		{minimal + "headers:\n  A: “b”", "curly quote"},
		{minimal + "headers:\n  A:\u00a0b", "headers: replace the no-break spaces"},
		{"- a", "must be a map"},

		{minimal + "burst: 5", "only `algorithm: token_bucket`"},
		{minimal + "backpressure: {threshold_percent: 50, resume_percent: 60}", "must be from 0 to threshold_percent (50)"},
		{minimal + "backpressure: {threshold_percent: 0.85}", "from 1 to 100"},
		{minimal + "source_topic: orders", "needs `queue_backend: kafka`"},
		{kafka + "max_job_bytes: 20MB", "on Kafka"},
		{kafka + "dead_letter_queue: {routing_key: shaper.a.journal}\nroutes: [{name: a}, {name: b}]", "holds the journal of route a"},
		{kafka + "routes: [{name: a, dead_letter_queue: {routing_key: shaper.b.jobs}}, {name: b}]", "holds the jobs of route b"},
		{kafka + "kafka: {brokers: [nowhere]}", ":4: kafka.brokers"},
		{minimal + "keys_file: missing.yaml", "missing.yaml\": cannot be read"},
		{minimal + "tls: {ca_file: shaper.yaml}", "holds no PEM certificate"},
		{minimal + "listen: 8080", "a host and a port"},
		{minimal + "listen: ':8080'", "needs auth.tokens, or `auth: none`"},
		{minimal + "listen: shaper.example:8080\nauth: {tokens: []}", "needs auth.tokens"},
		{minimal + "auth:", "must be `none`"},
		{minimal + "auth: {tokens: [{name: a, token: b, role: root}]}", "must be producer, viewer or admin"},
		{minimal + "auth: {tokens: [{name: a, token: b, role: admin, routes: [default2]}]}", "did you mean default?"},
		{minimal + "auth: {tokens: [{name: a, token: b, role: admin, routes: []}]}", "is empty"},
		{minimal + "headers: {A: '${MISSING}'}", "takes ${MISSING} from the environment, where it is not set"},

		// None of these may show the secret.
		{minimal + "headers: {A: '${A:-hunter2}'}", "not a plain ${NAME}"},
		{target + "rate: ${SECRET}", `rate is "${SECRET}"`},
		{minimal + "name: ${SECRET}!", `name is "${SECRET}!"`},
		{"rate: 1/s\ntarget: a.example/${SECRET}", `target is "a.example/${SECRET}"`},
		{"rate: 1/s\ntarget: https://me:hunter2@a.example", "must not hold a user name"},
		{"rate: 1/s\ntarget: htp://a.example?key=hunter2", "must be a URL"},
		{minimal + "queue_backend: redis\nredis: {url: 'reddis://:hunter2@a'}", "redis.url"},
		{minimal + "redis: redis://:hunter2@a", "redis: must be a map"},
		{minimal + "redis: {password: *hunter2}", "put it in quotes"},
		{minimal + "redis: {password: !hunter2 }", "put it in quotes"},
		{minimal + "redis: {password:hunter2}", "a space after the colon"},
		{minimal + "headers: 'Authorization: hunter2'", "headers: must be a map"},
		{minimal + "auth: hunter2", "must be `none`"},
		{minimal + "auth: {tokens: [hunter2]}", "auth.tokens[0]: must be a map"},
	} {
		_, err := tryLoad(t, test.text)
		faults, _ := errors.AsType[Error](err)
		if len(faults) != 1 || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngave: %v\nwant one fault, with: %s", test.text, err, test.want)
		}
	}
}

func TestEveryFaultIsReportedAtOnce(t *testing.T) {
	t.Setenv("SHAPER_TTL", "5")
	_, err := tryLoad(t, "timeout: 3\nlisten: 0.0.0.0:1\ntaget: x\nroutes:\n- {name: a, target: 'http://a', burst: 2}\n", "--log-level=loud")
	faults, _ := errors.AsType[Error](err)
	var got []string
	for _, f := range faults {
		got = append(got, fmt.Sprint(f.Field, ":", f.Line))
	}
	same(t, "faults", len(got), 7)
	for _, want := range []string{"log.level:0", "ttl:0", "timeout:1", "listen:2", "taget:3", "routes[a].rate:5", "routes[a].burst:5"} {
		if !strings.Contains(strings.Join(got, " "), want) {
			t.Errorf("no %s in %v", want, got)
		}
	}
}

func TestAnchorsCannotExplode(t *testing.T) {
	text := minimal + "x-0: &a0 {max_attempts: 1}\n"
	for i := 1; i < 15; i++ {
		text += fmt.Sprintf("x-%d: &a%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	if _, err := tryLoad(t, text+"retry: *a14"); err == nil || !strings.Contains(err.Error(), "grows past") {
		t.Error(err)
	}
}
