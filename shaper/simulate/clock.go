package simulate

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// layouts are the spellings of a time, each of which may have a fraction after its seconds.
var layouts = []string{
	time.RFC3339, "02/Jan/2006:15:04:05 -0700", "2006-01-02 15:04:05Z07:00",
	"2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z0700", "2006-01-02 15:04:05Z07",
	"2006-01-02 15:04:05 Z0700", "2006-01-02 15:04:05 Z07:00", "2006-01-02 15:04:05 UTC",
	"2006-01-02T15:04:05", time.DateTime, "02/Jan/2006:15:04:05",
}

// The times that are believed end here, well within what nanoseconds can count.
var endOfTime = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

// stamp is a time since 1970.
type stamp struct {
	at    time.Duration
	whole bool // it was written with no fraction of a second
}

// clock reads times, and remembers what it had to assume.
type clock struct {
	// A log spells all of its times alike, and often repeats one.
	layout    int
	lastText  string
	lastStamp stamp

	zoneless, small bool
}

func (c *clock) parse(raw []byte) (s stamp, err error) {
	if raw = bytes.TrimSpace(raw); len(raw) > 0 && string(raw) == c.lastText {
		return c.lastStamp, nil
	}
	text := string(raw)
	if strings.Contains(text, ":") {
		s, err = c.parseDate(text)
	} else {
		s, err = c.parseNumber(text)
	}
	if err == nil {
		c.lastText, c.lastStamp = text, s
	}
	return s, err
}

func (c *clock) parseDate(text string) (stamp, error) {
	for n := range layouts {
		layout := (c.layout + n) % len(layouts)
		t, err := time.Parse(layouts[layout], strings.ToUpper(text))
		if err != nil {
			continue
		}
		if t.Unix() < 0 || t.After(endOfTime) {
			return stamp{}, notBelieved(text)
		}
		c.layout, c.zoneless = layout, c.zoneless || strings.HasSuffix(layouts[layout], "05")
		return stamp{time.Duration(t.UnixNano()), !strings.ContainsAny(text, ".,")}, nil
	}
	return stamp{}, notATime(text)
}

// parseNumber tells the unit by the size, since each reads as a date after 1973 in only one.
func (c *clock) parseNumber(text string) (stamp, error) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(number) {
		return stamp{}, notATime(text)
	}
	unit := time.Second
	for size := 1e11; number >= size && unit > 1; size *= 1000 {
		unit /= 1000
	}
	if number < 0 || number*float64(unit) > float64(endOfTime.UnixNano()) {
		return stamp{}, notBelieved(text)
	}
	c.small = c.small || number < 1e8
	if count, err := strconv.ParseInt(text, 10, 64); err == nil {
		return stamp{time.Duration(count) * unit, unit == time.Second}, nil
	}
	// A float64 holds such a time only to the microsecond.
	units, fraction := math.Modf(number)
	return stamp{at: time.Duration(units)*unit + time.Duration(fraction*float64(unit)).Round(time.Microsecond)}, nil
}

func notATime(text string) error {
	return fmt.Errorf("%.40q is not a time such as 2026-01-31T09:30:00Z, 31/Jan/2026:09:30:00 +0000, or seconds or milliseconds since 1970", text)
}

func notBelieved(text string) error {
	return fmt.Errorf("%.40q is not a time between 1970 and %d", text, endOfTime.Year())
}

func (c *clock) notes() (notes []string) {
	if c.zoneless {
		notes = append(notes, "Times with no zone are taken as UTC.")
	}
	if c.small {
		notes = append(notes, "Numbers too small to be dates are taken as seconds.")
	}
	return notes
}
