package send

import (
	"bytes"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Text shorter than this would be masked wherever it occurs by chance. A value that is known to
// be a credential is given less of the doubt.
const (
	minSecret     = 8
	minCredential = 4
)

// Redact returns a reply that may be stored and shown: without cookies and credential headers,
// and with the route's secrets masked wherever the partner echoed them. It returns nil if there
// was no reply.
func (c *Client) Redact(r *Result) *queue.Reply {
	if r == nil || r.Status == 0 {
		return nil
	}
	secrets := appendHeaderSecrets(slices.Clip(c.secrets), c.keys[r.key].Headers)
	if r.token != nil {
		secrets = appendSecret(secrets, strings.TrimPrefix(r.token.header, "Bearer "), minCredential)
	}
	if len(secrets) > len(c.secrets) {
		longestFirst(secrets)
	}
	reply := &queue.Reply{Status: r.Status, Body: r.Body, Truncated: r.Truncated}
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		if queue.IsCredential(name) {
			continue
		}
		for _, value := range r.Header[name] {
			for _, secret := range secrets {
				value = strings.ReplaceAll(value, secret, route.Mask)
			}
			reply.Headers = append(reply.Headers, queue.Header{Name: name, Value: value})
		}
	}
	for _, secret := range secrets {
		if bytes.Contains(reply.Body, []byte(secret)) {
			reply.Body = bytes.ReplaceAll(reply.Body, []byte(secret), []byte(route.Mask))
		}
	}
	return reply
}

// longestFirst keeps a secret that is part of another from breaking that one up.
func longestFirst(secrets []string) {
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
}

func routeSecrets(cfg *route.Config, target *target) []string {
	secrets := appendHeaderSecrets(nil, cfg.Headers)
	if cfg.OAuth2 != nil {
		secrets = appendSecret(secrets, string(cfg.OAuth2.ClientSecret), minCredential)
	}
	if cfg.Signing != nil {
		secrets = appendSecret(secrets, strings.TrimPrefix(string(cfg.Signing.Secret), "whsec_"), minCredential)
	}
	for pair := range strings.SplitSeq(target.query, "&") {
		_, value, _ := strings.Cut(pair, "=")
		plain, _ := url.QueryUnescape(value)
		secrets = appendSecret(appendSecret(secrets, value, minSecret), plain, minSecret)
	}
	for segment := range strings.SplitSeq(target.path, "/") {
		if cfg.TargetAsWritten != "" && !strings.Contains(cfg.TargetAsWritten, segment) { // it came from the environment
			secrets = appendSecret(secrets, segment, minSecret)
		}
	}
	longestFirst(secrets)
	return secrets
}

func appendHeaderSecrets(to []string, headers map[string]route.Secret) []string {
	for name, value := range headers {
		if queue.IsCredential(name) {
			// A partner may echo the token without the word before it.
			words := strings.Fields(string(value))
			to = appendSecret(to, string(value), minCredential)
			if len(words) == 2 {
				to = appendSecret(to, words[1], minCredential)
			}
		} else if !isDescriptive(strings.ToLower(name)) {
			to = appendSecret(to, string(value), minSecret)
		}
	}
	return to
}

// isDescriptive reports whether a header's value is common text, such as application/json.
func isDescriptive(name string) bool {
	return strings.HasPrefix(name, "accept") || strings.HasPrefix(name, "content-") || strings.HasSuffix(name, "version") ||
		name == "user-agent" || name == "host"
}

// appendSecret adds a secret as it is, and as a URL or JSON would hold it.
func appendSecret(to []string, secret string, least int) []string {
	if len(secret) < least {
		return to
	}
	for _, form := range []string{secret, url.QueryEscape(secret), strings.ReplaceAll(secret, "/", `\/`)} {
		if !slices.Contains(to, form) {
			to = append(to, form)
		}
	}
	return to
}
