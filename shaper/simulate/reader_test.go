package simulate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func tryText(r *Reader, text string) (*Traffic, error) {
	if err := r.Read("log", strings.NewReader(text)); err != nil {
		return nil, err
	}
	return r.Traffic()
}

func readText(t *testing.T, r Reader, text string) *Traffic {
	t.Helper()
	traffic, err := tryText(&r, text)
	if err != nil {
		t.Fatal(err)
	}
	return traffic
}

// listed gives each arrival's time, and the fields that it has.
func listed(traffic *Traffic) string {
	var lines []string
	for i := range traffic.arrivals {
		var job queue.Job
		traffic.fill(&job, &traffic.arrivals[i])
		fields := []string{traffic.arrivals[i].at.String(), job.Method, job.Path, job.Key, fmt.Sprint(job.Cost), job.Priority.String()}
		lines = append(lines, strings.Join(slices.DeleteFunc(fields, func(f string) bool { return f == "" || f == "0" || f == "normal" }), " "))
	}
	return strings.Join(lines, ", ")
}

const accessLog = `10.0.0.1 - ann [31/Jan/2026:10:30:00 +0100] "GET /search/a?q=1 HTTP/1.1" 200 5
10.0.0.2 - - [31/Jan/2026:09:30:00 +0000] "POST /b HTTP/1.1" 200 5 "-" "curl [en] \"x\""
www.example.com:443 ::1 - bob [31/Jan/2026:09:30:02 +0000] "-" 408 -
10.0.0.1 - - [31/Jan/2026:09:30:03 +0000] "GET http://example.com/search/c HTTP/1.1" 200 5
`

func TestAccessLogs(t *testing.T) {
	traffic := readText(t, Reader{}, accessLog)
	equal(t, "arrivals", listed(traffic), "0s GET /search/a, 500ms POST /b, 2s, 3s GET search/c")
	equal(t, "start", traffic.start, time.Date(2026, 1, 31, 9, 30, 0, 0, time.UTC))
	equal(t, "says that it spread them", strings.Contains(fmt.Sprint(traffic.notes), "spread evenly"), true)
	equal(t, "clients", fmt.Sprint(readText(t, Reader{KeyField: "client"}, accessLog).keys), "[ 10.0.0.1 10.0.0.2 ::1]")
	equal(t, "users", fmt.Sprint(readText(t, Reader{KeyField: "user"}, accessLog).keys), "[ ann bob]")

	config := routeOf(100, 100, noHeadroom)
	config.Limits = []route.Limit{{Rate: perSecond(0.1), Match: &route.Match{Method: "GET", Path: "/search/*"}}}
	equal(t, "the second search's wait", must(Run(t.Context(), config, traffic, ms)).Outcome.Wait.Max, Millis(7*time.Second))
}

func TestJSONFields(t *testing.T) {
	text := `{"ts": 5, "Time": 1700000000.25, "key": "a\u00e9", "cost": 2.5, "priority": "HIGH", "body": {"key": "no", "time": 1}}
{"time": null, "timestamp": 1700000001000, "key": 42, "cost": "3", "priority": null, "method": "GET", "path": "/x?y"}
{"at": "2023-11-14T22:13:22.5Z", "key": "", "who": "w", "when": 7}`
	equal(t, "arrivals", listed(readText(t, Reader{Cost: 9}, text)), "0s aé 2.5 high, 750ms GET /x 42 3, 2.25s 9")
	named := Reader{TimeField: "when", KeyField: "who"}
	equal(t, "named fields", listed(readText(t, named, `{"when":1.5,"time":9,"key":"k"}`+"\n"+`{"when":2.5,"who":"w"}`)), "0s, 1s w")
}

func TestSpellingsOfATime(t *testing.T) {
	want := time.Date(2026, 1, 31, 9, 30, 0, 250e6, time.UTC)
	for _, text := range []string{
		`"2026-01-31T09:30:00.25Z"`, `"2026-01-31T10:30:00.250+01:00"`, `"2026-01-31T10:30:00.250+0100"`, `"2026-01-31 09:30:00,250"`,
		`"2026-01-31 04:30:00.25-05"`, `"2026-01-31 09:30:00.25 UTC"`, `"31/Jan/2026:09:30:00.250 +0000"`, `"2026-01-31t09:30:00.25z"`,
		`1769851800.25`, `"1769851800.250"`, `1769851800250`, `1769851800250000`, `1769851800250000000`, `1.76985180025e9`,
	} {
		equal(t, text, readText(t, Reader{}, `{"time":`+text+`}`).start, want)
	}
}

func TestOnlyWholeSecondsAreSpread(t *testing.T) {
	for times, want := range map[string]string{
		"1700000000 1700000000 1700000000 1700000000 1700000001": "0s, 250ms, 500ms, 750ms, 1s",
		"1700000000 1700000000.1 1700000000":                     "0s, 100ms, 500ms",
		"1700000000000 1700000000000":                            "0s, 0s",
		"1700000000.0 1700000000.0":                              "0s, 0s",
	} {
		text := `{"time":` + strings.ReplaceAll(times, " ", "}\n{\"time\":") + "}"
		equal(t, times, listed(readText(t, Reader{}, text)), want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, clean := range []string{
		`{"time":1700000000.5,"key":"a"}` + "\n" + `{"time":1700000001.5,"key":"b"}` + "\n" + `{"time":1700000003.0}` + "\n",
		strings.Replace(accessLog, "09:30:00", "09:30:01", 1),
	} {
		want, lines := listed(readText(t, Reader{}, clean)), strings.SplitAfter(clean, "\n")
		slices.Reverse(lines)
		for name, text := range map[string]string{
			"CRLF":          strings.ReplaceAll(clean, "\n", "\r\n"),
			"CR":            strings.ReplaceAll(clean, "\n", "\r"),
			"BOM":           "\uFEFF" + clean,
			"joined BOMs":   strings.ReplaceAll(clean, "\n", "\n\uFEFF"),
			"UTF-16":        must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
			"blank lines":   "\n# a comment\n// another\n" + strings.ReplaceAll(clean, "\n", " \n\t\n  "),
			"commas":        strings.ReplaceAll(clean, "}\n", "},\n"),
			"no last break": strings.TrimSpace(clean),
			"unsorted":      strings.Join(lines, ""),
		} {
			equal(t, name, listed(readText(t, Reader{}, text)), want)
		}
	}
}

func TestLinesAreCountedHoweverTheyEnd(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		for size := 64<<10 - 2; size <= 64<<10; size++ { // the first line ends around the edge of a buffer
			_, err := tryText(new(Reader), strings.Repeat("#", size)+end+end+`{"time":2}`+end+"bad"+end)
			if err == nil || !strings.HasPrefix(err.Error(), `log line 4: "bad" is neither`) {
				t.Errorf("%q after %d bytes: got %v", end, size, err)
			}
		}
	}
}

func TestBadInputIsNamed(t *testing.T) {
	const good = `{"time":1700000000}` + "\n"
	for text, want := range map[string]string{
		good + `{"time":"soon"}`:                        `log line 2: time: "soon" is not a time such as`,
		good + `{"time":"01/02/2024 10:00:00"}`:         `log line 2: time: "01/02/2024 10:00:00" is not a time`,
		good + `{"time":-5}`:                            `log line 2: time: "-5" is not a time between 1970 and 2200`,
		good + `{"time":"0001-01-01T00:00:00Z"}`:        `is not a time between 1970 and 2200`,
		good + `{"time":20260131093000}`:                `is not a time between 1970 and 2200`,
		good + `{"when":1}`:                             `log line 2: has no time; it is looked for in time, timestamp`,
		good + `{"time":17000`:                          `ends before its JSON object does`,
		good + `{"time":1,}`:                            `log line 2: is not a JSON object`,
		good + `{"time":1}{"time":2}`:                   `follows the object`,
		good + `{"time":1700000000,"cost":-1}`:          `log line 2: cost: is -1`,
		good + `{"time":1700000000,"priority":"soon"}`:  `log line 2: priority: "soon" is not high, normal or low`,
		good + `{"time":1700000000,"key":"a\u0000"}`:    `log line 2: key:`,
		good + `h - - [31/Foo/2026:09:30:00 +0000] "-"`: `log line 2: "31/Foo/2026:09:30:00 +0000" is not a time`,
		good + `{"time":0}`:                             `span more than 366 days, from log line 2 (1970-01-01T00:00:00Z) to log line 1 (2023`,
		`[{"time":1}]`:                                  `log line 1: begins a JSON array`,
		"\n\n":                                          `no arrivals`,
	} {
		if _, err := tryText(new(Reader), text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	if _, err := tryText(new(Reader), good+strings.Repeat("x", MaxLine+1)); err == nil || err.Error() != "log line 2: is over 16 MB long" {
		t.Errorf("a long line: got %v", err)
	}
	if _, err := tryText(&Reader{KeyField: "tenant"}, good); err == nil || !strings.Contains(err.Error(), `no line has a key in "tenant"`) {
		t.Errorf("a key field that no line has: got %v", err)
	}
	skipping := readText(t, Reader{SkipBad: true}, "title\n"+good+`{"time":`)
	if notes := fmt.Sprint(skipping.notes); len(skipping.arrivals) != 1 || !strings.Contains(notes, "Bad lines skipped: 2. The first is log line 1") {
		t.Errorf("skipping: %d arrivals, and %s", len(skipping.arrivals), notes)
	}
}
