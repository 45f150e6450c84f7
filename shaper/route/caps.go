package route

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // time zones must resolve in an image that has no zone files

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
)

// MaxLimits is how many further limits a route may have.
const MaxLimits = 30

// Cap is a limit as it is enforced: with its defaults, this deployment's share and the headroom.
type Cap struct {
	// Name says which limit it is, in status and errors.
	Name string
	// ID stays the same when the limit's count, algorithm or place in the list is changed.
	ID string
	// Rule has a zero Rate where only keys with a rate of their own are limited.
	Rule   limit.Rule
	PerKey bool
	Match  *Match

	keys  map[string]Key
	share float64
}

// Caps returns the route's own rate, and then its further limits. The config must be valid.
func (c *Config) Caps() []Cap {
	own := c.enforced(Limit{Rate: c.Rate, Algorithm: c.Algorithm, Burst: c.Burst, TimeZone: c.TimeZone})
	own.Name, own.ID = "rate", "rate"
	caps := []Cap{own}
	for i, l := range c.Limits {
		next := c.enforced(l)
		next.Name = fmt.Sprintf("limits[%d]", i)
		for slices.ContainsFunc(caps, func(other Cap) bool { return other.ID == next.ID }) {
			next.ID += "+"
		}
		caps = append(caps, next)
	}
	for _, key := range c.Keys {
		if key.Rate.Count == 0 {
			continue
		}
		plain := slices.IndexFunc(caps, func(c Cap) bool { return c.PerKey && !c.Rule.Weighted && c.Match == nil })
		if plain < 0 {
			plain, caps = len(caps), append(caps, c.enforced(Limit{Per: PerKey}))
			caps[plain].Name = "keys_file"
		}
		caps[plain].keys = c.Keys
		break
	}
	return caps
}

func (c *Config) enforced(l Limit) Cap {
	zone, _ := time.LoadLocation(l.TimeZone) // Validate has loaded it once
	enforced := Cap{PerKey: l.Per == PerKey, Match: l.Match, share: c.SharePercent / 100}
	enforced.Rule = limit.Rule{
		Algorithm: cmp.Or(l.Algorithm, limit.LeakyBucket),
		Rate:      shareOf(l.Rate, enforced.share),
		Burst:     max(1, math.Floor(cmp.Or(l.Burst, l.Rate.Count)*enforced.share)),
		Headroom:  c.HeadroomPercent / 100,
		Weighted:  l.Unit == Cost,
		Zone:      zone,
	}
	enforced.ID = cmp.Or(string(l.Unit), string(Requests)) + "/" + l.Rate.Period.String()
	if enforced.PerKey {
		enforced.ID += "/key"
	}
	if l.Match != nil {
		enforced.ID += " " + l.Match.Method + " " + l.Match.Path
	}
	return enforced
}

// shareOf rounds a share of a whole count down, so that the shares never add up to more than it.
func shareOf(rate limit.Rate, share float64) limit.Rate {
	count := rate.Count * share
	if share < 1 && count > 1 {
		count = math.Floor(count + 1e-9)
	}
	return limit.Rate{Count: count, Period: rate.Period}
}

// RuleFor returns the rule for one key, and whether the cap limits that key at all.
func (c *Cap) RuleFor(key string) (limit.Rule, bool) {
	rule := c.Rule
	if own := c.keys[key].Rate; own.Count > 0 {
		rule.Rate = shareOf(own, c.share)
	}
	return rule, rule.Rate.Count > 0
}

// Applies reports whether the cap counts a job.
func (c *Cap) Applies(job *queue.Job) bool {
	m := c.Match
	if m == nil {
		return true
	}
	if m.Method != "" && !strings.EqualFold(m.Method, cmp.Or(job.Method, http.MethodPost)) {
		return false
	}
	asked, _, _ := strings.Cut(job.Path, "?")
	return m.Path == "" || wildcardMatch(plainPath(m.Path), plainPath(asked))
}

// plainPath takes the spellings that servers read as one path to one, so that none escapes a limit.
func plainPath(written string) string {
	if plain, err := url.PathUnescape(written); err == nil {
		written = plain
	}
	if !strings.HasPrefix(written, "/") {
		written = "/" + written
	}
	return path.Clean(written)[1:]
}

// wildcardMatch differs from path.Match in that a star crosses slashes, and "a/*" also covers "a".
func wildcardMatch(pattern, text string) bool {
	if parent, ok := strings.CutSuffix(pattern, "/*"); ok && parent == text {
		return true
	}
	literal, pattern, starred := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, literal)
	if !starred {
		return ok && text == ""
	}
	for ok {
		if literal, pattern, starred = strings.Cut(pattern, "*"); !starred {
			return strings.HasSuffix(text, literal)
		}
		_, text, ok = strings.Cut(text, literal)
	}
	return false
}

// CostOf returns what a job takes from limits that count cost: its own, else the route's default,
// else zero.
func (c *Config) CostOf(job *queue.Job) float64 {
	if job.Cost > 0 || c.DefaultCost == nil {
		return job.Cost
	}
	return c.DefaultCost.of(int64(len(job.Body)))
}

func (d *DefaultCost) of(bodyBytes int64) float64 { return d.Fixed + d.PerBodyByte*float64(bodyBytes) }
