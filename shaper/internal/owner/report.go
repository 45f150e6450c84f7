package owner

import (
	"context"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/board"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// While anything happens, a report is made for this process and posted for the others this often.
	reportEvery  = 100 * time.Millisecond
	publishEvery = 500 * time.Millisecond
)

// reporter is what the owner adds to the scheduler's report.
type reporter struct {
	due       time.Duration // Never while nothing has happened since the last report
	sent      int64
	replyTime time.Duration
	lastError string
	paused    bool
}

func (r *reporter) heard(reply schedule.Reply, took time.Duration) {
	if reply.Outcome != observe.Rejected {
		r.lastError = reply.Detail
	}
	if r.replyTime == 0 {
		r.replyTime = took
	} else if reply.Outcome != observe.Unreachable {
		r.replyTime += (took - r.replyTime) / 16
	}
}

type datedReport struct {
	route.Report
	at time.Duration
}

func (d *datedReport) aged(now time.Duration) *route.Report {
	report := d.Report
	report.Caps, report.Busiest = slices.Clone(report.Caps), slices.Clone(report.Busiest)
	report.Age(now - d.at)
	return &report
}

// keepReport makes a report soon after anything has happened, and none on an idle route.
func (s *shift) keepReport(now time.Duration) {
	switch {
	case s.reporter.due <= now:
		s.makeReport(now)
		s.reporter.due = schedule.Never
	case s.reporter.due == schedule.Never:
		s.reporter.due = max(now, s.report.Load().at+reportEvery)
	}
}

func (s *shift) makeReport(now time.Duration) {
	report := s.scheduler.Report(now)
	report.Node, report.Sent = s.options.Self.Node, s.reporter.sent
	report.ReplyTime, report.LastError = s.reporter.replyTime, s.reporter.lastError
	s.report.Store(&datedReport{*report, now})
	s.reportDue.raise()
}

// announce hears from the scheduler of a change of state.
func (s *shift) announce(kind observe.Kind, on bool, detail string) {
	if s.ended == nil {
		s.changed(kind, on, detail)
	}
}

// publish posts the reports on the board. One that cannot be posted is tried again; if the store
// is away, the pacer finds that out for itself.
func (s *shift) publish() {
	var postedAt time.Duration
	var posted *route.Report
	for s.reportDue.wait(s.ctx) {
		now := s.now()
		report := s.report.Load().aged(now)
		// Others wait to see a pause take hold, so that does not wait its turn.
		if wait := postedAt + publishEvery - now; posted != nil && wait > 0 &&
			(report.HeldBy == route.HoldPaused) == (posted.HeldBy == route.HoldPaused) {
			s.reportDue.waitAtMost(s.ctx, wait)
			s.reportDue.raise()
			continue
		}
		note, err := board.Publish(report)
		if err == nil {
			ctx, cancel := context.WithTimeout(s.ctx, storeTimeout)
			err = s.store.Post(ctx, []queue.Note{note}, false)
			cancel()
		}
		if postedAt, posted = now, report; err != nil {
			s.reportDue.raise()
		}
	}
}
