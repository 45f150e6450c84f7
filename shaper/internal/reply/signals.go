package reply

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxQuotas bounds the work that one reply's headers can cause.
const maxQuotas = 32

// signals are what a reply's headers say about the partner's limits. Their values are parsed only
// when a wait is needed, since most replies carry them and call for none.
type signals struct {
	clock
	retryAfter, retryAfterMillis string
	quotas                       []quota
	global                       bool
}

// quota is one of the partner's limits, such as that on requests or that on tokens.
type quota struct {
	name                         string
	remaining, reset, resetAfter string
}

func (q *quota) spent() bool {
	left, err := strconv.ParseFloat(q.remaining, 64)
	return err == nil && left == 0
}

// limitNames takes the spellings of "rate limit" to one, and drops the X- that may precede it.
var limitNames = strings.NewReplacer("x-rate-limit", "ratelimit", "x-ratelimit", "ratelimit", "rate-limit", "ratelimit")

func readSignals(header http.Header, now time.Time) signals {
	s := signals{clock: clock{now: now}}
	for name, values := range header {
		if len(values) == 0 {
			continue
		}
		switch value := strings.TrimSpace(values[0]); {
		case name == "Date":
			s.date = value
		case name == "Retry-After":
			s.retryAfter = value
		case name == "Retry-After-Ms" || name == "X-Ms-Retry-After-Ms":
			s.retryAfterMillis = value
		case name == "Ratelimit":
			s.readDraft(strings.Join(values, ","))
		case strings.Contains(name, "Ratelimit-") || strings.Contains(name, "Rate-Limit-"):
			s.readField(limitNames.Replace(strings.ToLower(name)), value)
		}
	}
	return s
}

// readField files a header under its quota, whose name is the header's without the field.
func (s *signals) readField(name, value string) {
	if before, after, ok := strings.Cut(name, "-remaining"); ok {
		s.quota(before + after).remaining = value
	} else if before, after, ok := strings.Cut(name, "-reset-after"); ok {
		s.quota(before + after).resetAfter = value
	} else if before, after, ok := strings.Cut(name, "-reset"); ok {
		s.quota(before + after).reset = value
	} else if name == "ratelimit-global" && strings.EqualFold(value, "true") || name == "ratelimit-scope" && value == "global" {
		s.global = true
	}
}

// readDraft reads the IETF's `"default";r=0;t=30`, and its earlier `limit=100, remaining=0, reset=30`.
func (s *signals) readDraft(value string) {
	for item := range strings.SplitSeq(value, ",") {
		policy, _, _ := strings.Cut(item, ";")
		for parameter := range strings.SplitSeq(item, ";") {
			switch name, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); name {
			case "r":
				s.quota(policy).remaining = value
			case "t":
				s.quota(policy).reset = value
			case "remaining":
				s.quota("").remaining = value
			case "reset":
				s.quota("").reset = value
			}
		}
	}
}

func (s *signals) quota(name string) *quota {
	i := slices.IndexFunc(s.quotas, func(q quota) bool { return q.name == name })
	if i < 0 {
		if i = len(s.quotas); i == maxQuotas {
			return &quota{}
		}
		s.quotas = append(s.quotas, quota{name: name})
	}
	return &s.quotas[i]
}

// spent reports whether nothing remains of some quota.
func (s *signals) spent() bool {
	return slices.ContainsFunc(s.quotas, func(q quota) bool { return q.spent() })
}

// given reports whether the partner speaks of waiting at all, even if in a malformed way.
// A reset alone is no signal: many partners put one on every reply.
func (s *signals) given() bool { return s.retryAfter != "" || s.retryAfterMillis != "" || s.spent() }

// pause returns Retry-After, or else the latest reset of the quotas that are spent. If none is, a
// refusal takes the earliest reset of any: a daily quota with room left must not stop the route.
func (s *signals) pause(refused bool) time.Duration {
	millis, _ := strconv.ParseFloat(s.retryAfterMillis, 64) // zero names no wait
	if wait := bounded(millis / 1000); wait > 0 {
		return wait
	}
	var named, latest, earliest time.Duration
	if s.retryAfter != "" {
		named = s.parseWait(s.retryAfter)
	}
	for _, q := range s.quotas {
		if named > 0 || !refused && !q.spent() {
			continue
		}
		wait := cmp.Or(parseSpan(q.resetAfter), s.parseWait(q.reset))
		if q.spent() {
			latest = max(latest, wait)
		} else if wait > 0 && (earliest == 0 || wait < earliest) {
			earliest = wait
		}
	}
	if s.spent() {
		earliest = 0
	}
	return cmp.Or(named, latest, earliest)
}
