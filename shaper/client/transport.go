package client

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// Transport returns an http.RoundTripper that sends requests for a partner through a route's proxy.
// The target is the partner's base URL, as in the route's config. A request for any other URL
// fails, so that nothing leaves unpaced by mistake.
//
// The shaper's own refusals come back as responses, as an SDK's retry logic expects: see Refusal.
func (c *Client) Transport(route, target string) (http.RoundTripper, error) {
	base, err := parseBase(target)
	if err != nil {
		return nil, fmt.Errorf("the target %w", err)
	}
	return &proxyTransport{client: c, proxy: c.server + "/proxy/" + url.PathEscape(route), target: base}, nil
}

type proxyTransport struct {
	client *Client
	proxy  string
	target *url.URL
}

func (t *proxyTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	through, err := t.rewrite(request.URL)
	if err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	proxied := request.Clone(request.Context())
	proxied.URL, proxied.Host = through, ""
	if t.client.token != "" {
		proxied.Header.Set(HeaderToken, t.client.token)
	}
	response, err := t.client.transport.RoundTrip(proxied)
	if err == nil {
		response.Request = request
	}
	return response, err
}

func (t *proxyTransport) rewrite(u *url.URL) (*url.URL, error) {
	rest, under := strings.CutPrefix(u.RequestURI(), strings.TrimRight(t.target.EscapedPath(), "/"))
	if !under || rest != "" && rest[0] != '/' && rest[0] != '?' || u.Scheme != t.target.Scheme || !strings.EqualFold(u.Host, t.target.Host) {
		return nil, fmt.Errorf("the URL is not under the route's target, %s", t.target)
	}
	return url.Parse(t.proxy + rest)
}

// Refusal returns an *Error if the response to a proxied call is the shaper's own, and then reads
// its body. It returns nil, and reads nothing, if the response is the partner's.
func Refusal(response *http.Response) error {
	if response.Header.Get(HeaderError) == "" {
		return nil
	}
	return readError(response)
}
