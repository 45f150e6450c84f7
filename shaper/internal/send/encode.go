package send

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/egressshaper/egress-shaper/queue"
)

// firstWrite is the most that the pacer writes itself: one TLS record.
const firstWrite = 16 << 10

func (r *Request) method() string { return cmp.Or(r.Job.Method, http.MethodPost) }

// length returns the length of the whole body, or -1.
func (m *Message) length() int64 {
	if m.Rest == nil {
		return int64(len(m.Job.Body))
	}
	return max(-1, m.Length)
}

// build makes the request's bytes, with the token that it holds and a signature of this moment.
func (r *Request) build() error {
	c, bearer := r.client, ""
	if r.token != nil {
		bearer = r.token.header
	}
	own, err := r.signature()
	if err != nil {
		return err
	}
	headers, err := c.headers.merge(&r.Message, own, bearer)
	if err != nil {
		return err
	}
	host := r.origin.host
	if i := headers.index("Host"); i >= 0 {
		host = headers[i].Value
		headers = slices.Delete(headers, i, i+1)
	}
	r.encodeHTTP1(host, headers)
	if c.http2 { // which of the two goes out depends on the connection
		r.encodeHTTP2(host, headers)
	}
	return nil
}

func (r *Request) signature() (lines, error) {
	if r.client.signer == nil {
		return nil, nil
	}
	if r.Rest != nil {
		return nil, ErrUnsigned
	}
	id, now := r.Job.ID, time.Now()
	if id == "" {
		id = queue.NewID()
	}
	signature, err := r.client.signer.Sign(id, now, r.Job.Body)
	if err != nil {
		return nil, fmt.Errorf("signing the request: %w", err)
	}
	r.signed = r.client.crew.now()
	return lines{
		{Name: webhooks.HeaderWebhookID, Value: id},
		{Name: webhooks.HeaderWebhookTimestamp, Value: strconv.FormatInt(now.Unix(), 10)},
		{Name: webhooks.HeaderWebhookSignature, Value: signature},
	}, nil
}

// encodeHTTP1 fills r.head with the header and as much of the body as suits the first write, and
// r.tail with the remainder of Job.Body.
func (r *Request) encodeHTTP1(host string, headers lines) {
	method, body, length := r.method(), r.Job.Body, r.length()
	size := len(method) + len(r.uri) + len(host) + 64 + min(len(body), firstWrite)
	for _, h := range headers {
		size += len(h.Name) + len(h.Value) + 4
	}
	b := append(append(make([]byte, 0, size), method...), ' ')
	relayed := r.origin.relayed
	if relayed {
		b = append(append(b, "http://"...), r.origin.host...)
	}
	b = appendLine(append(append(b, r.uri...), " HTTP/1.1\r\n"...), "Host", host)
	if relayed && r.origin.proxy.User != nil {
		b = appendLine(b, "Proxy-Authorization", basicAuth(r.origin.proxy.User))
	}
	for _, h := range headers {
		b = appendLine(b, h.Name, h.Value)
	}
	switch {
	case length < 0:
		r.head, r.tail = append(b, "Transfer-Encoding: chunked\r\n\r\n"...), body
		return
	case length > 0 || method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch:
		b = append(strconv.AppendInt(append(b, "Content-Length: "...), length, 10), "\r\n"...)
	}
	b = append(b, "\r\n"...)
	fits := min(len(body), max(0, firstWrite-len(b)))
	r.head, r.tail = append(b, body[:fits]...), body[fits:]
}

func appendLine(to []byte, name, value string) []byte {
	return append(append(append(append(to, name...), ": "...), value...), "\r\n"...)
}

func (r *Request) encodeHTTP2(host string, headers lines) {
	// Opaque keeps the path byte for byte. One that starts with // would be read as a host.
	u := &url.URL{Scheme: r.client.target.scheme, Host: host, Opaque: r.uri}
	if strings.HasPrefix(r.uri, "//") {
		u.Opaque = "//" + host + r.uri
	}
	r.framed = &http.Request{Method: r.method(), URL: u, Header: make(http.Header, len(headers)), ContentLength: r.length()}
	for _, h := range headers {
		r.framed.Header.Add(h.Name, h.Value)
	}
}
