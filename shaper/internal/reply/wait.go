package reply

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// MaxPause bounds a wait that a partner names. A daily quota fits in it.
	MaxPause = 25 * time.Hour
	// absurd is the wait, in seconds, past which the value is taken for a mistake and ignored.
	absurd = 32 * 24 * 60 * 60

	// A number from these on is an instant since 1970, in seconds or in milliseconds.
	epochSeconds, epochMillis = 1e9, 1e12
)

// bounded returns a wait in seconds as a duration, or zero if it is of no use.
func bounded(seconds float64) time.Duration {
	if !(seconds > 0 && seconds <= absurd) {
		return 0
	}
	return min(time.Duration(seconds*1e6+0.5)*time.Microsecond, MaxPause)
}

// parseSpan reads seconds or a duration such as 6m0s.
func parseSpan(text string) time.Duration {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		return bounded(seconds)
	}
	span, _ := time.ParseDuration(text) // zero, which names no wait, if it is not one
	return bounded(span.Seconds())
}

// clock is the partner's idea of the time, so that an instant does not depend on ours.
type clock struct {
	date string
	now  time.Time
}

// until returns the wait for an instant. Date drops its fraction of a second; where our clock
// agrees with it, ours is the more exact.
func (c clock) until(instant time.Time) time.Duration {
	now := c.now
	if date, err := http.ParseTime(c.date); err == nil && (now.Before(date) || now.Sub(date) >= time.Second) {
		now = date
	}
	return bounded(instant.Sub(now).Seconds())
}

// parseWait reads a span or an instant, in any form that partners use.
func (c clock) parseWait(text string) time.Duration {
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		if number >= epochMillis {
			number /= 1000
		}
		if number >= epochSeconds && number < epochMillis {
			return c.until(time.UnixMilli(int64(number*1000 + 0.5)))
		}
		return bounded(number)
	}
	if instant, err := time.Parse(time.RFC3339, text); err == nil {
		return c.until(instant)
	}
	if instant, err := http.ParseTime(text); err == nil {
		return c.until(instant)
	}
	if first, _, list := strings.Cut(text, ","); list { // a header that a proxy has repeated
		return parseSpan(first)
	}
	return parseSpan(text)
}
