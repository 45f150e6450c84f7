package route

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/egressshaper/egress-shaper/shaper/limit"
)

// Algorithms lists every algorithm.
var Algorithms = []limit.Algorithm{
	limit.LeakyBucket, limit.TokenBucket, limit.FixedWindow, limit.SlidingWindowLog, limit.SlidingWindowCounter,
}

func (c *Config) validateLimits(fs *Faults) {
	validateRule(fs, "", Limit{Rate: c.Rate, Algorithm: c.Algorithm, Burst: c.Burst, TimeZone: c.TimeZone})
	within(fs, "headroom_percent", c.HeadroomPercent, 0, 50)
	OneOf(fs, "count_from", c.CountFrom, FromSend, FromReply)
	fs.Require(c.SharePercent > 0 && c.SharePercent <= 100, "share_percent", c.SharePercent, "must be above 0 and at most 100")

	if cruise := c.Adaptive.CruiseRate; cruise != (limit.Rate{}) && validateRate(fs, "adaptive.cruise_rate", cruise) && isRate(c.Rate) {
		fs.Require(cruise.PerSecond() <= c.Rate.PerSecond(), "adaptive.cruise_rate", cruise, fmt.Sprintf("must not be above rate (%v)", c.Rate))
	}

	fs.Require(len(c.Limits) <= MaxLimits, "limits", "", fmt.Sprintf("has %d entries; at most %d are allowed", len(c.Limits), MaxLimits))
	for i, l := range c.Limits {
		at := fmt.Sprintf("limits[%d].", i)
		validateRule(fs, at, l)
		OneOf(fs, at+"per", cmp.Or(l.Per, PerRoute), PerRoute, PerKey)
		OneOf(fs, at+"unit", cmp.Or(l.Unit, Requests), Requests, Cost)
		if m := l.Match; m != nil {
			fs.Require(*m != Match{}, at+"match", "", "needs a method or a path; leave it out to count every job")
			fs.Require(m.Method == "" || httpguts.ValidHeaderFieldName(m.Method) && !strings.ContainsAny(m.Method, "*|"),
				at+"match.method", m.Method, "must be one HTTP method, such as GET")
			fs.Require(!strings.ContainsAny(m.Path, "?#") && !strings.Contains(m.Path, "://"), at+"match.path", MaskURL(m.Path),
				"must be a path under the target with no query, such as /search/*")
		}
	}

	if cost := c.DefaultCost; cost != nil {
		within(fs, "default_cost.fixed", cost.Fixed, 0, maxCount)
		within(fs, "default_cost.per_body_byte", cost.PerBodyByte, 0, maxCount)
		fs.Require(*cost != DefaultCost{}, "default_cost", "", "needs fixed or per_body_byte above 0")
	}

	if door := c.IngressLimit; door != nil {
		validateRule(fs, "ingress_limit.", Limit{
			Rate: door.Rate, Algorithm: cmp.Or(door.Algorithm, limit.TokenBucket), Burst: door.Burst, TimeZone: door.TimeZone,
		})
		OneOf(fs, "ingress_limit.per", cmp.Or(door.Per, PerRoute), PerRoute, PerProducer)
	}
}

func validateRule(fs *Faults, at string, l Limit) {
	validateRate(fs, at+"rate", l.Rate)
	OneOf(fs, at+"algorithm", cmp.Or(l.Algorithm, limit.LeakyBucket), Algorithms...)
	if l.Burst != 0 {
		fs.Require(l.Algorithm == limit.TokenBucket, at+"burst", l.Burst, "only `algorithm: token_bucket` takes a burst")
		fs.Require(l.Burst >= 1 && l.Burst <= 1e15, at+"burst", l.Burst, "must be from 1 to 1e15")
	}
	if l.TimeZone != "" {
		fs.Require(l.Algorithm == limit.FixedWindow, at+"time_zone", l.TimeZone, "only `algorithm: fixed_window` takes a time zone")
		// Local would differ between the nodes that take turns as the owner.
		_, err := time.LoadLocation(l.TimeZone)
		fs.Require(err == nil && l.TimeZone != "Local", at+"time_zone", l.TimeZone, "must be an IANA name, such as America/New_York or UTC")
	}
}

func validateRate(fs *Faults, field string, rate limit.Rate) bool {
	if rate == (limit.Rate{}) {
		fs.Require(false, field, "", "is required, such as 100/s or 5000/h; a missing rate never means unlimited")
		return false
	}
	fs.Require(isRate(rate), field, rate, "must be a count above 0 in a period, such as 100/s")
	return isRate(rate)
}

func isRate(rate limit.Rate) bool {
	return rate.Count > 0 && !math.IsInf(rate.Count, 0) && rate.Period > 0
}
