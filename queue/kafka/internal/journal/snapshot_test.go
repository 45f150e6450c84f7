package journal

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unique"

	"github.com/egressshaper/egress-shaper/queue"
)

// randomCommands makes commands of any kind, which mostly refer to what the state holds.
func randomCommands(random *rand.Rand, s *State) []Command {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	job := queue.Job{ID: pick("", "a", "b", "c", "d"), Key: pick("", "k", "l"), Path: pick("/x", "/x", "/y")}
	id := job.ID
	if id == "" {
		id = fmt.Sprint("made", random.Uint64())
	}
	named := job
	named.ID = id
	letter := Summarize(&queue.Letter{Job: named, Class: queue.Class(pick("refused", "deferred", "failed")), Anonymous: job.ID == ""}, 100)
	letter.Record = Record{unique.Make(pick("dlq", "other")), random.Int64N(100), random.Uint64()}
	var someJob, someLetter Place
	if jobs := s.Jobs(queue.Position{}, 99, 1<<30); len(jobs) > 0 {
		someJob = s.Place(jobs[random.IntN(len(jobs))].Position)
	}
	if letters := s.Letters(queue.Position{}, 99, 1<<30); len(letters) > 0 {
		someLetter = s.Place(letters[random.IntN(len(letters))].Position)
	}
	bounds := queue.Bounds{Max: 9, PerKey: 3, On: 5, Off: 2}
	notes := []queue.Note{{Name: pick("m", "n"), Value: []byte(pick("", "1", "2")), TTL: time.Duration(random.IntN(3)) * time.Second}}
	inbox := Inbox{"topic", random.Int32N(2)}
	_, swept := s.Dropped(2)
	settle := Settle([]Settlement{{
		&queue.Settlement{
			State: jobStates[random.IntN(4)], Status: 200 + random.IntN(5),
			Reply: []byte(pick("", "yes", "no")), Progress: queue.Progress{Attempts: random.IntN(9)},
		},
		someJob, &letter,
	}}, queue.Options{DedupeWindow: 20 * time.Second, DedupeMaxIDs: 3, ReplyBytes: 100})
	all := [][]Command{
		Admit([]queue.Submission{{Job: job}}, []string{id}, nil, bounds),
		Admit([]queue.Submission{{Job: named, Replay: s.Position(someLetter)}}, []string{id}, []Place{someLetter}, bounds),
		Copy(inbox, s.Cursor(inbox), s.Cursor(inbox)+2, []Direct{{Entry: queue.Entry{Job: job}}}, true),
		settle, settle, settle, settle,
		AddLetters([]*Letter{&letter}, queue.LetterBounds{MaxEntries: 9, MaxBytes: 800}),
		RemoveLetters([]Place{someLetter}),
		Post(notes, true),
		Save(s.Lease.Token, random.IntN(9), notes),
		Move([]queue.Entry{{Position: s.Position(someJob), Job: named}}),
		{Look(bounds), swept, Behind(random.Int64N(3))},
		{Claim(s.Lease.Changed, random.Uint64(), queue.Owner{Node: pick("p", "q"), URL: "u"}, 5*time.Second, 2), Ask(s.Lease.Token, "r", 1)},
		{Ask(s.Lease.Token, "r", 1)},
		{Release(s.Lease.Token, pick("", "r"))},
		{Snapshotted(Snapshot{s.Next, s.Bytes, s.Now, s.Next, 9})},
	}
	return all[random.IntN(len(all))]
}

// observe returns all that can be learnt of a state from outside.
func observe(s *State) []any {
	now := time.UnixMilli(s.Now)
	byName := func(notes []queue.Note) []queue.Note {
		slices.SortFunc(notes, func(a, b queue.Note) int { return strings.Compare(a.Name, b.Name) })
		return notes
	}
	counts, letterBytes := s.LetterTotals()
	_, jobBytes := s.Held()
	dropped, swept := s.Dropped(1 << 30)
	seen := []any{
		s.Birth, s.Next, s.Bytes, s.Pressed, s.Wakes, s.Depth(), s.Lease, s.Snapshot, s.Floor(), s.Cursors("topic"), jobBytes,
		s.Jobs(queue.Position{}, 1<<30, 1<<30), s.Letters(queue.Position{}, 1<<30, 1<<30), fmt.Sprint(dropped), swept,
		counts[queue.Refused], counts[queue.Deferred], counts[queue.Failed], letterBytes, byName(s.Board(now)), byName(s.Checkpoint(now)),
	}
	for _, id := range []string{"a", "b", "c", "d"} {
		found, _ := s.Lookup(id, now)
		seen = append(seen, found)
	}
	return seen
}

// Nodes agree only if one that starts from a snapshot cannot be told from one that read everything.
func TestSnapshotsChangeNothing(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		whole, restarted, now := New(), New(), int64(1_000_000)
		for offset := range int64(500) {
			now += random.Int64N(1000)
			frame := Frame(Stamp{random.Uint64N(3), uint64(offset) + random.Uint64N(5)}, randomCommands(random, whole))
			_, want, _ := whole.Fold(offset, now, frame)
			_, got, _ := restarted.Fold(offset, now, frame)
			if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(observe(restarted), observe(whole)) {
				t.Fatalf("seed %d, offset %d:\n got %+v %+v\nwant %+v %+v", seed, offset, got, observe(restarted), want, observe(whole))
			}
			var err error
			if restarted, err = Decode(restarted.Encode()); err != nil {
				t.Fatalf("seed %d, offset %d: %v", seed, offset, err)
			}
		}
	}
}

func TestDamagedFramesLeaveASoundState(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 0)), New()
	for offset := range int64(5000) {
		commands := randomCommands(random, s)
		if c := slices.Clone(commands[0]); offset%3 == 0 {
			commands = []Command{c[:random.IntN(len(c))]}
		} else if offset%3 == 1 {
			c[random.IntN(len(c))] = byte(random.Uint32())
			commands = []Command{c}
		}
		if _, results, err := s.Fold(offset, 1+offset, Frame(Stamp{1, uint64(offset + 1)}, commands)); err != nil || len(results) != len(commands) {
			t.Fatalf("offset %d: %d results for %d commands, and %v", offset, len(results), len(commands), err)
		}
	}
	snapshot := s.Encode()
	if restored, err := Decode(snapshot); err != nil || restored.Depth() != s.Depth() {
		t.Fatalf("the state cannot be restored: %v", err)
	}
	if _, err := Decode(snapshot[:len(snapshot)-1]); err == nil {
		t.Error("a snapshot that was cut short was taken")
	}
}
