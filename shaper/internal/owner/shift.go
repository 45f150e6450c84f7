package owner

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
	"github.com/egressshaper/egress-shaper/shaper/internal/send"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// The orderly reasons for a shift to end.
var (
	errStopping     = errors.New("the process is stopping")
	errYielding     = errors.New("the route moves to another drainer")
	errReconfigured = errors.New("the config changed")
)

// stampError allows for a store's clock that counts whole milliseconds.
const stampError = 2 * time.Millisecond

// shift drains a route under one lease and one config.
type shift struct {
	*Owner
	config *route.Config
	store  queue.Store
	lease  queue.Lease
	client *send.Client
	inbox  inbox

	// ctx is that of the helpers, which end with the shift.
	ctx     context.Context
	helpers sync.WaitGroup

	report    atomic.Pointer[datedReport]
	reportDue signal
	boardDue  signal
	pokes     mailbox[signal]
	disposals mailbox[disposal]
	watchDue  signal
	depth     atomic.Int64 // the scheduler's, for the reader

	// The rest belongs to the pacer's goroutine.
	scheduler *schedule.Scheduler
	ended     error
	// savedAt is when the latest save that succeeded began or, before any, the reading of the
	// checkpoint. Whatever a successor saves is later, however late this shift learns of it.
	savedAt   time.Duration
	loader    loader
	inFlight  map[*attempt]struct{}
	waiting   map[*attempt]struct{} // calls not yet sent
	inherited map[queue.Position]*attempt
	// unreachable is the staged attempts that were found to have no connection.
	unreachable []*attempt
	// busyAtStart is the jobs that an earlier shift here had in flight, and cancelledAtStart
	// those that the board named, before the log was read.
	busyAtStart, cancelledAtStart map[queue.Position]bool
	// cancelling is the jobs that the board named when it was last read.
	cancelling map[queue.Position]bool
	reporter   reporter
}

// work runs one shift, and returns why it ended.
func (o *Owner) work(ctx context.Context, current *setup, lease queue.Lease) error {
	helping, stopHelpers := context.WithCancel(ctx)
	defer stopHelpers()
	s, err := o.begin(helping, current, lease)
	if err != nil {
		return err
	}
	o.shift.Store(s)
	s.helpers.Go(func() { s.awaitEnd(current.replaced) })
	s.help("reading the queue", s.read)
	s.help("reading the board", s.followBoard)
	s.help("watching inherited jobs", s.watchInherited)
	s.help("making dead letters", s.dispose)
	s.helpers.Go(s.publish)
	if o.options.Tend != nil {
		s.helpers.Go(func() { o.options.Tend(helping, o.tendDue) })
	}

	s.pace()
	stopHelpers()
	wait := s.handOver(ctx)
	o.lingering.Go(func() { s.linger(ctx, wait) })
	return s.ended
}

// begin builds a shift from what the store holds.
func (o *Owner) begin(ctx context.Context, current *setup, lease queue.Lease) (*shift, error) {
	s := &shift{
		Owner: o, config: current.config, store: current.store, lease: lease, ctx: ctx,
		reportDue: newSignal(), boardDue: newSignal(), watchDue: newSignal(),
		inFlight: map[*attempt]struct{}{}, waiting: map[*attempt]struct{}{}, inherited: map[queue.Position]*attempt{},
		busyAtStart: map[queue.Position]bool{}, cancelledAtStart: map[queue.Position]bool{},
		loader: loader{cache: map[queue.Position]*queue.Job{}},
	}
	s.disposals.filled, s.pokes.filled = newSignal(), s.boardDue
	s.scheduler = schedule.New(schedule.Options{
		Config: s.config, Origin: time.Now().Add(-o.now()), Random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		Expired: s.expired, Changed: s.announce,
	})

	// A job that an earlier shift finishes is either named here or settled before the log is read.
	o.busy.Range(func(position, _ any) bool {
		s.busyAtStart[position.(queue.Position)] = true
		return true
	})
	if err := o.settler.flush(ctx, storeTimeout); err != nil {
		return nil, fmt.Errorf("settling earlier outcomes: %w", err)
	}
	if turns := o.options.Starting; turns != nil {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-ctx.Done():
			return nil, errStopping
		}
	}
	if err := s.restore(); err != nil {
		return nil, fmt.Errorf("restoring the limits: %w", err)
	}
	if err := s.firstBoard(); err != nil {
		return nil, fmt.Errorf("reading the board: %w", err)
	}

	var err error
	if s.inbox.alarm, err = newAlarm(); err != nil {
		return nil, err
	}
	if s.client, err = send.New(s.config, o.options.Dial, s.inbox.wake); err != nil {
		s.inbox.alarm.close()
		return nil, err
	}
	s.makeReport(o.now())
	return s, nil
}

// restore loads the limits' state from the checkpoint, or from this process's memory where the
// checkpoint is older than what this process saved: a store that failed may have rolled it back.
func (s *shift) restore() error {
	ctx, cancel := context.WithTimeout(s.ctx, storeTimeout)
	defer cancel()
	s.savedAt = s.now()
	notes, storeNow, err := s.lease.Checkpoint(ctx)
	if err != nil {
		return err
	}
	clock := storeClock{storeNow, s.now()}
	saved := func(note queue.Note) time.Duration { return clock.local(note.At) + stampError }
	remembered := s.remembered.notes != nil
	for _, note := range notes {
		remembered = remembered && (note.Name != schedule.RouteNote || saved(note) < s.remembered.savedAt)
	}
	if remembered {
		notes, saved = s.remembered.notes, func(queue.Note) time.Duration { return s.remembered.at }
	}
	for _, note := range notes {
		if len(note.Value) == 0 {
			continue
		}
		if err := s.scheduler.Restore(clock.now, note, saved(note)); errors.Is(err, queue.ErrNewerFormat) {
			return err
		} else if err != nil {
			s.options.Log.Error("damaged checkpoint", "error", err)
		}
	}
	if remembered {
		// Saved anew, they look younger than they are, which can only make a successor too careful.
		if err := s.lease.Save(ctx, notes); err != nil {
			return err
		}
	}
	s.remembered.notes = nil
	return nil
}

// storeClock pairs a reading of the store's clock with a later one of the local clock.
type storeClock struct {
	store time.Time
	now   time.Duration
}

// local converts one of the store's stamps. It errs towards the present.
func (c storeClock) local(at time.Time) time.Duration {
	return c.now - min(max(0, c.store.Sub(at)), schedule.Never/2)
}

// help runs a helper, whose failure ends the shift.
func (s *shift) help(doing string, helper func() error) {
	s.helpers.Go(func() {
		if err := helper(); err != nil && s.ctx.Err() == nil {
			s.end(fmt.Errorf("%s: %w", doing, err))
		}
	})
}

func (s *shift) awaitEnd(replaced context.Context) {
	select {
	case <-s.ctx.Done():
		s.end(errStopping)
	case <-replaced.Done():
		s.end(errReconfigured)
	case <-s.lease.Done():
		if s.lease.Held() {
			s.end(errYielding)
		} else {
			s.end(queue.ErrLeaseLost)
		}
	}
}

// end stops the pacer, from any goroutine.
func (s *shift) end(why error) {
	s.inbox.post(urgent, func(time.Duration) {
		if s.ended == nil {
			s.ended = why
		}
	})
}

// ask runs a task on the pacer and waits for it. It reports false when the shift ends first.
func (s *shift) ask(level urgency, t task) bool {
	done := newSignal()
	s.inbox.post(level, func(now time.Duration) {
		if s.ended == nil {
			t(now)
			done.raise()
		}
	})
	return done.wait(s.ctx)
}

// fetch reads jobs from the store, for a helper.
func (s *shift) fetch(positions []queue.Position) (map[queue.Position]*queue.Entry, storeClock, error) {
	ctx, cancel := context.WithTimeout(s.ctx, storeTimeout)
	defer cancel()
	batch, err := s.store.Fetch(ctx, positions)
	found := make(map[queue.Position]*queue.Entry, len(batch.Entries))
	for i := range batch.Entries {
		found[batch.Entries[i].Position] = &batch.Entries[i]
	}
	return found, storeClock{batch.Now, s.now()}, err
}
