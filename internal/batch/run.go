package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// The engine is given this much of the file at a time. It keeps the bodies on disk.
	runRows  = 10_000
	runBytes = 64 << 20
	// offerRows is how many rows wait in memory to be stored together.
	offerRows = 32
	// rememberedIDs is how far back a stream's repeated ids are noticed.
	rememberedIDs = 50_000
)

// Target is where Run sends a batch.
type Target struct {
	Route route.Config
	// Grace is how long a stop waits for the requests in flight.
	Grace time.Duration
	Log   *slog.Logger
}

// fit returns the route without what concerns its producers: a batch is held back by its window.
func (t *Target) fit() *route.Config {
	c, plain := t.Route, route.Default()
	c.MaxQueueDepth, c.MaxQueueDepthPerKey = 4*runRows, new(4*runRows)
	c.Backpressure, c.DeadLetterQueue, c.OverflowAction = plain.Backpressure, plain.DeadLetterQueue, plain.OverflowAction
	c.Backpressure.Enabled, c.IngressLimit, c.CallbackRoute, c.SourceTopic, c.SourceFormat = false, nil, "", "", plain.SourceFormat
	c.Adaptive.CruiseRate, c.TTL = plain.Adaptive.CruiseRate, 0
	c.DedupeWindow, c.DedupeMaxIDs = 0, plain.DedupeMaxIDs
	return &c
}

func runSession(ctx context.Context, o *Options, config *route.Config) (*session, error) {
	checker := config.Checker()
	admit := func(job *queue.Job) error {
		if name := job.Credential(); name != "" && !config.StoreCredentials {
			return fmt.Errorf("headers: %.60q would be stored with the job; give it with --header, or set store_credentials in a config", name)
		}
		return checker.Check(job)
	}
	// A secret from the environment may be renewed between two runs of one batch.
	host, _ := splitURL(config.Target)
	_, rest := splitURL(cmp.Or(config.TargetAsWritten, config.Target))
	return newSession(ctx, o, admit, "run", host, rest)
}

// Run sends a batch straight to its target. It returns nil once every row is finished, failed or not.
func Run(ctx context.Context, o Options, target Target) (Summary, error) {
	config := target.fit()
	s, err := runSession(ctx, &o, config)
	if err == nil {
		err = s.begin(ctx)
	}
	if err == nil && s.summary.Done() != s.summary.Total {
		r := &runner{session: s, config: config, window: newWindow(runRows, runBytes), tasks: map[string]task{}}
		err = r.run(ctx, &target)
	}
	return s.end(err)
}

// runner joins a session to an engine.
type runner struct {
	*session
	config *route.Config
	route  *shaper.Route
	window window
	abort  context.CancelCauseFunc

	// queued guards tasks, which holds the rows in the engine by id. It is held through an offer,
	// so that no job can finish before it is there.
	queued sync.Mutex
	tasks  map[string]task
}

type offer struct {
	task
	job queue.Job
}

func (r *runner) run(ctx context.Context, target *Target) error {
	host, _ := splitURL(r.config.Target)
	turn, err := r.takeTurn(ctx, host)
	if err != nil {
		return err
	}
	if r.config.Delivery == route.AtMostOnce {
		turn.progressed = r.noteSending
	}
	if r.input.file == nil {
		r.config.DedupeWindow, r.config.DedupeMaxIDs = 24*time.Hour, rememberedIDs
	}
	engine, err := shaper.New(ctx, shaper.Options{
		Backend: turn, Routes: []route.Config{*r.config}, Log: target.Log, Grace: target.Grace, Finish: r.finished,
	})
	if err != nil {
		return err
	}
	r.route = engine.Routes()[0]
	ctx, r.abort = context.WithCancelCause(ctx)
	offers := make(chan offer, offerRows)
	var working sync.WaitGroup
	working.Go(func() { _ = engine.Run(ctx) }) // fails only when called twice
	working.Go(func() { r.offerAll(ctx, offers) })
	stopWatching := r.watch(ctx, r.abort, explainRun(r.route))

	err = r.feed(ctx, r.window, func(t task, job *queue.Job) error {
		if t.was == sending && r.config.Delivery == route.AtMostOnce {
			return r.finish(r.window, t.failure(string(queue.Unknown), "the run was stopped while the request may have been on its way"))
		}
		select {
		case offers <- offer{t, *job}:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	r.abort(err)
	slow := time.AfterFunc(time.Second, func() { r.Audience.Note("waiting for the requests under way; Ctrl-C again exits at once") })
	working.Wait()
	slow.Stop()
	return errors.Join(err, stopWatching())
}

// offerAll gives the engine whatever has gathered, so a slow stream's rows leave as they come.
func (r *runner) offerAll(ctx context.Context, offers <-chan offer) {
	var tasks []task
	var jobs []queue.Job
	for {
		select {
		case <-ctx.Done():
			return
		case next := <-offers:
			tasks, jobs = append(tasks, next.task), append(jobs, next.job)
		}
		if len(offers) > 0 && len(jobs) < offerRows {
			continue
		}
		if err := r.offer(ctx, tasks, jobs); err != nil {
			r.abort(err)
		}
		clear(jobs)
		tasks, jobs = tasks[:0], jobs[:0]
	}
}

func (r *runner) offer(ctx context.Context, tasks []task, jobs []queue.Job) error {
	r.queued.Lock()
	defer r.queued.Unlock()
	// A stop must not leave jobs in the engine with no receipt.
	receipts, _, err := r.route.Offer(context.WithoutCancel(ctx), "", jobs)
	for i, receipt := range receipts {
		switch t := tasks[i]; {
		case receipt.State == shaper.Queued:
			r.tasks[t.id] = t
		case receipt.State == shaper.Duplicate:
			err = cmp.Or(err, r.finish(r.window, t.duplicate()))
		case receipt.Reason == shaper.ReasonConflict:
			err = cmp.Or(err, r.finish(r.window, t.failure(receipt.Reason, receipt.Detail)))
		case err == nil:
			err = fmt.Errorf("line %d: %s", t.line, receipt.Detail)
		}
	}
	return err
}

func (r *runner) finished(_ context.Context, jobs []observe.Finished) error {
	outcomes := make([]outcome, 0, len(jobs))
	r.queued.Lock()
	for i := range jobs {
		f := &jobs[i]
		t, ok := r.tasks[f.Job.ID]
		if !ok {
			continue
		}
		delete(r.tasks, t.id)
		o := outcome{t, sent, Result{State: string(queue.Delivered)}}
		if f.State != queue.Delivered {
			o = t.failure(string(f.Reason), f.Error)
		}
		if o.result.Attempts = f.Attempts; f.Reply != nil && (r.results != nil || o.state == failed) {
			o.result.Status, o.result.Reply = f.Reply.Status, readable(f.Reply)
		}
		outcomes = append(outcomes, o)
	}
	r.queued.Unlock()
	if err := r.record(outcomes...); err != nil {
		r.abort(err) // the engine would only try again
		return nil
	}
	for _, o := range outcomes {
		r.window.Release(o.charge)
	}
	return nil
}

// noteSending keeps at_most_once across runs, by copying the engine's intent to the ledger.
func (r *runner) noteSending(ids map[string]bool) error {
	var marks []outcome
	r.queued.Lock()
	for id, onItsWay := range ids {
		if t, ok := r.tasks[id]; ok && onItsWay {
			marks = append(marks, outcome{task: t, state: sending})
		} else if ok {
			marks = append(marks, outcome{task: t, state: unsent})
		}
	}
	r.queued.Unlock()
	err := errors.Join(r.record(marks...), r.ledger.file.Sync())
	if err != nil {
		r.abort(err)
	}
	return err
}
