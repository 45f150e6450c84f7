package limit

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The bounds of a rate.
const (
	MinPeriod = time.Millisecond
	MaxPeriod = 366 * day
	MaxCount  = 1e15
)

const day = 24 * time.Hour

var (
	rateForm = regexp.MustCompile(`^([-+]?[\d.,_]+(?:e\+?\d+)?)\s*(k?)\s*(?:r|reqs?|requests?|calls?)?\s*` +
		`(?:/|per\b|every\b|an?\b)\s*(.*)$`)
	shortForm  = regexp.MustCompile(`[rq]p([smhd])$`)
	periodForm = regexp.MustCompile(`^([\d.]*)\s*([a-z]+)\.?$`)
	thousands  = regexp.MustCompile(`^[1-9]\d{0,2}([,_]\d{3})+(\.\d+)?$`)

	units = map[string]time.Duration{
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day,
		"w": 7 * day, "wk": 7 * day, "week": 7 * day,
	}
)

// ParseRate reads a rate such as 100/s, 7/min, 0.5/s, 100/10s or "5,000 per hour", in any case.
func ParseRate(text string) (Rate, error) {
	plain := strings.Join(strings.Fields(strings.ToLower(text)), " ")
	parts := rateForm.FindStringSubmatch(shortForm.ReplaceAllString(plain, "/$1"))
	if parts == nil {
		return Rate{}, fmt.Errorf("%q is not a rate: write a count and a period, such as 100/s, 7/min or 100/10s", text)
	}
	count, problem := parseCount(parts[1], parts[2] == "k")
	var period time.Duration
	if problem == "" {
		period, problem = parsePeriod(parts[3])
	}
	if problem == "" && float64(period)/count > float64(MaxPeriod) {
		problem = "it is less than one in 366 days"
	}
	if problem != "" {
		return Rate{}, fmt.Errorf("%q is not a rate: %s", text, problem)
	}
	return Rate{Count: count, Period: period}, nil
}

func parseCount(text string, kilo bool) (count float64, problem string) {
	if thousands.MatchString(text) {
		text = strings.NewReplacer(",", "", "_", "").Replace(text)
	}
	if kilo {
		text += "e3"
	}
	count, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil:
		return 0, "the count must be a number, with a point before any decimals, such as 100 or 0.5"
	case count <= 0:
		return 0, "the count must be above zero"
	case count > MaxCount:
		return 0, "the count must be at most 1e15"
	}
	return count, ""
}

func parsePeriod(text string) (period time.Duration, problem string) {
	length, ok := periodLength(text)
	switch {
	case strings.Contains(text, "mo"):
		return 0, "months differ in length; write the period in days, such as 31d"
	case !ok:
		return 0, "the period must be ms, s, min, h, day or week, with or without a number, such as s or 10s"
	case length < float64(MinPeriod) || length > float64(MaxPeriod):
		return 0, "the period must be from 1ms to 366 days"
	}
	return span(length), ""
}

func periodLength(text string) (nanoseconds float64, ok bool) {
	parts := periodForm.FindStringSubmatch(text)
	if parts == nil {
		compound, err := time.ParseDuration(text)
		return float64(compound), err == nil
	}
	unit, ok := units[parts[2]]
	if !ok {
		unit, ok = units[strings.TrimSuffix(parts[2], "s")]
	}
	if parts[1] == "" {
		return float64(unit), ok
	}
	times, err := strconv.ParseFloat(parts[1], 64)
	return times * float64(unit), ok && err == nil
}

// String returns the rate in a form that ParseRate reads back.
func (r Rate) String() string {
	count := strconv.FormatFloat(r.Count, 'f', -1, 64)
	for _, name := range []string{"day", "h", "min", "s", "ms"} {
		switch unit := units[name]; {
		case r.Period == unit:
			return count + "/" + name
		case r.Period%unit == 0 && r.Period > 0:
			return count + "/" + strconv.FormatInt(int64(r.Period/unit), 10) + name
		}
	}
	return count + "/" + r.Period.String()
}
