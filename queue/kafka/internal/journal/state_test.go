package journal

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

var options = queue.Options{DedupeWindow: time.Hour, DedupeMaxIDs: 10}

// log is a journal in memory, with the state that it folds into.
type log struct {
	*State
	t      *testing.T
	now    int64
	frames []stored
}

type stored struct {
	at    int64
	frame []byte
}

func newLog(t *testing.T) *log { return &log{State: New(), t: t, now: 1_000_000} }

func (l *log) append(frame []byte) []Result {
	_, results, err := l.Fold(int64(len(l.frames)), l.now, frame)
	if err != nil {
		l.t.Fatal(err)
	}
	l.frames = append(l.frames, stored{l.now, frame})
	return results
}

// write gives each command a frame, and returns the result of the last.
func (l *log) write(commands ...Command) (last Result) {
	for _, c := range commands {
		last = l.append(Frame(Stamp{1, uint64(len(l.frames) + 1)}, []Command{c}))[0]
	}
	return last
}

func admit(jobs ...queue.Job) []Command {
	batch, ids := make([]queue.Submission, len(jobs)), make([]string, len(jobs))
	for i, job := range jobs {
		if batch[i].Job, ids[i] = job, job.ID; job.ID == "" {
			ids[i] = queue.NewID()
		}
	}
	return Admit(batch, ids, nil, queue.Bounds{Max: 1 << 30})
}

func (l *log) unfinished() []Ref { return l.Jobs(queue.Position{}, 1<<30, 1<<40) }

func (l *log) read(refs []Ref) (entries []queue.Entry) {
	for _, ref := range refs {
		s := l.frames[ref.Body.Offset()]
		entries = append(entries, ref.Entry(s.frame, s.at))
	}
	return entries
}

func (l *log) deliver(refs ...Ref) {
	var batch []Settlement
	for _, ref := range refs {
		batch = append(batch, Settlement{Settlement: &queue.Settlement{State: queue.Delivered}, Place: l.Place(ref.Position)})
	}
	l.write(Settle(batch, options)...)
}

func (l *log) that(holds bool, problem string) {
	l.t.Helper()
	if !holds {
		l.t.Fatal(problem)
	}
}

func TestRepeatedAndLateFramesAreIgnored(t *testing.T) {
	l := newLog(t)
	jobs := Frame(Stamp{7, 1}, admit(queue.Job{}))
	l.append(jobs)
	l.append(jobs)
	l.that(l.Depth() == 1, "a frame that was stored twice queued its job twice")

	l.append(Frame(Stamp{7, 3}, Post([]queue.Note{{Name: "paused"}}, false)))
	l.append(Frame(Stamp{7, 2}, Post([]queue.Note{{Name: "paused", Value: []byte("1")}}, false)))
	l.that(len(l.Board(time.UnixMilli(l.now))) == 0, "a write that was given up on undid a later one")

	l.append([]byte(`{"a job": "in the wrong topic"}`))
	l.append(nil)
	l.append(Frame(Stamp{8, 1}, admit(queue.Job{})))
	l.that(l.Depth() == 2, "stray records held up another writer")
}

func TestNewerFormat(t *testing.T) {
	s := New()
	frame, snapshot := Frame(Stamp{1, 1}, admit(queue.Job{})), s.Encode()
	frame[len(magic)]++
	snapshot[len(magic)]++
	if _, _, err := s.Fold(0, 1, frame); !errors.Is(err, queue.ErrNewerFormat) || s.Next != 0 {
		t.Errorf("Fold gave %v, and moved to %d", err, s.Next)
	}
	if _, err := Decode(snapshot); !errors.Is(err, queue.ErrNewerFormat) {
		t.Errorf("Decode gave %v", err)
	}
}

func TestLease(t *testing.T) {
	const term = 5 * time.Second
	l := newLog(t)
	claim := func(seen Place, token uint64) bool { return l.write(Claim(seen, token, queue.Owner{}, term, 1)).OK }
	save := func(token uint64, value string) bool {
		return l.write(Save(token, 1, []queue.Note{{Name: "n", Value: []byte(value)}})...).OK
	}
	l.that(!save(0, "nobody's"), "a free lease was renewed")
	l.that(claim(0, 1) && !claim(0, 2), "of two claims on a free lease, not only the first held")

	seen := l.Lease.Changed
	l.now += term.Milliseconds()
	l.that(save(1, "first") && !claim(seen, 2), "a claim beat a renewal that came before it")

	l.that(claim(l.Lease.Changed, 2), "a claim that had seen the last renewal failed")
	l.write(Release(1, ""), Ask(1, "bidder", 1))
	l.that(!save(1, "stale") && l.Lease.Token == 2 && l.Lease.Bid == Bid{}, "an old token still has effect")

	l.now += term.Milliseconds() + 1
	l.that(!save(2, "late"), "a lease came back after it had run out")
	l.that(string(l.Checkpoint(time.UnixMilli(l.now))[0].Value) == "first", "a fenced note was written")
}

func TestRacingCopiesQueueEachRecordOnce(t *testing.T) {
	l, inbox := newLog(t), Inbox{"topic", 3}
	records := make([]Direct, 10)
	for i := range records {
		records[i] = Direct{int64(2 * i), queue.Entry{Job: queue.Job{Cost: float64(i), Body: make([]byte, FrameBytes/4)}}}
	}
	first, second := Copy(inbox, -1, 25, records, false), Copy(inbox, -1, 14, records[:7], false)
	l.write(slices.Concat(first[:1], second, first[1:])...)
	next := slices.IndexFunc(records, func(d Direct) bool { return d.Offset >= l.Cursor(inbox) })
	l.write(Copy(inbox, l.Cursor(inbox), 25, records[next:], false)...)
	l.that(l.Depth() == len(records) && l.Cursor(inbox) == 25, "records were dropped or repeated")
	for i, e := range l.read(l.unfinished()) {
		l.that(e.Job.Cost == float64(i) && e.Direct, "the records are out of order")
	}
}

func TestOnlyANewerAndLaterSnapshotCounts(t *testing.T) {
	l := newLog(t)
	l.that(l.write(Snapshotted(Snapshot{Next: 20, First: 5})).OK, "the first did not count")
	l.that(!l.write(Snapshotted(Snapshot{Next: 10, First: 9})).OK, "trimming to an older one would delete the newest")
	l.that(!l.write(Snapshotted(Snapshot{Next: 30, First: 2})).OK, "one that may already be trimmed counted")
}

func TestStragglersMoveAndABacklogDoesNot(t *testing.T) {
	l := newLog(t)
	snapshot := func() { l.write(Snapshotted(Snapshot{Next: l.Next, Bytes: l.Bytes})) }
	l.write(admit(queue.Job{ID: "old", Body: []byte("body")})...)
	l.write(admit(slices.Repeat([]queue.Job{{Body: make([]byte, 1<<20)}}, 20)...)...)
	l.that(l.SnapshotDue() && l.Floor() == 0, "20 MB call for no snapshot, or may be trimmed without one")
	snapshot()
	l.that(!l.SnapshotDue() && l.Stragglers() == nil, "a backlog is moved")

	l.deliver(l.unfinished()[1:]...)
	before := l.read(l.Stragglers())
	l.that(len(before) == 1 && l.Floor() == 0, "the old job is no straggler, or may be trimmed")
	l.now += 1000
	l.write(Move(before)...)
	after := l.read(l.unfinished())[0]
	l.that(l.Floor() == l.Snapshot.Next && l.Stragglers() == nil, "the old job still holds the journal")
	l.that(after.Position == before[0].Position && after.At.Equal(before[0].At) && after.Job.ID == "old" &&
		bytes.Equal(after.Job.Body, []byte("body")), "moving changed the job")
}

func TestStateFollowsTheBacklog(t *testing.T) {
	l := newLog(t)
	l.write(admit(queue.Job{ID: "old"})...)
	for range 200 {
		l.write(admit(slices.Repeat([]queue.Job{{Key: queue.NewID()}}, 1000)...)...)
		l.deliver(l.unfinished()[1:]...)
	}
	if size, rows := len(l.Encode()), cap(l.jobs.rows)+cap(l.made.rows); size > 1000 || rows > 5000 || len(l.keys) > 0 {
		t.Errorf("after 200,000 jobs, one takes %d bytes, %d rows and %d keys", size, rows, len(l.keys))
	}
}
