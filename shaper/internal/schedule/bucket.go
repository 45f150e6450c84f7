package schedule

import (
	"iter"
	"math"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// A quota is a limit over so long a period that what a crash wastes of it matters.
	quotaPeriod = 10 * time.Minute
	// quotaAtRisk is the part of a quota that may be staged, and so reserved, at once.
	quotaAtRisk = 0.005
	// rounding absorbs the error of summing fractional costs.
	rounding = 1e-6
)

// terms is what is fixed about a limit. The keys that have no rate of their own share one.
type terms struct {
	name     route.Hold
	id       string
	bit      uint32
	rule     limit.Rule
	common   bool // it counts every request of the route, as one
	capacity float64
	minGap   time.Duration
	spare    float64 // reserved beyond what is staged
	atRisk   float64 // the most that may be staged
}

func (s *Scheduler) newTerms(index int, rule limit.Rule) *terms {
	t := &terms{name: route.Hold(s.caps[index].Name), id: s.caps[index].ID, bit: 1 << index, rule: rule}
	t.common = !s.caps[index].PerKey && s.caps[index].Match == nil && !rule.Weighted
	if rule.Rate.Count == 0 {
		return t
	}
	t.capacity, t.minGap, t.atRisk = max(1, rule.Capacity()), rule.MinGap(), math.Inf(1)
	t.spare = math.Floor(rule.Rate.PerSecond() * routeReservation.Seconds())
	if rule.Rate.Period >= quotaPeriod && !rule.Paced() {
		t.atRisk = rule.Rate.Count * quotaAtRisk
	}
	return t
}

// bucket is one limit's state, for the route or for one key.
type bucket struct {
	*terms
	sends limit.Limiter
	// replies, under count_from: reply, counts each request a second time when its reply comes.
	// Until then the request is in held, which takes room however long that is.
	replies   limit.Limiter
	held      float64
	unheard   float64 // the part of held that an earlier owner sent, or that was cut off
	notBefore Time    // keeps the gaps of a catch-up from closing

	waiting [priorities]float64 // due, staged ones included
	staged  [priorities]float64
	stuck   float64 // staged too, but not expected soon

	// taken may not pass granted, which the store knows of. asked is what the latest save asks for.
	taken, granted, asked float64
	blocked               uint64 // the pass of the gate in which it held a ticket
}

func (s *Scheduler) newBucket(t *terms) bucket {
	b := bucket{terms: t, sends: limit.New(t.rule), notBefore: limit.Always}
	if s.Config.CountFrom == route.FromReply {
		rule := t.rule
		if rule.Paced() {
			// The sends are already evenly spaced. What remains is the bound on each window.
			rule.Algorithm, rule.Headroom = limit.SlidingWindowLog, 0
		}
		b.replies = limit.New(rule)
	}
	return b
}

// amount returns what a job takes from the bucket.
func (b *bucket) amount(job *stub) float64 {
	if b.rule.Weighted {
		return min(job.cost, b.capacity)
	}
	return 1
}

// from sums the amounts of a priority and of those above it.
func from(amounts *[priorities]float64, p queue.Priority) (sum float64) {
	for _, amount := range amounts[rank(p):] {
		sum += amount
	}
	return sum
}

func (b *bucket) outstanding() float64 { return from(&b.staged, queue.Low) + b.stuck }

// forecast estimates when amount can be taken, after ahead has been.
func (b *bucket) forecast(now Time, ahead, amount float64) Time {
	if ahead < rounding {
		ahead = 0
	}
	at := b.sends.Next(now, ahead, amount)
	if b.replies != nil {
		at = max(at, b.replies.Next(now, ahead+b.held, amount))
	}
	return at
}

// opens returns exactly when amount can be taken, or Never if that waits for a reply.
func (b *bucket) opens(now Time, amount float64) Time {
	at := max(b.sends.Next(now, 0, amount), b.notBefore)
	switch {
	case b.replies == nil:
		return at
	case b.held+amount > b.capacity+rounding:
		return Never
	}
	return max(at, b.replies.Next(now, 0, min(b.held+amount, b.capacity)))
}

// take counts a request whose write lasted from start to end. Its slot is dated by the end, so a
// stall in between can only make the next one later.
func (b *bucket) take(start, end Time, amount float64) {
	b.sends.Take(end, amount)
	b.notBefore = start + time.Duration(float64(b.minGap)*amount)
	b.taken += amount
	if b.replies != nil {
		b.held += amount
	}
}

// answered counts the reply to a request.
func (b *bucket) answered(now Time, amount float64) {
	if b.replies == nil {
		return
	}
	b.replies.Take(now, amount)
	if b.held -= amount; b.held < rounding {
		b.held = 0
	}
}

// buckets yields the route's and then the key's buckets that count jobs of a class.
func (s *Scheduler) buckets(f *flow, class uint32) iter.Seq[*bucket] {
	return func(yield func(*bucket) bool) {
		for _, a := range [...]*account{&s.shared, &f.account} {
			for i := range a.buckets {
				if b := &a.buckets[i]; b.bit&class != 0 && !yield(b) {
					return
				}
			}
		}
	}
}
