package route

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/egressshaper/egress-shaper/queue"
)

// KeyMark in a target stands for the job's key.
const KeyMark = "{key}"

// ShownTarget returns the target for logs and listings, with nothing in it that may be secret.
func (c *Config) ShownTarget() string { return MaskURL(cmp.Or(c.TargetAsWritten, c.Target)) }

// keyPlaces counts the marks that are a whole DNS label, other than the last, or a whole path segment.
func keyPlaces(target string) (labels, segments int) {
	_, rest, _ := strings.Cut(target, "://")
	rest, _, _ = strings.Cut(rest, "?")
	host, path, _ := strings.Cut(rest, "/")
	count := func(parts []string) int {
		return len(slices.DeleteFunc(parts, func(part string) bool { return part != KeyMark }))
	}
	names := strings.Split(strings.TrimSuffix(host, "."), ".")
	return count(names[:len(names)-1]), count(strings.Split(path, "/"))
}

func (c *Config) validateTarget(fs *Faults) {
	if c.Target == "" {
		fs.Require(false, "target", "", "is required: the partner's base URL, such as https://api.partner.example/v2")
		return
	}
	labels, segments := keyPlaces(c.Target)
	filled := strings.ReplaceAll(c.Target, KeyMark, "key")
	problem := URLProblem(filled)
	switch {
	case labels+segments != strings.Count(c.Target, KeyMark):
		problem = "{key} must be one whole DNS label or path segment, as in https://{key}.shop.example or https://api.example/{key}/orders"
	case strings.ContainsAny(filled, "{}"):
		problem = "{key} is the only placeholder; a value from the environment is written ${NAME}"
	}
	fs.Require(problem == "", "target", c.ShownTarget(), problem)
}

// URLProblem says why a text is not the URL of an HTTP server, or returns "". It never quotes the text.
func URLProblem(text string) string {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(text, " "):
		return "must be a URL that starts with http:// or https://, with a host and no spaces"
	case u.User != nil:
		return "must not hold a user name or password; put credentials in `headers`"
	case strings.Contains(text, "#"):
		return "must not have a #fragment"
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		return "must have a port from 1 to 65535"
	}
	return ""
}

// isLabel admits only lower case, or one host would have several keys, each with its own limit.
func isLabel(key string) bool {
	return len(key) <= 63 && strings.Trim(key, "-") == key && strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

// isSegment refuses what a server could take, once unescaped, for a step out of the segment.
func isSegment(key string) bool {
	name, _, _ := strings.Cut(key, ";")
	if name == "." || strings.ContainsAny(key, `/\`) {
		return false
	}
	return (&queue.Job{Path: "/" + url.PathEscape(key)}).Validate() == nil // which knows every spelling of ".."
}

// keyRule is what the target asks of a key.
type keyRule struct{ label, segment bool }

func (c *Config) keyRule() keyRule {
	labels, segments := keyPlaces(c.Target)
	return keyRule{label: labels > 0, segment: segments > 0}
}

func (r keyRule) problem(key string) string {
	switch {
	case key == "" && r != keyRule{}:
		return "is required, because the route's target holds {key}"
	case r.label && !isLabel(key):
		return "is part of the partner's host name, so it must be 1 to 63 lower-case letters, digits and inner hyphens"
	case r.segment && !isSegment(key):
		return `is one segment of the partner's path, so it cannot be "." or "..", plain or escaped, or hold a slash`
	}
	return ""
}
