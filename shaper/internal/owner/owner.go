// Package owner drains one route while this process holds its lease.
//
// A term is one holding of the lease, and a shift is the part of it under one config. A shift's
// pacer is a single goroutine that owns the scheduler and writes each request to its socket. All
// that can block (reading the log, loading bodies, saving limits, settling, replies) runs beside
// it and reports through its inbox.
package owner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/send"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// storeTimeout bounds one call to the store.
	storeTimeout = 10 * time.Second
	// After a failure the store is tried again, at first soon and then every retryPause.
	firstRetryPause = 20 * time.Millisecond
	retryPause      = 500 * time.Millisecond
)

// Options sets an Owner up. Finish, Tend, Departed, Starting and Dial are optional.
type Options struct {
	Store    queue.Store
	Self     queue.Owner
	Config   *route.Config
	Dial     send.Dial
	Log      *slog.Logger
	Observer observe.Observer
	// Finish is given jobs before they are settled, and again until it succeeds.
	Finish func(ctx context.Context, jobs []observe.Finished) error
	// Tend runs while the lease is held. woken fires when the board changes or jobs finish.
	Tend func(ctx context.Context, woken <-chan struct{})
	// Departed is called on the pacer's goroutine after each write.
	Departed func()
	// Starting is shared by the routes of a store. Its capacity is how many may begin a shift at
	// once, so that thousands do not swamp the store and then all time out.
	Starting chan struct{}
	// Grace is how long a stop waits for the requests in flight.
	Grace time.Duration
}

// Owner competes for a route's lease, and drains the route while it has it.
type Owner struct {
	options Options
	origin  time.Time
	setup   atomic.Pointer[setup]
	shift   atomic.Pointer[shift]
	settler *settler
	tendDue signal

	// lingering is the shifts that have ended but still wait for replies, and busy is their jobs.
	lingering sync.WaitGroup
	busy      sync.Map
	// remembered is the limits as they stood when the lease was lost, in case the store was too.
	remembered struct {
		notes []queue.Note
		// at is when the notes were made, and savedAt is the shift's.
		at, savedAt time.Duration
	}
}

// setup is what Reconfigure replaces.
type setup struct {
	config *route.Config
	store  queue.Store
	// replaced is done once there is a newer setup.
	replaced context.Context
	replace  context.CancelFunc
	// inUse holds a token while a term or a shift runs under this setup. It is not a mutex, because
	// virtual time cannot pass while a goroutine waits for one.
	inUse chan struct{}
}

func (s *setup) enter() { s.inUse <- struct{}{} }
func (s *setup) leave() { <-s.inUse }

func newSetup(config *route.Config, store queue.Store) *setup {
	replaced, replace := context.WithCancel(context.Background())
	return &setup{config: config, store: store, replaced: replaced, replace: replace, inUse: make(chan struct{}, 1)}
}

// New returns an Owner that does nothing until Run.
func New(options Options) *Owner {
	o := &Owner{options: options, origin: time.Now(), tendDue: newSignal()}
	o.setup.Store(newSetup(options.Config, options.Store))
	o.settler = newSettler(o)
	return o
}

// now reads the monotonic clock, so a step of the wall clock changes nothing.
func (o *Owner) now() time.Duration { return time.Since(o.origin) }

// Run drains the route whenever it can get the lease. When ctx ends it hands the lease over at
// once, and returns after the requests in flight are settled or Grace has passed.
func (o *Owner) Run(ctx context.Context) {
	settling, stopSettling := context.WithCancel(context.WithoutCancel(ctx))
	var settler sync.WaitGroup
	settler.Go(func() { o.settler.run(settling) })

	var pause time.Duration
	for ctx.Err() == nil {
		began := o.now()
		err := o.term(ctx)
		if err == nil || ctx.Err() != nil {
			pause = 0
			continue
		}
		if pause == 0 || o.now()-began > 2*storeTimeout {
			o.options.Log.Warn("the route cannot be drained; trying again", "error", err)
		}
		pause = min(max(2*pause, firstRetryPause), retryPause)
		sleep(ctx, pause)
	}

	o.lingering.Wait()
	if err := o.settler.flush(settling, handoverTimeout); err != nil {
		o.options.Log.Warn("stopping with outcomes unsaved; those jobs will be sent again", "error", err)
	}
	stopSettling()
	settler.Wait()
}

// term waits for the lease and drains under it, until it must be given up.
func (o *Owner) term(ctx context.Context) error {
	current := o.setup.Load()
	current.enter()
	defer func() { current.leave() }()

	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(current.replaced, cancel)
	lease, err := current.store.Acquire(waiting, o.options.Self)
	stop()
	if err != nil {
		if waiting.Err() != nil {
			return nil
		}
		return fmt.Errorf("acquiring the lease: %w", err)
	}
	o.changed(observe.Owner, true, o.options.Self.Node)

	for {
		err = o.work(ctx, current, lease)
		next := o.setup.Load()
		if !errors.Is(err, errReconfigured) || next.store != current.store || ctx.Err() != nil {
			break
		}
		next.enter()
		current.leave()
		current = next
	}

	o.shift.Store(nil)
	releasing, done := context.WithTimeout(context.WithoutCancel(ctx), handoverTimeout)
	defer done()
	released := lease.Release(releasing)
	o.changed(observe.Owner, false, err.Error())
	if errors.Is(err, errStopping) || errors.Is(err, errYielding) || errors.Is(err, errReconfigured) {
		return released
	}
	return err
}

// Reconfigure changes the route's config and store. When it returns, nothing more is sent under the old ones.
func (o *Owner) Reconfigure(config *route.Config, store queue.Store) {
	old := o.setup.Swap(newSetup(config, store))
	old.replace()
	old.enter()
	old.leave()
}

// Report returns the route's condition, or nil when this process is not its owner.
func (o *Owner) Report() *route.Report {
	if s := o.owning(); s != nil {
		return s.report.Load().aged(o.now())
	}
	return nil
}

// Owns reports whether this process is the route's owner.
func (o *Owner) Owns() bool { return o.owning() != nil }

func (o *Owner) owning() *shift {
	if s := o.shift.Load(); s != nil && s.lease.Held() {
		return s
	}
	return nil
}

// Poke has the owner read the board, and waits a short while for what it says to be in force.
func (o *Owner) Poke() {
	if s := o.shift.Load(); s != nil {
		s.poke()
	}
}

func (o *Owner) changed(kind observe.Kind, on bool, detail string) {
	o.options.Log.Info(eventWords(kind, on), "detail", detail)
	o.options.Observer.Changed(observe.Event{
		Route: o.setup.Load().config.Name, Kind: kind, On: on, Detail: detail, At: time.Now(),
	})
}

func eventWords(kind observe.Kind, on bool) string {
	words := map[observe.Kind][2]string{
		observe.Owner:    {"no longer draining", "draining"},
		observe.Breaker:  {"breaker closed", "breaker open: holding the backlog"},
		observe.Throttle: {"the partner's pause is over", "the partner asked for a pause"},
		observe.Pause:    {"resumed", "paused"},
	}[kind]
	if on {
		return words[1]
	}
	return words[0]
}
