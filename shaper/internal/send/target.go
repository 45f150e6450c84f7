package send

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// keyStandIn takes the place of {key}, which no URL may hold, while the target is parsed.
const keyStandIn = "0shaper0key0"

// target is a route's base URL, in the parts that a request needs.
type target struct {
	scheme, host, path, query string
	// keys is set where the target holds {key}. Jobs that were stored under another config were
	// not checked against it.
	keys *route.Checker
}

func parseTarget(text string) (*target, error) {
	unfit := errors.New("target: must be a URL that starts with http:// or https://")
	u, err := url.Parse(strings.ReplaceAll(text, route.KeyMark, keyStandIn))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, unfit
	}
	t := &target{scheme: u.Scheme, path: u.EscapedPath(), query: u.RawQuery}
	if t.host, err = httpguts.PunycodeHostPort(u.Host); err != nil {
		return nil, unfit
	}
	if strings.Contains(text, route.KeyMark) {
		t.keys = (&route.Config{Target: text}).Checker()
	}
	return t, nil
}

// locate returns the host that a job goes to and the path, with its query, that it asks for.
func (t *target) locate(job *queue.Job) (host, uri string, err error) {
	host, base := t.host, t.path
	if t.keys != nil {
		if err := t.keys.Check(&queue.Job{Key: job.Key}); err != nil {
			return "", "", err
		}
		host = strings.ReplaceAll(host, keyStandIn, job.Key)
		base = strings.ReplaceAll(base, keyStandIn, url.PathEscape(job.Key))
	}
	if strings.ContainsFunc(job.Path, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
		return "", "", &queue.FieldError{Field: "path", Problem: "holds a space or a control character"}
	}
	path, query, _ := strings.Cut(job.Path, "?")
	switch {
	case path == "":
		base = cmp.Or(base, "/")
	case path[0] == '/':
		base = strings.TrimSuffix(base, "/")
	default:
		base = strings.TrimSuffix(base, "/") + "/"
	}
	if t.query == "" {
		return host, base + job.Path, nil
	}
	return host, base + path + "?" + t.joinQuery(query), nil
}

// joinQuery puts a job's query after the target's, less the parameters that the target sets:
// most servers take the last of a name, so the job would choose the account or the key.
func (t *target) joinQuery(query string) string {
	if query == "" {
		return t.query
	}
	own := strings.Split(t.query, "&")
	added := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name := parameterName(pair)
		return slices.ContainsFunc(own, func(set string) bool { return strings.EqualFold(parameterName(set), name) })
	})
	return strings.Join(append(own, added...), "&")
}

func parameterName(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	plain, _ := url.QueryUnescape(name)
	return cmp.Or(plain, name)
}
