package owner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/embedded"
	"github.com/egressshaper/egress-shaper/shaper/internal/memnet"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const ms = time.Millisecond

// rig is a real store, real owners and the strict partner, on a network in memory, in virtual time.
type rig struct {
	t       *testing.T
	config  route.Config
	store   queue.Store
	network memnet.Network
	partner *partner.Partner
	jobs    int
}

func inRig(t *testing.T, rate string, change func(*route.Config), test func(*testing.T, *rig)) {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, config: route.Default()}
		r.config.Name, r.config.Target, r.config.Rate = "test", "http://partner.test", must(limit.ParseRate(rate))
		if change != nil {
			change(&r.config)
		}
		r.check(r.config.Validate())
		backend := must(embedded.Open(dir, nil, embedded.NoSync()))
		t.Cleanup(func() { r.check(backend.Close()) })
		r.store = must(backend.Open(t.Context(), r.config.StoreOptions()))
		r.startPartner()
		t.Cleanup(func() { r.partner.Close() })
		test(t, r)
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) startPartner() {
	r.partner = partner.Serve(r.network.Listen("partner.test:80"), partner.Options{})
}

// add queues jobs with the ids j1, j2 and so on, and paths of the same name with a query.
func (r *rig) add(count int, query string) {
	batch := make([]queue.Submission, count)
	for i := range batch {
		r.jobs++
		batch[i].Job = queue.Job{ID: fmt.Sprint("j", r.jobs), Path: fmt.Sprint("/j", r.jobs, query)}
	}
	r.submit(batch...)
}

func (r *rig) submit(batch ...queue.Submission) {
	must(r.store.Append(r.t.Context(), batch, queue.Bounds{Max: 1 << 30}))
}

func (r *rig) post(note queue.Note) { r.check(r.store.Post(r.t.Context(), []queue.Note{note}, true)) }

func (r *rig) depth() int { return must(r.store.State(r.t.Context(), r.config.Bounds())).Depth }

func (r *rig) lookup(id string) queue.Found { return must(r.store.Lookup(r.t.Context(), id)) }

func (r *rig) letters() []queue.Letter {
	return must(r.store.Letters(r.t.Context(), queue.Position{}, 1000)).Letters
}

// node is one owner, whose link to the store can be cut.
type node struct {
	*Owner
	link *link
	stop func() // as SIGTERM does; it does not wait
	done chan struct{}
}

func (r *rig) start(change ...func(*Options)) *node {
	ctx, cancel := context.WithCancel(context.Background())
	config := r.config
	n := &node{link: &link{Store: r.store}, stop: cancel, done: make(chan struct{})}
	options := Options{
		Store: n.link, Self: queue.Owner{Node: queue.NewID()}, Config: &config, Dial: r.network.Dial,
		Log: slog.New(slog.DiscardHandler), Observer: observe.Nobody{}, Grace: 10 * time.Second,
	}
	for _, apply := range change {
		apply(&options)
	}
	n.Owner = New(options)
	go func() {
		defer close(n.done)
		n.Run(ctx)
	}()
	r.t.Cleanup(func() { cancel(); <-n.done })
	synctest.Wait()
	return n
}

// kill leaves the store as kill -9 would.
func (n *node) kill() {
	n.link.cut.Store(true)
	n.stop()
	synctest.Wait()
}

var errAway = errors.New("the store is away")

// link is a store that takes no writes while it is cut. With direct, it shows every entry as
// written straight to the broker, and with amnesia it has lost the checkpoint. With mute it settles
// and does not say so, and with behind its clock has stepped back an hour.
type link struct {
	queue.Store
	cut, direct, amnesia, mute, behind atomic.Bool
	lease                              atomic.Pointer[linkLease]
}

func (l *link) Settle(ctx context.Context, batch []queue.Settlement) error {
	if l.cut.Load() {
		return errAway
	}
	if err := l.Store.Settle(ctx, batch); err != nil || !l.mute.Load() {
		return err
	}
	return errAway
}

func (l *link) Fetch(ctx context.Context, positions []queue.Position) (queue.Batch, error) {
	batch, err := l.Store.Fetch(ctx, positions)
	if l.behind.Load() {
		batch.Now = batch.Now.Add(-time.Hour)
	}
	return batch, err
}

func (l *link) Acquire(ctx context.Context, owner queue.Owner) (queue.Lease, error) {
	if l.cut.Load() {
		return nil, errAway
	}
	lease, err := l.Store.Acquire(ctx, owner)
	if err != nil {
		return nil, err
	}
	held := linkLease{lease, l, make(chan struct{})}
	l.lease.Store(&held)
	return held, nil
}

// loseLease ends the lease unnoticed, as a freeze does. Its holder hears of it at notice.
func (n *node) loseLease() (notice func()) {
	lease := n.link.lease.Load()
	_ = lease.Release(context.Background()) // it cannot fail
	return func() { close(lease.noticed) }
}

type linkLease struct {
	queue.Lease
	link    *link
	noticed chan struct{}
}

func (l linkLease) Done() <-chan struct{} { return l.noticed }

func (l linkLease) Save(ctx context.Context, notes []queue.Note) error {
	if l.link.cut.Load() {
		return errAway
	}
	return l.Lease.Save(ctx, notes)
}

func (l linkLease) Checkpoint(ctx context.Context) ([]queue.Note, time.Time, error) {
	if l.link.amnesia.Load() {
		return nil, time.Now(), nil
	}
	return l.Lease.Checkpoint(ctx)
}

func (l linkLease) Feed() queue.Feed { return linkFeed{l.Lease.Feed(), l.link, l.noticed} }

type linkFeed struct {
	queue.Feed
	link    *link
	noticed chan struct{}
}

func (f linkFeed) Next(ctx context.Context, limit int) (queue.Batch, error) {
	batch, err := f.Feed.Next(ctx, limit)
	if errors.Is(err, queue.ErrLeaseLost) {
		signal(f.noticed).wait(ctx)
	}
	for i := range batch.Entries {
		batch.Entries[i].Direct = f.link.direct.Load()
	}
	return batch, err
}

func between[T int | time.Duration](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s = %v, want %v to %v", what, got, least, most)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}
