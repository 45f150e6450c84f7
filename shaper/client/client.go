// Package client talks to a running shaper: it submits jobs, follows them, sends calls through the
// proxy and operates routes. It imports neither the engine nor any broker's library.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The shaper's own headers.
const (
	HeaderToken = "Shaper-Token"

	// A job's options, on /async and /proxy.
	HeaderKey      = "Shaper-Key"
	HeaderCost     = "Shaper-Cost"
	HeaderPriority = "Shaper-Priority"
	HeaderDelay    = "Shaper-Delay"
	HeaderTTL      = "Shaper-Ttl"
	HeaderMaxWait  = "Shaper-Max-Wait"

	// HeaderError marks an answer as the shaper's own refusal, and holds its Reason.
	HeaderError = "Shaper-Error"
	// HeaderBackpressure is "on" while producers should hold off.
	HeaderBackpressure = "Shaper-Backpressure"
	// HeaderRoom is how many more jobs the queue takes before it pushes back.
	HeaderRoom = "Shaper-Room"
)

const (
	// requestTimeout bounds one request. The longest that the shaper holds one is MaxWait.
	requestTimeout = MaxWait + time.Minute
	maxAnswerBytes = 256 << 20
)

// Options adjust a Client. The zero value is ready for a shaper that has no tokens.
type Options struct {
	Token string
	// Transport carries the requests. Nil means a copy of http.DefaultTransport.
	Transport http.RoundTripper
	// RetryFor is how long submitting and waiting go on trying while the shaper, or its store, is
	// away. Zero means 30 seconds. A full queue is waited for until the context ends.
	RetryFor time.Duration
}

// Client is a connection to one shaper, or to a balancer in front of several.
// It is safe for concurrent use.
type Client struct {
	server    string
	token     string
	transport http.RoundTripper
	retryFor  time.Duration
}

// New returns a client of the shaper at a URL such as http://127.0.0.1:8080. It does no I/O.
func New(server string, options Options) (*Client, error) {
	base, err := parseBase(server)
	if err != nil {
		return nil, fmt.Errorf("the shaper's address %w", err)
	}
	c := &Client{
		server:    strings.TrimRight(base.String(), "/"),
		token:     strings.TrimSpace(options.Token),
		transport: options.Transport,
		retryFor:  cmp.Or(options.RetryFor, 30*time.Second),
	}
	if c.transport == nil {
		c.transport = http.DefaultTransport
		if standard, ok := c.transport.(*http.Transport); ok {
			standard = standard.Clone()
			standard.MaxIdleConnsPerHost = standard.MaxIdleConns
			c.transport = standard
		}
	}
	return c, nil
}

// parseBase does not quote what it refuses, which may hold a password.
func parseBase(text string) (*url.URL, error) {
	base, err := url.Parse(text)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" ||
		base.User != nil || base.RawQuery != "" || base.Fragment != "" {
		return nil, errors.New("must be a URL such as http://127.0.0.1:8080, with no user, query or fragment")
	}
	return base, nil
}

// Close closes the idle connections.
func (c *Client) Close() {
	(&http.Client{Transport: c.transport}).CloseIdleConnections()
}

// routePath joins escaped segments under a route. Dots are escaped too, so that an id of ".." stays an id.
func routePath(route string, segments ...string) string {
	path := "/v1/routes"
	for _, segment := range append([]string{route}, segments...) {
		path += "/" + strings.ReplaceAll(url.PathEscape(segment), ".", "%2E")
	}
	return path
}

// exchange makes one request. An answer that is not a 2xx is also returned as an *Error.
// It follows no redirect, which would take the token elsewhere.
func (c *Client) exchange(ctx context.Context, method, path, contentType string, body []byte) (http.Header, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", contentType)
	}
	if c.token != "" {
		request.Header.Set(HeaderToken, c.token)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, c.server, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return response.Header, nil, readError(response)
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return nil, nil, fmt.Errorf("%w at %s: reading its answer: %w", ErrUnreachable, c.server, err)
	}
	return response.Header, answer, nil
}

// call makes one request, with a JSON body unless that is nil, and decodes the answer.
func call[T any](ctx context.Context, c *Client, method, path string, body any) (T, error) {
	var (
		result  T
		encoded []byte
		err     error
	)
	if body != nil {
		if encoded, err = json.Marshal(body); err != nil {
			return result, err
		}
	}
	_, answer, err := c.exchange(ctx, method, path, "application/json", encoded)
	if err != nil {
		return result, err
	}
	if err := json.Unmarshal(answer, &result); err != nil {
		return result, c.notShaper(err)
	}
	return result, nil
}

func (c *Client) notShaper(cause error) error {
	return fmt.Errorf("the answer from %s is not a shaper's: %w", c.server, cause)
}
