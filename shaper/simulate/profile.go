package simulate

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	defaultLoad        = 0.8 // of the route's rate
	defaultBurstFactor = 3
	// A default burst lasts 5 s, or longer where the route takes longer to send this many jobs.
	defaultBurst     = 5 * time.Second
	defaultBurstJobs = 50
	// The steady load runs this many burst lengths before the burst, and by default between so many after it.
	burstsBefore, leastAfter, mostAfter = 2, 9, 200
)

// Profile is an even load with one burst in it. Zero fields take defaults that suit the route.
type Profile struct {
	// Steady is the load outside the burst: by default 80% of the route's rate.
	Steady limit.Rate
	// BurstFactor multiplies it for BurstLength: by default three times, for 5 s.
	BurstFactor float64
	BurstLength time.Duration
	// Length is by default enough for the burst's backlog to drain.
	Length time.Duration
	// Keys, unless zero, is how many keys take turns to arrive.
	Keys int
	// Cost is that of each job.
	Cost float64
}

// Traffic returns the profile's arrivals at a route.
func (p Profile) Traffic(config route.Config) (*Traffic, error) {
	if err := validate(&config); err != nil {
		return nil, err
	}
	if err := p.validate(); err != nil {
		return nil, err
	}
	p.complete(config.Caps()[0].Rule)
	if p.BurstLength > p.Length {
		return nil, fmt.Errorf("a burst of %v does not fit in a length of %v", p.BurstLength, p.Length)
	}
	begins := min(burstsBefore*p.BurstLength, (p.Length-p.BurstLength)/2)
	steady, after := p.Steady.PerSecond(), p.Length-begins-p.BurstLength
	phases := []struct {
		length time.Duration
		rate   float64
	}{{begins, steady}, {p.BurstLength, steady * p.BurstFactor}, {after, steady}}
	total := steady * ((begins + after).Seconds() + p.BurstFactor*p.BurstLength.Seconds())
	if total > MaxArrivals {
		return nil, fmt.Errorf("the profile makes %.0f arrivals in %v, and at most %d are allowed; give it a shorter length", total, p.Length, MaxArrivals)
	}

	t := &Traffic{
		start: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), length: p.Length,
		arrivals: make([]arrival, 0, int(total)+1), keys: []string{""},
	}
	var from time.Duration
	var before float64 // arrivals due in earlier phases, with the fraction of one
	for _, phase := range phases {
		const rounding = 1e-6
		until := before + phase.rate*phase.length.Seconds()
		for n := len(t.arrivals); n == 0 && until > 0 || float64(n) < until-rounding; n++ {
			a := arrival{at: from + time.Duration(math.Round(max(0, float64(n)-before)/phase.rate*1e9)), cost: p.Cost}
			if p.Keys > 0 {
				a.key = uint32(1 + n%p.Keys)
			}
			t.arrivals = append(t.arrivals, a)
		}
		from, before = from+phase.length, until
	}
	for key := range min(p.Keys, len(t.arrivals)) {
		t.keys = append(t.keys, "key-"+strconv.Itoa(key+1))
	}
	t.notes = []string{fmt.Sprintf("The load is an even %v, and %v times that for %v from %v.", p.Steady, p.BurstFactor, p.BurstLength, begins)}
	if p.BurstFactor == 1 {
		t.notes[0] = fmt.Sprintf("The load is an even %v.", p.Steady)
	}
	return t, nil
}

func (p *Profile) validate() error {
	switch {
	case p.Steady != limit.Rate{} && !(p.Steady.Count > 0 && p.Steady.Period > 0):
		return fmt.Errorf("the steady rate is %v, and must be above zero", p.Steady)
	case p.BurstFactor != 0 && !(p.BurstFactor >= 1):
		return fmt.Errorf("the burst factor is %v, and must be at least 1, which is no burst", p.BurstFactor)
	case p.BurstLength < 0 || p.BurstLength > MaxLength:
		return fmt.Errorf("the burst length is %v, and must be above zero and at most 366 days", p.BurstLength)
	case p.Length < 0 || p.Length > MaxLength:
		return fmt.Errorf("the length is %v, and must be above zero and at most 366 days", p.Length)
	case p.Keys < 0:
		return fmt.Errorf("the number of keys is %d, and cannot be negative", p.Keys)
	}
	return validateCost(p.Cost)
}

func (p *Profile) complete(rule limit.Rule) {
	if p.Steady.Count == 0 {
		// Twelve digits hide the binary fraction: 80% of 7/min reads 5.6/min.
		count, _ := strconv.ParseFloat(strconv.FormatFloat(rule.Rate.Count*defaultLoad, 'g', 12, 64), 64)
		p.Steady = limit.Rate{Count: count, Period: rule.Rate.Period}
	}
	p.BurstFactor = cmp.Or(p.BurstFactor, defaultBurstFactor)
	if p.BurstLength == 0 {
		seconds := min(defaultBurstJobs/rule.Rate.PerSecond(), MaxLength.Seconds()/20)
		p.BurstLength = roundTime(max(defaultBurst, time.Duration(seconds*1e9)))
		if p.Length > 0 {
			p.BurstLength = min(p.BurstLength, p.Length/2)
		}
	}
	if p.Length == 0 {
		const spare = 1.2
		after, steady, out := float64(leastAfter), p.Steady.PerSecond(), 1/rule.Interval().Seconds()
		if steady < out {
			after = min(max(after, math.Ceil(spare*(steady*p.BurstFactor-out)/(out-steady))), mostAfter)
		}
		p.Length = time.Duration(min((burstsBefore+1+after)*float64(p.BurstLength), float64(MaxLength)))
	}
}
