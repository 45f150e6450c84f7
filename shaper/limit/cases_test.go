package limit

import (
	"errors"
	"testing"
	"time"
	_ "time/tzdata"
)

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestTokenBucketPassesItsBurstAndThenItsRate(t *testing.T) {
	rule := ruleOf(TokenBucket, "5/s")
	rule.Burst = 10
	l, now := New(rule), Time(0)
	for i := range 20 {
		now = l.Next(now, 0, 1)
		expect(t, "send", now, Time(max(0, i-9))*200*ms)
		l.Take(now, 1)
	}
}

func TestOnlyTheFixedWindowPassesTenAcrossAnEdge(t *testing.T) {
	for algorithm, want := range map[Algorithm]int{FixedWindow: 10, SlidingWindowLog: 5, SlidingWindowCounter: 5} {
		l, passed := New(ruleOf(algorithm, "5/s")), 0
		for _, at := range []Time{800, 850, 900, 950, 990, 1000, 1020, 1040, 1060, 1080} {
			if l.Next(at*ms, 0, 1) == at*ms {
				l.Take(at*ms, 1)
				passed++
			}
		}
		expect(t, string(algorithm), passed, want)
	}
}

func TestLeakyBucketMakesUpOnlyALittleLateness(t *testing.T) {
	rule := ruleOf(LeakyBucket, "100/s")
	rule.Headroom = 0.005
	interval := 10050 * time.Microsecond
	for late, madeUp := range map[Time]Time{ms: ms, 10 * ms: 2500 * time.Microsecond, 5 * time.Second: 0} {
		l, now := New(rule), interval+late
		l.Take(0, 1)
		l.Take(now, 1)
		expect(t, "the gap after lateness", l.Next(now, 0, 1)-now, interval-madeUp)
	}
	expect(t, "MinGap", rule.MinGap(), 8040*time.Microsecond)
	expect(t, "an interval with a remainder", ruleOf(LeakyBucket, "3000000/s").Interval(), 334)
}

func TestLeakyBucketWaitsTheNewInterval(t *testing.T) {
	for _, c := range [][2]string{{"1/h", "10/s"}, {"10/s", "2/s"}} {
		l, rule := NewLeaky(ruleOf(LeakyBucket, c[0])), ruleOf(LeakyBucket, c[1])
		l.Take(0, 1)
		expect(t, "restored", moved(t, l, rule, 10*ms).Next(10*ms, 0, 1), rule.Interval())
		l.SetRate(rule.Rate)
		expect(t, "SetRate", l.Next(10*ms, 0, 1), rule.Interval())
	}
}

func TestFixedDaysFollowDaylightSaving(t *testing.T) {
	for _, c := range []struct {
		zone, noon string
		hours      [3]Time
	}{
		{"America/New_York", "2027-03-13 12", [3]Time{12, 23, 24}},
		{"America/New_York", "2027-11-06 12", [3]Time{12, 25, 24}},
		{"America/Sao_Paulo", "2017-10-14 12", [3]Time{12, 23, 24}}, // midnight was skipped
		{"America/Sao_Paulo", "2018-02-16 12", [3]Time{12, 25, 24}},
		{"Asia/Kolkata", "2027-01-01 12", [3]Time{12, 24, 24}},
	} {
		rule := ruleOf(FixedWindow, "1/day")
		rule.Zone, _ = time.LoadLocation(c.zone)
		rule.Origin, _ = time.ParseInLocation("2006-01-02 15", c.noon, rule.Zone)
		l, now := New(rule), Time(0)
		for _, hours := range c.hours {
			l.Take(now, 1)
			next := l.Next(now, 0, 1)
			expect(t, c.zone+" "+c.noon, next-now, hours*time.Hour)
			now = next
		}
	}
}

func TestASteppedClockGivesNoFreshQuota(t *testing.T) {
	for _, step := range []time.Duration{time.Hour, -time.Hour} {
		rule := ruleOf(FixedWindow, "100/day")
		rule.Origin = time.Date(2027, 1, 1, 23, 30, 0, 0, time.UTC)
		l := New(rule)
		l.Take(0, 100)
		rule.Origin = rule.Origin.Add(step)
		l = moved(t, l, rule, 0)
		later := max(30*time.Minute, 30*time.Minute-step)
		expect(t, "the later of the saved end and the calendar's", l.Next(0, 0, 1), later)
		l.Take(later, 100)
		expect(t, "the next window's end", l.Next(later, 0, 1), 30*time.Minute+day-step)
	}
}

func TestAStateDatedLateCarriesNoQuotaOverAnEdge(t *testing.T) {
	for late := 50 * time.Millisecond; late < 3*time.Second; late += 100 * time.Millisecond {
		rule := ruleOf(FixedWindow, "10/s")
		rule.Origin = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		old, l := New(rule), New(rule)
		old.Take(0, 1)
		expect(t, "restoring", l.Restore(old.AppendState(nil, 0), late), nil)
		sent := map[Time]int{0: 1}
		for now := l.Next(late.Truncate(time.Second)+time.Second, 0, 1); now < 6*time.Second; now = l.Next(now+20*time.Millisecond, 0, 1) {
			l.Take(now, 1)
			if sent[now/time.Second]++; sent[now/time.Second] > 10 {
				t.Fatalf("with a state dated %s late, the window of %s holds more than 10", late, now)
			}
		}
		expect(t, "sent in a later window", sent[5], 10)
	}
}

func TestABadStateIsRefused(t *testing.T) {
	for _, algorithm := range algorithms {
		l := New(ruleOf(algorithm, "1/s"))
		expect(t, "an unused state", moved(t, l, ruleOf(algorithm, "1/s"), -time.Hour).Next(0, 0, 1), 0)
		l.Take(0, 1)
		state := l.AppendState(nil, 0)
		expect(t, "a cut state", l.Restore(state[:len(state)-1], 0), errDamaged)
		state[0]++
		expect(t, "a newer state", errors.Is(l.Restore(state, 0), ErrNewerState), true)
		expect(t, "still spent", l.Next(0, 0, 1) > 0, true)
	}
}
