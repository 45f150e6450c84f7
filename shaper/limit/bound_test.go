package limit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

const ms = time.Millisecond

var algorithms = []Algorithm{LeakyBucket, TokenBucket, FixedWindow, SlidingWindowLog, SlidingWindowCounter}

func ruleOf(algorithm Algorithm, text string) Rule {
	rate, err := ParseRate(text)
	if err != nil {
		panic(err)
	}
	return Rule{Algorithm: algorithm, Rate: rate}
}

// moved saves a limiter at now and loads it into a new one of another rule.
func moved(t *testing.T, l Limiter, rule Rule, now Time) Limiter {
	t.Helper()
	next := New(rule)
	if err := next.Restore(l.AppendState(nil, now), now); err != nil {
		t.Fatal(err)
	}
	return next
}

// checkBound judges arrivals, in order of time, as a strict partner with the same algorithm would.
func checkBound(t *testing.T, rule Rule, arrivals []use) {
	t.Helper()
	most, period := rule.Capacity()+1e-6, rule.Rate.Period
	var sum float64
	var first int
	for i, a := range arrivals {
		switch rule.Algorithm {
		case TokenBucket:
			sum = max(0, sum-(a.at-arrivals[max(0, i-1)].at).Seconds()*rule.Rate.PerSecond())
		case FixedWindow:
			if i > 0 && a.at/period != arrivals[i-1].at/period {
				sum = 0
			}
		case SlidingWindowCounter:
			most = 2*rule.Capacity() + 1e-6
			fallthrough
		default:
			for ; arrivals[first].at <= a.at-period; first++ {
				sum -= arrivals[first].amount
			}
		}
		if sum += a.amount; sum > most {
			t.Fatalf("%+v: %v at %v is over %v", rule, sum, a.at, most)
		}
	}
}

func TestEachAlgorithmKeepsItsBound(t *testing.T) {
	for seed := range uint64(600) {
		random := rand.New(rand.NewPCG(seed, 1))
		rates := []string{"1/s", "0.4/s", "2.5/s", "5/2s", "7/min", "100/s", "700/s"}
		rule := ruleOf(algorithms[seed%5], rates[random.IntN(len(rates))])
		rule.Weighted, rule.Headroom = random.IntN(3) == 0, 0.005*float64(random.IntN(2))
		l, now, arrivals, jitter := New(rule), Time(0), []use{}, rule.margin()
		if rule.Algorithm == TokenBucket && (rule.Weighted || rule.Capacity() < 2) {
			jitter = 0 // a bucket that one request empties has no margin
		}
		for range 2000 {
			cost := 1.0
			if rule.Weighted {
				cost = rule.Capacity() * math.Pow(1-random.Float64(), 4)
			}
			switch random.IntN(400) {
			case 0:
				now += Time(random.Int64N(int64(3 * rule.Rate.Period)))
			case 1, 2, 3:
				l = moved(t, l, rule, now)
			case 4, 5, 6, 7:
				now += Time(random.Int64N(int64(30 * ms)))
			}
			next := l.Next(now, 0, cost)
			if next < now || l.Next(next, 0, cost) > next+1 || l.Room(next+1) < cost-1e-6 || next > now+100 && l.Next(next-100, 0, cost) == next-100 {
				t.Fatalf("seed %d, %+v: Next(%v) = %v is not the earliest instant with room for %v", seed, rule, now, next, cost)
			}
			now = next
			l.Take(now, cost)
			at := now + jitter*Time(random.IntN(20)/19)
			if n := len(arrivals); n > 0 {
				at = max(at, arrivals[n-1].at)
			}
			arrivals = append(arrivals, use{at, cost})
		}
		checkBound(t, rule, arrivals)
	}
}

func TestEachAlgorithmUsesItsRate(t *testing.T) {
	for _, algorithm := range algorithms {
		for _, rate := range []string{"0.4/s", "1/s", "2.5/s", "5/s", "100/s", "5000/s", "3000/10ms"} {
			for _, weighted := range []bool{false, true} {
				rule := ruleOf(algorithm, rate)
				rule.Headroom, rule.Weighted = 0.005, weighted && rule.Rate.Count >= 5
				l, now, sent, total := New(rule), Time(0), 0.0, max(1000, 20*rule.Rate.Count)
				for ; sent < total+rule.Capacity(); sent++ {
					now = l.Next(now, 0, 1) + rule.Interval()/200
					l.Take(now, 1)
				}
				if use := sent / now.Seconds() / rule.Rate.PerSecond(); use < 0.99 || use > 1.06 {
					t.Errorf("%+v: used %.4f of the rate", rule, use)
				}
				if size := len(l.AppendState(nil, now)); size > 10_000 {
					t.Errorf("%+v: the state has %d bytes", rule, size)
				}
			}
		}
	}
}

func TestDebtIsPaidAndPlansAreFinite(t *testing.T) {
	for _, algorithm := range algorithms {
		rule := ruleOf(algorithm, "5/s")
		l := New(rule)
		if plan := l.Next(0, 500, 1); plan < 99*time.Second || plan > 101*time.Second || l.Next(0, 1e30, 1) >= Never {
			t.Errorf("%s: behind 500 the plan is %v", algorithm, plan)
		}
		l.Take(0, 50)
		l = moved(t, l, rule, 0)
		if next := l.Next(0, 0, 1); next < 9*time.Second || next > 10200*ms || l.Rested() < 10*time.Second {
			t.Errorf("%s: after 50 the next is at %v, and it rests at %v", algorithm, next, l.Rested())
		}
	}
}

func TestAnotherRuleKeepsWhatWasUsedAndDecidesTheWait(t *testing.T) {
	for _, from := range algorithms {
		for _, to := range algorithms {
			t.Run(fmt.Sprint(from, " to ", to), func(t *testing.T) {
				l, now := New(ruleOf(from, "1000/h")), Time(0)
				for range 1000 {
					now = l.Next(now, 0, 1)
					l.Take(now, 1)
				}
				if next := moved(t, l, ruleOf(to, "1000/h"), now).Next(now, 0, 1); next <= now {
					t.Errorf("a spent hour was forgotten")
				}
				if wait := moved(t, l, ruleOf(to, "10/s"), now).Next(now, 0, 1) - now; wait > 2*time.Second {
					t.Errorf("10/s waits %v", wait)
				}
			})
		}
	}
}

func BenchmarkNextAndTake(b *testing.B) {
	for _, algorithm := range algorithms {
		b.Run(string(algorithm), func(b *testing.B) {
			l, now := New(ruleOf(algorithm, "1000/s")), Time(0)
			for b.Loop() {
				now = l.Next(now+ms/2, 0, 1)
				l.Take(now, 1)
			}
		})
	}
}
