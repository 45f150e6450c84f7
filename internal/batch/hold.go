package batch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/client"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	throttled = "throttled by the partner"
	// stallAfter is how long nothing may finish before the wait needs a reason.
	stallAfter = 2 * time.Second
	// askEvery is how often a running shaper is asked for the route's status.
	askEvery = time.Second
)

// explainRun puts into words what holds a run's engine back.
func explainRun(r *shaper.Route) func(context.Context, *Progress) {
	// heard is when a row last finished, or no reply was awaited.
	began, heard, done := time.Now(), time.Now(), -1
	return func(ctx context.Context, p *Progress) {
		status, err := r.Status(ctx)
		if p.Done() != done || status.InFlight == 0 {
			heard, done = time.Now(), p.Done()
		}
		if err != nil || status.Depth == 0 {
			return
		}
		if p.Rate == 0 && p.Total >= 0 && status.Pace > 0 {
			p.Left = seconds(float64(p.Total-p.Done()) / status.Pace)
		}
		p.Detail = status.LastError
		switch held := status.HeldBy; {
		case status.ThrottledMillis > 0:
			p.Hold, p.Detail = throttled, fmt.Sprint("going on in ", time.Duration(status.ThrottledMillis+999)/1000*time.Second)
		case held == route.HoldThrottled:
			p.Hold = throttled
		case status.BreakerOpen:
			p.Hold = "the partner is failing, so the rows are held"
		case status.LastError != "" && (held == route.HoldBackoff || p.Rate == 0):
			p.Hold = "waiting to try again"
		case time.Since(heard) > stallAfter:
			p.Hold, p.Detail = "waiting for replies", fmt.Sprint(status.InFlight, " under way")
		case held == route.HoldAdaptive:
			p.Hold, p.Detail = "slowed after throttling", fmt.Sprintf("at most %.3g/s", status.Pace)
		case held != route.HoldNone && held != route.HoldNoOwner && held != "rate":
			p.Hold = "held by " + string(held)
		case status.Totals.Sent == 0 && status.InFlight == 0 && time.Since(began) > stallAfter:
			p.Hold = "waiting for a slot, since earlier runs have used the cap"
		}
	}
}

// explainSend asks the shaper, now and then, whether anything holds the batch back.
func explainSend(server *Server) func(context.Context, *Progress) {
	var last Progress
	asked, done := time.Now(), -1
	return func(ctx context.Context, p *Progress) {
		if time.Since(asked) >= askEvery {
			ctx, cancel := context.WithTimeout(ctx, askEvery)
			defer cancel()
			status, err := server.Client.Route(ctx, server.Route)
			last.Hold, last.Detail = "", fmt.Sprintf("%d of %d queued", status.Depth, status.MaxQueueDepth)
			switch {
			case errors.Is(err, client.ErrUnreachable) || errors.Is(err, client.ErrUnavailable):
				last.Hold, last.Detail = "the shaper is away", err.Error()
			case err != nil || p.Done() != done && !status.Backpressure:
			case status.Paused:
				last.Hold = "the route is paused"
			case status.BreakerOpen:
				last.Hold, last.Detail = "the route's partner is failing", status.LastError
			case status.Depth > 0:
				last.Hold = "waiting for room in the queue"
			}
			// The burst that fills the queue says nothing of how long the rest will take.
			if asked, done, last.Rate = time.Now(), p.Done(), 0; status.Backpressure {
				last.Rate = status.Pace
			}
		}
		if last.Rate > 0 && p.Total >= 0 {
			p.Rate, p.Left = min(p.Rate, last.Rate), seconds(float64(p.Total-p.Done())/last.Rate)
		}
		p.Hold, p.Detail = last.Hold, last.Detail
	}
}
