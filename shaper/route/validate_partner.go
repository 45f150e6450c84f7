package route

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/egressshaper/egress-shaper/shaper/limit"
)

// framing holds the headers that describe the connection, which are the sender's to write.
var framing = []string{"connection", "content-length", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}

func (c *Config) validateThrottleRules(fs *Faults) {
	for i, rule := range c.ThrottleWhen {
		at := fmt.Sprintf("throttle_when[%d]", i)
		if rule.Status != 0 {
			within(fs, at+".status", rule.Status, 200, 599)
		}
		if rule.Header == "" && rule.BodyContains == "" {
			fs.Require(rule.Status != 0, at, "", "needs a status, a header or body_contains")
			fs.Require(rule.Status/100 != 2, at+".status", rule.Status, "would send every delivered job again; add header or body_contains")
		}
		name, _, _ := strings.Cut(rule.Header, ":")
		fs.Require(rule.Header == "" || httpguts.ValidHeaderFieldName(strings.TrimSpace(name)), at+".header", rule.Header,
			"must be a header's name, or `Name: text`")
		within(fs, at+".pause", rule.Pause, 0, maxDuration)
	}
}

func (c *Config) validateCredentials(fs *Faults) {
	validateHeaders(fs, "headers", c.Headers)
	rule := c.keyRule()
	for _, name := range slices.Sorted(maps.Keys(c.Keys)) {
		at, key := fmt.Sprintf("keys_file[%q]", name), c.Keys[name]
		problem := rule.problem(name)
		fs.Require(problem == "", at, "", problem)
		validateHeaders(fs, at+".headers", key.Headers)
		if key.Rate != (limit.Rate{}) {
			validateRate(fs, at+".rate", key.Rate)
		}
	}
	if grant := c.OAuth2; grant != nil {
		problem := URLProblem(grant.TokenURL)
		fs.Require(problem == "", "oauth2.token_url", MaskURL(grant.TokenURL), problem)
		fs.Require(grant.ClientID != "", "oauth2.client_id", "", "is required")
		fs.Require(grant.ClientSecret != "", "oauth2.client_secret", "", "is required")
		for name := range c.Headers {
			fs.Require(!strings.EqualFold(name, "Authorization"), "headers."+name, "", "cannot be set with oauth2, which writes this header")
		}
	}
	if c.Signing != nil {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(string(c.Signing.Secret), "whsec_"))
		fs.Require(err == nil && len(key) > 0, "signing.secret", "", "must be a Standard Webhooks secret: whsec_ and then base64")
	}
	fs.Require(c.TLS.CertFile == "" || c.TLS.KeyFile != "", "tls.key_file", "", "is required with cert_file")
	fs.Require(c.TLS.KeyFile == "" || c.TLS.CertFile != "", "tls.cert_file", "", "is required with key_file")
}

func validateHeaders(fs *Faults, at string, headers map[string]Secret) {
	var seen []string
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if !httpguts.ValidHeaderFieldName(name) {
			// "Authorization:Bearer abc", with no space, is all one name, so show only the part that is one.
			end := max(0, strings.IndexFunc(name, func(r rune) bool { return !httpguts.IsTokenRune(r) }))
			fs.Require(false, at, "", fmt.Sprintf("the name that starts with %q is not a header name; write `Name: value`", name[:end]))
			continue
		}
		field, folded := at+"."+name, strings.ToLower(name)
		fs.Require(httpguts.ValidHeaderFieldValue(string(headers[name])), field, "", "must have no line break or other control character")
		fs.Require(!slices.Contains(framing, folded), field, "", "cannot be set: the shaper writes it for each request")
		fs.Require(!slices.Contains(seen, folded), field, "", "is given twice, in different letter case")
		seen = append(seen, folded)
	}
}
