package embedded

import (
	"context"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/egressshaper/egress-shaper/queue"
)

// A route's bucket holds those below. Its sequence numbers the records of all its logs, so that
// of two records the one with the greater number is the newer.
const routePrefix = "route/"

var (
	jobsBucket       = []byte("jobs")
	progressBucket   = []byte("progress")
	lettersBucket    = []byte("letters")
	outcomeBuckets   = [originCount][]byte{chosen: []byte("outcomes"), made: []byte("outcomes-of-made-ids")}
	repliesBucket    = []byte("replies")
	boardBucket      = []byte("board")
	checkpointBucket = []byte("checkpoint")
	pressedKey       = []byte("backpressure")
)

// The origins of an id.
const (
	chosen = iota // by a producer
	made          // by the store
	originCount
)

// route is the queue.Store of one route. Every Open of the route returns the same one.
type route struct {
	backend *backend
	name    string
	bucket  []byte
	tenure  tenure

	// These are the writer's alone.
	options queue.Options
	tally   *tally
	// last is the latest number given out. It does not go back when a commit fails.
	last uint64
}

// tally is what is kept in memory about a route. All of it can be worked out from the file.
type tally struct {
	depth     int
	keyDepths map[string]int
	jobIDs    index
	pressed   bool

	outcomes   [originCount]outcomeTally
	replyBytes int64

	letterCounts     [len(classes)]int
	letterBytes      int64
	letterIDs, twins index

	// notesDue is when the first note expires, or earlier. It is zero if none will.
	notesDue time.Time
}

func newRoute(b *backend, name string) *route {
	return &route{backend: b, name: name, bucket: []byte(routePrefix + name), tenure: tenure{taken: make(chan struct{}, 1)}}
}

func (r *route) create(t *txn) error {
	t.dirty = true
	root, err := t.CreateBucket(r.bucket)
	for _, name := range [][]byte{
		jobsBucket, progressBucket, lettersBucket, outcomeBuckets[chosen], outcomeBuckets[made],
		repliesBucket, boardBucket, checkpointBucket,
	} {
		if err == nil {
			_, err = root.CreateBucket(name)
		}
	}
	return err
}

// edit is a route within the writer's transaction. Its methods keep the tally in step with the logs.
type edit struct {
	*tally
	*txn
	route *route
	root  *bolt.Bucket

	jobs, progress, letters *seqLog
	outcomeLogs             [originCount]*seqLog
	replies                 *seqLog

	// appended and woke are news for the route's feed, once they are committed.
	appended, woke bool
	// remembered counts the outcomes added.
	remembered int
}

func (t *txn) edit(r *route) *edit {
	if e := t.edits[r]; e != nil {
		return e
	}
	root := t.Bucket(r.bucket)
	e := &edit{
		tally: r.tally, txn: t, route: r, root: root,
		jobs: t.file.log(root, jobsBucket), progress: t.file.log(root, progressBucket), letters: t.file.log(root, lettersBucket),
		replies: t.file.log(root, repliesBucket),
	}
	for origin, name := range outcomeBuckets {
		e.outcomeLogs[origin] = t.file.log(root, name)
	}
	t.edits[r] = e
	if r.tally == nil {
		e.load()
		r.tally = e.tally
	}
	return e
}

// load builds the tally by reading the head of every record.
func (e *edit) load() {
	defer readAhead(e.DB().Info().Data, e.Size())()
	e.route.last = max(e.route.last, e.root.Sequence())
	e.tally = &tally{keyDepths: map[string]int{}, pressed: e.root.Get(pressedKey) != nil, notesDue: e.now}
	for seq, value := range e.jobs.after(0) {
		e.countJob(seq, value)
	}
	for seq, value := range e.letters.after(0) {
		e.countLetter(seq, value, 1)
	}
	for _, value := range e.replies.after(0) {
		e.replyBytes += int64(len(value))
	}
	for origin, log := range e.outcomeLogs {
		for seq, value := range log.after(0) {
			e.outcomes[origin].add(seq, value)
		}
	}
}

// add puts a record at the end of a log, and returns its number.
func (e *edit) add(log *seqLog, value []byte) (uint64, error) {
	e.dirty = true
	e.route.last++
	return e.route.last, log.put(e.route.last, value)
}

// finish is called before the commit.
func (e *edit) finish() error {
	if e.remembered > 0 {
		// Forgetting more than was remembered works off an excess, as from a bound that was lowered.
		if err := e.forgetOutcomes(2*e.remembered+64, sweepDelay); err != nil {
			return err
		}
	}
	if e.root.Sequence() == e.route.last {
		return nil
	}
	return e.root.SetSequence(e.route.last)
}

// press passes the backpressure bit through the bounds, at the present depth.
func (e *edit) press(bounds queue.Bounds) error {
	if bounds.Pressed(e.pressed, e.depth) == e.pressed {
		return nil
	}
	e.pressed, e.dirty = !e.pressed, true
	if e.pressed {
		return e.root.Put(pressedKey, []byte{1})
	}
	return e.root.Delete(pressedKey)
}

// control runs a small change, or a read that needs the tally.
func (r *route) control(ctx context.Context, apply func(*edit) error) error {
	return r.backend.submit(ctx, controlLane, 0, func(t *txn) error { return apply(t.edit(r)) })
}

// view reads the route's buckets without waiting for the writer.
func (r *route) view(ctx context.Context, read func(root *bolt.Bucket)) error {
	return r.backend.file.view(ctx, func(tx *bolt.Tx) error {
		read(tx.Bucket(r.bucket))
		return nil
	})
}

func (r *route) State(ctx context.Context, bounds queue.Bounds) (state queue.State, err error) {
	err = r.control(ctx, func(e *edit) error {
		err := e.press(bounds)
		state = queue.State{
			Now: e.now, Depth: e.depth, Backpressure: e.pressed, Owner: r.tenure.owner(),
			Letters: map[queue.Class]int{}, LetterBytes: e.letterBytes, Board: readNotes(e.root.Bucket(boardBucket), e.now),
		}
		for i, class := range classes {
			state.Letters[class] = e.letterCounts[i]
		}
		return err
	})
	return state, err
}

// Close frees nothing: the tally is shared by every Open of the route, and costly to rebuild.
func (r *route) Close() error { return nil }
