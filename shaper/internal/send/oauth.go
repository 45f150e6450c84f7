package send

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// unstatedLife is assumed of a token that names no expiry.
	unstatedLife                     = time.Hour
	minTokenBackoff, maxTokenBackoff = time.Second, 30 * time.Second
)

// renewals bounds the fetches that 401s cause, for a partner may answer 401 whatever the token.
var renewals = limit.Rule{Algorithm: limit.TokenBucket, Rate: limit.Rate{Count: 1, Period: 10 * time.Second}, Burst: 10}

// errorCode is the form of OAuth's own codes. Other text from the server may echo a secret.
var errorCode = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access|server|temporarily)_[a-z_]{1,20}$`)

type token struct {
	header  string
	expires time.Duration
	// renew is when to fetch the next, while this one still serves.
	renew atomic.Int64
	// renewing, under the source's lock, means that a 401 has been acted on.
	renewing bool
}

// tokenSource keeps a token of the client-credentials grant, for as long as requests ask for it.
type tokenSource struct {
	grant  clientcredentials.Config
	client *http.Client
	crew   *crew
	wake   func()

	current  atomic.Pointer[token]
	fault    atomic.Pointer[fault]
	fetching atomic.Bool
	backoff  time.Duration

	mu       sync.Mutex
	renewals limit.Limiter
}

func newTokenSource(grant *route.OAuth2, d *dialer, crew *crew, wake func()) *tokenSource {
	params := url.Values{}
	for name, value := range grant.Params {
		params.Set(name, value)
	}
	trust := d.tls.Clone()
	trust.ServerName, trust.ClientSessionCache = "", nil // they are the target's
	return &tokenSource{
		grant: clientcredentials.Config{
			ClientID: grant.ClientID, ClientSecret: string(grant.ClientSecret), TokenURL: grant.TokenURL,
			Scopes: grant.Scopes, EndpointParams: params,
		},
		client: &http.Client{
			Timeout:       d.timeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				DialContext: d.dial, TLSClientConfig: trust, TLSHandshakeTimeout: d.timeout, DisableKeepAlives: true,
				Proxy: func(r *http.Request) (*url.URL, error) { return d.proxy(r.URL) },
			},
		},
		crew: crew, wake: wake, renewals: limit.New(renewals),
	}
}

// get returns a token that is good now, or nil. It starts a fetch when one is due.
func (s *tokenSource) get(now time.Duration) *token {
	t := s.current.Load()
	if s.due(now) && s.fetching.CompareAndSwap(false, true) {
		s.crew.start(s.fetch)
	}
	if t == nil || now >= t.expires {
		return nil
	}
	return t
}

func (s *tokenSource) due(now time.Duration) bool {
	t, f := s.current.Load(), s.fault.Load()
	return (t == nil || int64(now) >= t.renew.Load()) && (f == nil || now >= f.until)
}

// reject takes a 401 to mean that a token was revoked. When that has happened too often the token
// is kept until a fetch is allowed, so that jobs that always get a 401 do not hold up the others.
func (s *tokenSource) reject(t *token) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.crew.now()
	if s.current.Load() != t || t.renewing {
		return
	}
	allowed := s.renewals.Next(now, 0, 1)
	s.renewals.Take(now, 1)
	t.renewing = true
	t.renew.Store(min(t.renew.Load(), int64(allowed)))
	if allowed == now {
		s.current.CompareAndSwap(t, nil)
		s.get(now)
	}
}

func (s *tokenSource) fetch() {
	defer s.wake()
	defer s.fetching.Store(false)
	began := s.crew.now()
	if !s.due(began) { // another fetch ended just as this one was asked for
		return
	}
	got, err := s.grant.Token(context.WithValue(s.crew.ctx, oauth2.HTTPClient, s.client))
	now := s.crew.now()
	if err != nil || !httpguts.ValidHeaderFieldValue(got.AccessToken) {
		s.backoff = min(max(2*s.backoff, minTokenBackoff), maxTokenBackoff)
		s.fault.Store(&fault{err: fmt.Errorf("getting an OAuth2 token: %w", explainToken(err)), until: now + s.backoff})
		return
	}
	life := unstatedLife
	if !got.Expiry.IsZero() {
		// The server's clock began to run at some point during the fetch.
		life = max(time.Second, time.Until(got.Expiry)-(now-began))
	}
	t := &token{header: "Bearer " + got.AccessToken, expires: now + life - min(life/10, 10*time.Second)}
	t.renew.Store(int64(now + life - min(life/2, 5*time.Minute)))
	s.backoff = 0
	s.current.Store(t)
	s.fault.Store(nil)
}

// explainToken words a failed fetch without the server's body or the URL.
func explainToken(err error) error {
	var refusal *oauth2.RetrieveError
	var network *url.Error
	switch {
	case errors.As(err, &refusal) && errorCode.MatchString(refusal.ErrorCode):
		return fmt.Errorf("the token server answered %d, %s", refusal.Response.StatusCode, refusal.ErrorCode)
	case refusal != nil:
		return fmt.Errorf("the token server answered %d", refusal.Response.StatusCode)
	case errors.As(err, &network) && isTransport(network):
		return network.Err
	}
	return errors.New("the token server's reply holds no usable access_token")
}

// isTransport reports whether a failure is of the network or of TLS, whose errors quote no content.
func isTransport(err *url.Error) bool {
	var network *net.OpError
	var certificate *tls.CertificateVerificationError
	return err.Timeout() || errors.As(err, &network) || errors.As(err, &certificate)
}
