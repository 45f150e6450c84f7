package rows

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

// readAll returns the rows up to the first error.
func readAll(text string, options Options) (all []Row, err error) {
	r, err := NewReader(iotest.OneByteReader(strings.NewReader(text)), "-", options)
	for err == nil {
		var row Row
		if row, err = r.Next(); err == nil {
			all = append(all, row)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return all, err
}

func expect(t *testing.T, text string, options Options, want ...string) []Row {
	t.Helper()
	all, err := readAll(text, options)
	var got []string
	for _, row := range all {
		got = append(got, strings.TrimSpace(row.Job.Path+" "+string(row.Job.Body)))
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("%q gave %q, %v; want %q", text, got, err, want)
	}
	return all
}

func TestEveryWayOfSavingGivesTheSameJobs(t *testing.T) {
	const clean = "zip,name\n00123,\"Zoë, \"\"Z\"\"\nM\"\n7,5\" disk\n"
	rowsWith := func(separator string) string {
		return strings.ReplaceAll("zip|name\n00123|\"Zoë, \"\"Z\"\"\nM\"\n7|5\" disk\n", "|", separator)
	}
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(rowsWith("\t"))
		return text
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"bom":              "\ufeff" + clean,
		"utf-16le":         utf16(unicode.LittleEndian),
		"utf-16be":         utf16(unicode.BigEndian),
		"crlf":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"cr":               strings.ReplaceAll(clean, "\n", "\r"),
		"no last newline":  strings.TrimSpace(clean),
		"semicolons":       rowsWith(";"),
		"bars":             rowsWith("|"),
		"sep line":         "\ufeffsep=^\r\n" + rowsWith("^"),
		"typed":            rowsWith(", "),
		"blank rows":       "\n,\n" + strings.Replace(clean, "name\n", "name\n\n , \n", 1) + ",\n\n",
		"title and a gap":  "Contacts\nMay\n\n" + rowsWith(";"),
		"title from excel": "Contacts,\n" + clean,
		"comments":         "# exported\n" + clean,
		"header spaces":    strings.Replace(clean, "zip,name", " zip ,name", 1),
		"empty columns":    "zip,name,,\n00123,\"Zoë, \"\"Z\"\"\nM\",,\n7,5\" disk,,\n",
		"joined files":     strings.Replace(clean, "7,", "\ufeffzip,name\n7,", 1),
	} {
		t.Run(name, func(t *testing.T) {
			first, second := `{"zip":"00123","name":"Zoë, \"Z\"\nM"}`, `{"zip":"7","name":"5\" disk"}`
			expect(t, text, Options{}, first, second)
			expect(t, text, Options{Path: "/z/{{ ZIP }}"}, "/z/00123 "+first, "/z/7 "+second)
		})
	}
}

func TestLayouts(t *testing.T) {
	expect(t, "Exported May 1, 2027\nFirst Name;Age\nJo;3\n", Options{Path: "/{{first_name}}", Method: "get"}, "/Jo")
	expect(t, "name\nSmith, Jo\n", Options{Path: "/{{name}}", Method: "DELETE"}, "/Smith%2C%20Jo")
	expect(t, "a;b,c\n1;2,3\n", Options{Separator: ";"}, `{"a":"1","b,c":"2,3"}`)
	expect(t, "a;b\n1,5;2,5\n", Options{}, `{"a":"1,5","b":"2,5"}`)
	expect(t, "title\n2026,2027\n1,2\n", Options{HeaderLine: 2}, `{"2026":"1","2027":"2"}`)
	expect(t, "n\nZo\xeb\n", Options{Encoding: "windows-1252"}, `{"n":"Zoë"}`)
	expect(t, "a,b\n x,y \n", Options{}, `{"a":" x","b":"y "}`)
	expect(t, "a,b\nTotal,\nx,y\n", Options{}, `{"a":"Total","b":""}`, `{"a":"x","b":"y"}`)
	expect(t, "a,b\n\"x\n{\"\"y\",z\n", Options{}, `{"a":"x\n{\"y","b":"z"}`)
	expect(t, "", Options{Path: "/{{a}}"})
	expect(t, "a,b\n", Options{})
	expect(t, "v,w\nv\tv,x\n", Options{Path: "/{{v}}", Method: "GET"}, "/v%09v")
}

func TestLinesAndOptions(t *testing.T) {
	all := expect(t, "Title\r\n\r\nid,org,n\r\n a ,\"x\",2\r\n\r\nb,y,0.5", Options{ID: "ID", Key: "org", Cost: "n", Body: new("")}, "", "")
	all = append(all, expect(t, "\ufeff{\"path\":\"/a\",\"method\":\"GET\",\"cost\":1}\r\n\r\n{}", Options{Method: "put", Path: "b", Cost: "3"}, "/a", "/b")...)
	var got []string
	for _, row := range all {
		got = append(got, fmt.Sprintf("%d %d %s %s %s %v", row.Number, row.Line, row.Job.Method, row.Job.ID, row.Job.Key, row.Job.Cost))
	}
	if want := []string{"1 4  a x 2", "2 6  b y 0.5", "1 1 GET   1", "2 3 PUT   3"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTypedBody(t *testing.T) {
	body := `{"n":{{n:number}},"in":{"i":{{i:integer}},"b":{{b:boolean}}},"j":{{j:json}},"e":{{e:number?}},"s":"\"{{i}}!","t":{{i}}}`
	expect(t, "n,i,b,j,e\n12.50,9007199254740993,TRUE,\"[1,2]\",\n", Options{Body: &body},
		`{"n":12.50,"in":{"i":9007199254740993,"b":true},"j":[1,2],"e":null,"s":"\"9007199254740993!","t":"9007199254740993"}`)
	expect(t, "n;m\n1,5;\n", Options{Body: new("[{{n:number}}]"), Decimal: ",", Path: "?m={{m?}}"}, "?m= [1.5]")
}

func TestFaultsNameTheLineAndTheFix(t *testing.T) {
	number := Options{Body: new(`{"n":{{n:number}}}`)}
	path := Options{Path: "/u/{{a}}/x"}
	for _, c := range []struct {
		text    string
		options Options
		want    string
	}{
		{"a,b\n1,2\nZo\xeb,3\n", Options{}, "line 3 is not UTF-8; save the file as UTF-8, or name its encoding, as in --encoding"},
		{"\ufeffa\n\xeb\n", Options{Encoding: "utf-8"}, "line 2 is not UTF-8"},
		{"a\x00,\x00b\x00", Options{}, "--encoding utf-16le"},
		{"PK\x03\x04\x00", Options{}, "save the sheet as CSV"},
		{"a;b,c\n1;2,3\n", Options{}, "line 1: the separator could be"},
		{"Title\na;b\nx;y\n", Options{}, "line 2: has 2 cells, but the header on line 1 has 1"},
		{"jo@x.example,Jo\nal@x.example,Al\n", Options{}, "line 1 should name the columns"},
		{"a,b\n\"1\n\",2\n1,2,3\n", Options{}, "line 4: has 3 cells"},
		{"a,b\n1\n", Options{}, "line 2: has only 1 of the 2"},
		{"a,b\n1,\"2\n3,4\n", Options{}, "line 2: a quote is opened and never closed"},
		{"a,b\n\"1\"x,2\n", Options{}, "line 2: cell 1 goes on after its closing quote"},
		{"a,b,c\nx,y,1\nTotal,,1\n\n", Options{}, "line 3: looks like a row of totals"},
		{"a,a\n1,2\n", Options{}, `two columns are named "a"`},
		{",a\n1,2\n", Options{}, "line 2: cell 1 has a value, but its column has no name"},
		{"email,b\n1,2\n", Options{Key: "emial"}, `did you mean "email"?`},
		{"a,b\nx,y\nid,z\n", Options{ID: "id"}, `line 1: the header has no column "id"`},
		{"a,b\n,2\n", Options{ID: "a"}, `line 2: column "a" is empty`},
		{"a,b\n..,2\n", path, `line 2: column "a" is "..", so the path would name something else`},
		{"a,b\n.,2\n", path, "would name something else"},
		{"a,b\n ,2\n", path, "is empty, so the path"},
		{"a,b\nx/../y,2\n", path, `".." segment`},
		{"a,b\n%2e%2e,2\n", path, `".." segment`},
		{"a,b\njo ,2\n", path, "outer spaces"},
		{"a,b\n,2\n", Options{Path: "/u?a={{a}}"}, "write {{a?}}"},
		{"n\n007\n", number, `line 2: column "n" is "007", which is not a number`},
		{"n,m\n,1\n", number, "write {{n:number?}}"},
		{"n;m\n1,5;1\n", number, "give --decimal ,"},
		{"n;m\n1.234;1\n", number, "may mark thousands"},
		{"n\n1.2E+11\n", Options{Body: new("{{n:integer}}")}, "not an integer"},
		{"n\n\"1,\"\"x\"\":2\"\n", Options{Body: new(`{"n":{{n:json}}}`)}, "not JSON"},
		{"", Options{Body: new(`{"n":{{n}}`)}, "--body is not JSON"},
		{"", Options{Body: new(`{"n":"{{n:number}}"}`)}, "outside quotes"},
		{"", Options{Path: "/{{a?}}"}, "cannot be optional"},
		{"", Options{Path: "https://x.example/{{a}}"}, "--path: is a full URL"},
		{"{}\n\n{\"pth\":1}\n", Options{}, `line 3: pth: is not a field of a job; did you mean "path"?`},
		{"oops\n{\"path\":\"/a\"}\n", Options{}, "line 1: a job is a JSON object"},
		{"[\n{\"path\":\"/a\"}]", Options{}, "jq -c"},
		{"{}\n", path, "are for CSV"},
	} {
		if _, err := readAll(c.text, c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gave %v, want %q", c.text, err, c.want)
		}
	}
}

func TestAFailedReadGivesNoPartOfARow(t *testing.T) {
	r, err := NewReader(io.MultiReader(strings.NewReader("a\n"+strings.Repeat("123\n", 40)+"12"), iotest.ErrReader(io.ErrClosedPipe)), "", Options{})
	count := -1
	for ; err == nil; count++ {
		_, err = r.Next()
	}
	if count != 40 || !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("%d rows and %v, want 40 and the read's error", count, err)
	}
}

func TestALineOverTheLimitIsRefused(t *testing.T) {
	_, err := NewReader(strings.NewReader("a\n"+strings.Repeat("x", MaxRowBytes+1)), "", Options{})
	if err == nil || !strings.Contains(err.Error(), "line 2 is longer than") {
		t.Errorf("got %v", err)
	}
}

func TestAnyValueArrivesAsItsOwnText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := "v" + rapid.StringMatching(`[-a-z "'\\/?#&=+%;:,{}<>\n\té😀]{0,12}`).Draw(t, "value") + "v"
		var file strings.Builder
		_ = csv.NewWriter(&file).WriteAll([][]string{{"v", "other"}, {value, "x"}})
		asJSON, err := readAll(file.String(), Options{Path: "/a/{{v}}/b?q={{v}}&r=1", Body: new(`[{{v}},"{{v}}"]`)})
		asForm, formErr := readAll(file.String(), Options{Form: new("f={{v}}&g=1")})
		if err != nil && strings.Contains(err.Error(), "NUL") {
			return // %00, which a second decoding would bring out
		}
		if err != nil || formErr != nil {
			t.Fatal(err, formErr)
		}
		u, _ := url.Parse(asJSON[0].Job.Path)
		segments := strings.Split(u.EscapedPath(), "/")
		segment, _ := url.PathUnescape(segments[2])
		form, _ := url.ParseQuery(string(asForm[0].Job.Body))
		var got []string
		_ = json.Unmarshal(asJSON[0].Job.Body, &got)
		got = append(got, segment, u.Query().Get("q"), form.Get("f"))
		if !slices.Equal(got, slices.Repeat([]string{value}, 5)) || len(segments) != 4 || len(u.Query()) != 2 || len(form) != 2 {
			t.Fatalf("got %q from %s", got, u)
		}
	})
}
