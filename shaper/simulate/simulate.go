// Package simulate tries a route on some traffic in virtual time.
//
// The route's checks, its ingress limit, its depth bounds and its scheduler are the ones that a
// running shaper uses. Only the clock, the store and the partner are stand-ins: the store and the
// network take no time, and the partner answers every request with success after a fixed time.
package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// simulation is what the runs of one Run share. None of them changes it.
type simulation struct {
	*door
	config    route.Config
	replyTime time.Duration
}

// Run plays the traffic through the route under each algorithm, against a partner that takes
// replyTime to answer. The route needs no target. The same arguments give the same report.
func Run(ctx context.Context, config route.Config, traffic *Traffic, replyTime time.Duration) (*Report, error) {
	if err := validate(&config); err != nil {
		return nil, err
	}
	if replyTime < 0 || replyTime >= config.Timeout {
		return nil, fmt.Errorf("the reply time is %v, and must be from 0s to less than the route's timeout (%v)", replyTime, config.Timeout)
	}
	if len(traffic.arrivals) == 0 {
		return nil, errors.New("the traffic has no arrivals")
	}
	d, err := newDoor(&config, traffic)
	if err != nil {
		return nil, err
	}
	s := &simulation{door: d, config: config, replyTime: replyTime}
	report := s.newReport()

	group, ctx := errgroup.WithContext(ctx)
	for i, algorithm := range route.Algorithms {
		group.Go(func() (err error) {
			variant, own := config, algorithm == config.Algorithm
			variant.Algorithm = algorithm
			r := newRun(d, variant, variant.Bounds(), replyTime)
			if own {
				r.store.history = make([]level, 0, 2*len(d.passed)+1)
			}
			if err := r.play(ctx); err != nil {
				return err
			}
			if report.Algorithms[i] = r.outcome(); own {
				report.Outcome, report.Series = report.Algorithms[i], r.series()
				report.Advice, err = s.advise(ctx, r)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return report, nil
}

// validate checks a route, after filling in what it may leave out here.
func validate(config *route.Config) error {
	config.Target = cmp.Or(config.Target, "http://partner.invalid")
	config.Algorithm = cmp.Or(config.Algorithm, route.Default().Algorithm)
	return config.Validate()
}

func validateCost(cost float64) error { return (&queue.Job{Cost: cost}).Validate() }

func (s *simulation) newReport() *Report {
	c, rate := &s.config, s.config.Caps()[0].Rule.Rate
	report := &Report{
		Route: c.Name, Rate: rate.String(), RatePerSecond: rate.PerSecond(), ReplyTime: Millis(s.replyTime),
		MaxQueueDepth: c.MaxQueueDepth, BackpressureDepth: c.Bounds().On, OverflowAction: c.OverflowAction,
		Load:       Load{Arrivals: len(s.arrivals), Keys: len(s.keys) - 1, Length: Millis(s.length), BusiestSecond: s.busiestSecond()},
		Algorithms: make([]Outcome, len(route.Algorithms)), Notes: append([]string{}, s.notes...),
	}
	if s.length > 0 {
		report.Load.MeanPerSecond = float64(len(s.arrivals)) / s.length.Seconds()
	}
	note := func(applies bool, text string) {
		if applies {
			report.Notes = append(report.Notes, text)
		}
	}
	note(s.invalid > 0, fmt.Sprintf("The first invalid job: %v.", s.firstInvalid))
	note(c.OverflowAction == route.DeadLetter && c.DeadLetterQueue.AutoReplay,
		"auto_replay is left out: overflow is counted, and not fed back.")
	note(c.IngressLimit != nil && c.IngressLimit.Per == route.PerProducer, "The ingress limit takes all arrivals as one producer's.")
	note(c.DefaultCost != nil && c.DefaultCost.PerBodyByte > 0 && slices.ContainsFunc(s.arrivals, func(a arrival) bool { return a.cost == 0 }),
		"Arrivals have no bodies, so default_cost.per_body_byte adds nothing; give them a cost.")
	return report
}
