package queue

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"
)

// awkward draws values that a careless format would alter.
type awkward struct{ *rand.Rand }

func (a awkward) text() string {
	pieces := []string{"", "", "a", "A", "é", "\xff", "\x00", "\n", "\r", " ", `"`, `\`, "{", "[", "<", "\u2028", "null", "12.50", `"x"`, `{"a": 1}`, "[1,\n2]", `["\ud83d"]`}
	return pieces[a.IntN(len(pieces))] + pieces[a.IntN(len(pieces))]
}

func (a awkward) bytes() []byte { return append([]byte(nil), a.text()...) }

func (a awkward) headers() (headers []Header) {
	for range a.IntN(5) {
		headers = append(headers, Header{[]string{"A", "B", a.text()}[a.IntN(3)], a.text()})
	}
	return headers
}

func (a awkward) duration() time.Duration {
	return time.Duration(a.IntN(2)) * time.Duration(a.Uint64())
}

func (a awkward) job() Job {
	return Job{
		ID: a.text(), Method: a.text(), Path: a.text(), Headers: a.headers(), Body: a.bytes(), BodyKind: BodyKind(a.IntN(3)),
		Key: a.text(), Cost: float64(a.IntN(2)) * a.NormFloat64(), Priority: Priority(a.IntN(3) - 1), Delay: a.duration(), TTL: a.duration(),
	}
}

func TestFormatsAreLossless(t *testing.T) {
	a := awkward{rand.New(rand.NewPCG(1, 2))}
	for range 5000 {
		l := Letter{
			Route: "r", Reason: Invalid, Class: Failed, Job: a.job(), Attempts: a.IntN(3), Error: a.text(),
			Anonymous: a.IntN(2) == 0, Unreadable: a.IntN(2) == 0,
		}
		if a.IntN(2) == 0 {
			l.At = time.Unix(0, a.Int64()).UTC()
			l.Reply = &Reply{Status: a.IntN(600), Headers: a.headers(), Body: a.bytes(), Truncated: a.IntN(2) == 0}
		}
		text := l.AppendJSON([]byte("before"))[len("before"):]
		if !json.Valid(text) || !utf8.Valid(text) || bytes.ContainsAny(text, "\r\n") {
			t.Fatalf("not one line of JSON: %q", text)
		}
		got, err := ParseLetter(text)
		shown := string(text)
		if clear(text); err != nil || !reflect.DeepEqual(got, l) {
			t.Fatalf("%s\n got %#v, %v\nwant %#v", shown, got, err, l)
		}
		if got, err := ParseRecord(AppendRecord(nil, &l.Job)); err != nil || !reflect.DeepEqual(got, l.Job) {
			t.Fatalf("record:\n got %#v, %v\nwant %#v", got, err, l.Job)
		}

		p, read := Progress{Attempts: a.Int(), Wait: a.duration(), Held: a.duration(), Sending: a.IntN(2) == 0}, Progress{}
		packed, _ := p.AppendBinary(nil)
		if err := read.UnmarshalBinary(packed); err != nil || read != p {
			t.Fatalf("progress %+v came back as %+v, %v", p, read, err)
		}
		if read.UnmarshalBinary(packed[:a.IntN(len(packed))]) == nil {
			t.Fatalf("part of %x was read as progress", packed)
		}
	}
}

// Stores hold these bytes, so a change to them needs a new version.
func TestStoredFormats(t *testing.T) {
	job := Job{ID: "a", Path: "/p", Headers: []Header{{"H", "v"}}, Body: []byte(`{"n": 1.0}`), BodyKind: BodyJSON, Cost: 2, Priority: High}
	record := AppendRecord(nil, &job)
	if want := "\x01\xce\x03\x01a\x02/p\x01\x01H\x01v\x40" + `{"n": 1.0}`; string(record) != want {
		t.Errorf("the record is %q, want %q", record, want)
	}
	if !IsRecord(record) || IsRecord(job.AppendJSON(nil)) || IsRecord([]byte("\t{}")) || IsRecord(nil) {
		t.Error("IsRecord does not tell a record from JSON")
	}
	l := Letter{
		At: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), Route: "crm", Reason: Rejected, Class: Failed, Job: job, Attempts: 1,
		Reply: &Reply{Status: 400, Body: []byte("no")},
	}
	want := `{"version":1,"id":"a","route":"crm","reason":"rejected","class":"failed","time":"2030-01-02T03:04:05Z","attempts":1,` +
		`"job":{"id":"a","path":"/p","headers":{"H":"v"},"body":{"n": 1.0},"cost":2,"priority":"high"},"reply":{"status":400,"body":"no"}}`
	if got := l.AppendJSON(nil); string(got) != want {
		t.Errorf("the letter is\n%s, want\n%s", got, want)
	}
}

func TestFormatsAreCompact(t *testing.T) {
	if size := len(AppendRecord(nil, &Job{Method: "POST", Path: "/invoices", Body: make([]byte, 200)})); size > 220 {
		t.Errorf("the record of a 200-byte job takes %d bytes", size)
	}
	l := Letter{Job: Job{Body: make([]byte, 900_000), BodyKind: BodyText}}
	if size := len(l.AppendJSON(nil)); size > 1_201_000 {
		t.Errorf("the letter of 900 KB of control characters takes %d bytes", size)
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	_, recordErr := ParseRecord([]byte{2, 0})
	_, letterErr := ParseLetter([]byte(`{"version":2,"attempts":"many"}`))
	for _, err := range []error{recordErr, letterErr, new(Progress).UnmarshalBinary([]byte{2})} {
		if !errors.Is(err, ErrNewerFormat) {
			t.Errorf("got %v, want ErrNewerFormat", err)
		}
	}
}

func FuzzStoredFormats(f *testing.F) {
	a := awkward{rand.New(rand.NewPCG(3, 4))}
	for range 8 {
		l := Letter{Job: a.job(), Reply: &Reply{Headers: a.headers(), Body: a.bytes()}}
		record := AppendRecord(nil, &l.Job)
		f.Add(record)
		f.Add(record[:len(record)/2])
		f.Add(l.AppendJSON(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := ParseLetter(data)
		if IsRecord(data) {
			l.Job, err = ParseRecord(data)
		}
		if err != nil {
			return
		}
		text := l.AppendJSON(nil)
		if again, err := ParseLetter(text); err != nil || !bytes.Equal(again.AppendJSON(nil), text) {
			t.Fatalf("%s came back as %s, %v", text, again.AppendJSON(nil), err)
		}
	})
}
