package api_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/api/apitest"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	crm    = "/v1/routes/crm"
	jobs   = crm + "/jobs"
	ndjson = "Content-Type: application/x-ndjson"
)

// world is a node with the route crm, and its partner.
type world struct {
	*apitest.Node
	t       *testing.T
	partner *apitest.Partner
	config  route.Config
}

func start(t *testing.T, reply http.HandlerFunc, change func(*route.Config, *apitest.Options)) *world {
	t.Helper()
	w := &world{t: t, partner: apitest.StartPartner(t, reply)}
	w.config = apitest.Route("crm", w.partner.URL+"/v2")
	var options apitest.Options
	if change != nil {
		change(&w.config, &options)
	}
	options.Routes = append(options.Routes, w.config)
	w.Node = apitest.Start(t, options)
	if !options.NoDrain {
		apitest.Await(t, "an owner", func() bool { return w.Status(t, "crm").Owned })
	}
	return w
}

// undrained starts a world in which jobs stay queued.
func undrained(t *testing.T, change func(*route.Config)) *world {
	return start(t, nil, func(c *route.Config, o *apitest.Options) {
		if o.NoDrain = true; change != nil {
			change(c)
		}
	})
}

// join starts another node on the same store.
func (w *world) join(options apitest.Options) *world {
	options.Backend, options.Routes = w.Backend, []route.Config{w.config}
	return &world{Node: apitest.Start(w.t, options), t: w.t, partner: w.partner, config: w.config}
}

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

var transport = &http.Transport{DisableCompression: true, DisableKeepAlives: true}

func (w *world) request(method, target string, body io.Reader, headers ...string) *http.Request {
	request, err := http.NewRequestWithContext(w.t.Context(), method, w.URL+target, body)
	if err != nil {
		w.t.Fatal(err)
	}
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		if name == "Host" {
			request.Host = value
		} else {
			request.Header.Add(name, value)
		}
	}
	return request
}

func (w *world) open(request *http.Request) *http.Response {
	w.t.Helper()
	response, err := transport.RoundTrip(request)
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { response.Body.Close() })
	return response
}

// do makes a request, and holds the answer to openapi.yaml.
func (w *world) do(method, target, body string, headers ...string) answer {
	w.t.Helper()
	return w.send(w.request(method, target, strings.NewReader(body), headers...))
}

func (w *world) send(request *http.Request) answer {
	w.t.Helper()
	a := w.read(w.open(request)) //nolint:bodyclose // open closes it
	if err := conforms(request, a); err != nil {
		w.t.Errorf("%s %.100s: the answer is not as openapi.yaml says: %v", request.Method, request.URL, err)
	}
	return a
}

func (w *world) read(response *http.Response) answer {
	w.t.Helper()
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		w.t.Fatal(err)
	}
	return answer{w.t, response.StatusCode, response.Header, string(body)}
}

// raw writes all of a text before it reads, as simple clients do.
func (w *world) raw(text string) answer {
	w.t.Helper()
	conn := w.dial()
	if _, err := io.WriteString(conn, text); err != nil {
		w.t.Fatal(err)
	}
	return w.readFrom(conn)
}

func (w *world) dial() *net.TCPConn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(w.URL, "http://"))
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(3 * time.Minute))
	return conn.(*net.TCPConn)
}

func (w *world) readFrom(conn net.Conn) answer {
	w.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // read closes it
	if err != nil {
		w.t.Fatal(err)
	}
	return w.read(response)
}

// want checks the status, and that the body holds each text.
func (a answer) want(status int, texts ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("got %d, want %d: %.500s", a.status, status, a.body)
	}
	for _, text := range texts {
		if !strings.Contains(a.body, text) {
			a.t.Errorf("no %s in %.800s", text, a.body)
		}
	}
	return a
}

func (a answer) without(texts ...string) answer {
	a.t.Helper()
	for _, text := range texts {
		if strings.Contains(a.body, text) {
			a.t.Errorf("found %s in %.800s", text, a.body)
		}
	}
	return a
}

// with checks whole header lines. An empty value means that the header is absent.
func (a answer) with(lines ...string) answer {
	a.t.Helper()
	wantHeaders(a.t, a.header, lines...)
	return a
}

func wantHeaders(t *testing.T, header http.Header, lines ...string) {
	t.Helper()
	for _, line := range lines {
		name, want, _ := strings.Cut(line, ": ")
		if got := strings.Join(header.Values(name), "|"); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%v in %.500s", err, text)
	}
	return value
}
