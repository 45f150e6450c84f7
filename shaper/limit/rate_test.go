package limit

import (
	"strings"
	"testing"
)

func TestParseRate(t *testing.T) {
	for want, spellings := range map[string][]string{
		"100/s":      {"100/s", "100 / sec", "100 per second", " 100/S ", "100rps", "100r/s", "100 requests per second", "100/1000ms"},
		"7/min":      {"7/min", "7/m", "7 RPM", "7 a minute", "7/60s"},
		"0.5/s":      {"0.5/s", ".5/s"},
		"100/10s":    {"100/10s", "100 every 10 seconds"},
		"5000/h":     {"5000/h", "5,000 per hour", "5k/hr"},
		"250000/day": {"250000/day", "250_000/d", "250000/24h"},
		"1/90s":      {"1/1m30s", "1/1.5min"},
	} {
		for _, text := range spellings {
			if rate, err := ParseRate(text); err != nil || rate.String() != want {
				t.Errorf("%q: got %v, %v; want %s", text, rate, err, want)
			}
		}
	}
	for text, cause := range map[string]string{
		"": "a count and a period", "100": "a count and a period", "inf/s": "a count and a period", "0/s": "above zero",
		"-1/s": "above zero", "0,5/s": "a point", "1e20/s": "at most", "5/10": "period must be ms", "5/": "period must be ms",
		"5/0s": "from 1ms", "5/month": "in days", "0.001/week": "less than one",
	} {
		if _, err := ParseRate(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", text, err, cause)
		}
	}
}
