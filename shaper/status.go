package shaper

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Status is a route's condition over the whole deployment.
type Status struct {
	Name          string `json:"name"`
	Depth         int    `json:"depth"`
	MaxQueueDepth int    `json:"max_queue_depth"`
	Backpressure  bool   `json:"backpressure"`
	// Backpressure comes on at the depth BackpressureOn, and goes off below BackpressureOff.
	// Both are zero where it is disabled.
	BackpressureOn  int  `json:"backpressure_on"`
	BackpressureOff int  `json:"backpressure_off"`
	Paused          bool `json:"paused"`

	DeadLetters     int                 `json:"dead_letters"`
	LettersByClass  map[queue.Class]int `json:"dead_letters_by_class"`
	DeadLetterBytes int64               `json:"dead_letter_bytes"`
	// OldestLetterMillis is the age of the oldest letter. NextExpiryMillis is the time until that
	// letter expires, and nil if it is kept for good.
	OldestLetterMillis int64  `json:"oldest_letter_ms"`
	NextExpiryMillis   *int64 `json:"next_expiry_ms,omitempty"`
	// Replays counts the replays that still wait for room.
	Replays int `json:"replays"`

	// Owner is nil when no node drains the route. Owned means that this one does.
	Owner *queue.Owner `json:"owner"`
	Owned bool         `json:"owned"`
	// WaitMillis is how long a job of normal priority and no key would wait if it came now.
	WaitMillis int64 `json:"wait_ms"`
	// HeldBy is what keeps the next job from leaving, or empty.
	HeldBy route.Hold `json:"held_by"`
	// Rate is the rate in force: the owner's, or this node's where there is none.
	Rate string `json:"rate"`
	// ConfiguredRate is this node's rate, and is set only where it is not the owner's.
	ConfiguredRate string `json:"configured_rate,omitempty"`
	// RatePerSecond is this deployment's share of Rate. Pace is what adaptive and cruise_rate leave of it now.
	RatePerSecond float64 `json:"rate_per_second"`
	Pace          float64 `json:"pace_per_second"`
	// Algorithm enforces Rate. Limits are the further limits, by this node's config: HeldBy names them limits[N].
	Algorithm limit.Algorithm `json:"algorithm"`
	Limits    []LimitStatus   `json:"limits,omitempty"`

	InFlight int `json:"in_flight"`
	// Later counts the jobs in a delay or a backoff, and Calls the proxied calls that wait.
	Later           int    `json:"later"`
	Calls           int    `json:"waiting_calls"`
	OldestMillis    int64  `json:"oldest_ms"`
	ThrottledMillis int64  `json:"throttled_ms"`
	BreakerOpen     bool   `json:"breaker_open"`
	LastError       string `json:"last_error,omitempty"`

	Keys    int         `json:"keys"`
	Busiest []KeyStatus `json:"busiest_keys"`

	// Totals only ever rise on one node. They hold other nodes' counts as last posted, so over a few
	// seconds only Meters give an even rate.
	Totals Totals  `json:"totals"`
	Meters []Meter `json:"meters"`
	// At is when this was made, by this node's clock.
	At time.Time `json:"at"`
}

// LimitStatus describes one of a route's further limits.
type LimitStatus struct {
	Rate string      `json:"rate"`
	Per  route.Scope `json:"per,omitempty"`
	Unit route.Unit  `json:"unit,omitempty"`
	// Match is the method and path of the jobs that it counts, or empty for all.
	Match string `json:"match,omitempty"`
}

func describeLimits(limits []route.Limit) (described []LimitStatus) {
	for _, l := range limits {
		one := LimitStatus{Rate: l.Rate.String(), Per: l.Per, Unit: l.Unit}
		if l.Match != nil {
			one.Match = strings.TrimSpace(l.Match.Method + " " + l.Match.Path)
		}
		described = append(described, one)
	}
	return described
}

// KeyStatus is the condition of one key.
type KeyStatus struct {
	Key        string     `json:"key"`
	Depth      int        `json:"depth"`
	HeldBy     route.Hold `json:"held_by,omitempty"`
	WaitMillis int64      `json:"wait_ms,omitempty"`
}

// Status returns the route's condition. The depth, the pause and the letters are read from the store
// for each call. The figures of an owner on another node are up to about a second old.
func (r *Route) Status(ctx context.Context) (Status, error) {
	v, err := r.view(ctx, 0)
	if err != nil {
		return Status{}, err
	}
	s, now := r.settings.Load(), time.Now()
	forecast := r.forecast(s, v.Depth, now)
	status := Status{
		Name: r.name, Depth: v.Depth, MaxQueueDepth: s.bounds.Max, Paused: v.board.Paused,
		Backpressure: v.Backpressure, BackpressureOn: s.bounds.On, BackpressureOff: s.bounds.Off,
		DeadLetters: dlq.Count(&v.State), DeadLetterBytes: v.LetterBytes, Replays: dlq.Pending(&v.State),
		LettersByClass: map[queue.Class]int{queue.Refused: 0, queue.Deferred: 0, queue.Failed: 0},
		WaitMillis:     forecast.Wait().Milliseconds(),
		Rate:           s.config.Rate.String(), RatePerSecond: s.model.Rate(), Pace: s.model.Rate(),
		Algorithm: cmp.Or(s.config.Algorithm, limit.LeakyBucket), Limits: describeLimits(s.config.Limits),
		Busiest: []KeyStatus{}, Totals: r.totals.sum(), Meters: r.totals.meters(r.instance, now), At: now,
	}
	maps.Copy(status.LettersByClass, v.Letters)
	if v.Owner != nil {
		owner := *v.Owner
		status.Owner, status.Owned = &owner, owner.Node == r.engine.options.Node
		if report := r.reportAt(v, now); report != nil {
			status.add(report, s.config)
		}
	}
	switch {
	case status.Paused:
		status.HeldBy = route.HoldPaused
	case v.Owner == nil:
		status.HeldBy = route.HoldNoOwner
	case status.HeldBy == route.HoldPaused: // the report is from before the resume
		status.HeldBy = route.HoldNone
	}
	r.addOldestLetter(ctx, s, &status)
	return status, nil
}

func (s *Status) add(report *route.Report, config *route.Config) {
	if report.Rate != s.Rate {
		s.Rate, s.ConfiguredRate = report.Rate, s.Rate
		if rate, err := limit.ParseRate(report.Rate); err == nil {
			s.RatePerSecond *= rate.PerSecond() / config.Rate.PerSecond()
		}
	}
	s.Pace, s.HeldBy, s.Keys = report.Pace, report.HeldBy, report.Keys
	s.InFlight, s.Later, s.Calls = report.InFlight, report.Later, report.Calls
	s.ThrottledMillis, s.BreakerOpen, s.LastError = report.ThrottledFor.Milliseconds(), report.BreakerOpen, report.LastError
	if s.Depth > 0 {
		s.OldestMillis = report.Oldest.Milliseconds()
	}
	for _, key := range report.Busiest {
		s.Busiest = append(s.Busiest, KeyStatus{Key: key.Key, Depth: key.Depth, HeldBy: key.HeldBy, WaitMillis: key.Wait.Milliseconds()})
	}
}

// Statuses returns the Status of every route, in the order of Routes.
func (e *Engine) Statuses(ctx context.Context) ([]Status, error) {
	routes := e.routes.Load().list
	statuses := make([]Status, len(routes))
	err := each(ctx, len(routes), func(ctx context.Context, i int) (err error) {
		statuses[i], err = routes[i].Status(ctx)
		return err
	})
	if err != nil {
		return nil, storeError(err)
	}
	return statuses, nil
}

// letterAge is how long one look at the oldest letter serves, as that reads the whole letter.
const letterAge = 10 * time.Second

// firstLetter is what status needs of a route's oldest letter.
type firstLetter struct {
	class        queue.Class
	stored, read time.Time // by this node's clock
	// among is how many letters there were. With fewer, this one may have gone.
	among int
}

// addOldestLetter leaves the figures out if the letter cannot be read: the rest of the status stands.
func (r *Route) addOldestLetter(ctx context.Context, s *settings, status *Status) {
	if status.DeadLetters == 0 {
		r.oldest.Store(nil)
		return
	}
	first := r.oldest.Load()
	if first == nil || status.At.Sub(first.read) > letterAge || status.DeadLetters < first.among {
		page, err := s.store.Letters(ctx, queue.Position{}, 1)
		if err != nil || len(page.Letters) == 0 {
			return
		}
		l := &page.Letters[0]
		first = &firstLetter{class: l.Class, stored: status.At.Add(l.At.Sub(page.Now)), read: status.At, among: status.DeadLetters}
		r.oldest.Store(first)
	}
	age := max(0, status.At.Sub(first.stored))
	status.OldestLetterMillis = age.Milliseconds()
	if retention, expires := dlq.Retention(&s.config.DeadLetterQueue, first.class); expires {
		status.NextExpiryMillis = new(max(0, retention-age).Milliseconds())
	}
}
