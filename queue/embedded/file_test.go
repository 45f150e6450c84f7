package embedded

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/egressshaper/egress-shaper/queue"
)

func TestOneProcessAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		first := open(t, dir)
		first.add(batchOf("j", 1, 1))
		if _, err := Open(dir, nil); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), dir) {
			t.Fatalf("got %v, want ErrLocked with the path", err)
		}
		time.AfterFunc(2*time.Second, func() { _ = first.backend.Close() })
		if depth := open(t, dir).state().Depth; depth != 1 {
			t.Fatalf("after a restart that overlapped the stop, the depth is %d", depth)
		}
	})
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	dir := filepath.Join(t.TempDir(), "a", "b")
	open(t, dir)
	for _, name := range []string{dir, filepath.Join(dir, fileName)} {
		info, err := os.Stat(name)
		check(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestUnusableFileIsRefusedUntouched(t *testing.T) {
	withBucket := func(name []byte) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			db, err := bolt.Open(path, 0o600, &bolt.Options{NoFreelistSync: true})
			check(t, err)
			check(t, db.Update(func(tx *bolt.Tx) error {
				bucket, err := tx.CreateBucket(name)
				check(t, err)
				return bucket.Put(versionKey, []byte("2"))
			}))
			check(t, db.Close())
		}
	}
	for want, create := range map[string]func(*testing.T, string){
		"newer release": withBucket(metaBucket),
		"other program": withBucket([]byte("theirs")),
		"invalid": func(t *testing.T, path string) {
			check(t, os.WriteFile(path, bytes.Repeat([]byte("text"), 9000), 0o600))
		},
		"damaged": func(t *testing.T, path string) {
			f := open(t, filepath.Dir(path))
			f.add(batchOf("j", 1000, 200))
			check(t, f.backend.Close())
			check(t, os.Truncate(path, 4*f.backend.file.pageSize))
		},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, fileName)
		create(t, path)
		before, _ := os.ReadFile(path)
		if _, err := Open(dir, nil); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), dir) {
			t.Errorf("got %v, want an error with the path and %q", err, want)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Errorf("%s: the file was changed", want)
		}
	}
}

func TestDamagedRecordsStopNothing(t *testing.T) {
	dir := t.TempDir()
	f := open(t, dir)
	f.add([]queue.Submission{
		{Job: queue.Job{ID: "a", Key: "k", Body: []byte("hit-in-body")}}, {Job: queue.Job{ID: "hit-in-head"}}, {Job: queue.Job{ID: "c"}},
	})
	_, err := f.AddLetters(t.Context(), []queue.Letter{
		{Class: queue.Refused, Job: queue.Job{ID: "l"}, Error: "hit-in-body"}, {Class: queue.Deferred, Job: queue.Job{ID: "hit-in-head"}},
	}, queue.LetterBounds{MaxEntries: 9, MaxBytes: 1 << 20})
	check(t, err)
	check(t, f.backend.Close())
	path := filepath.Join(dir, fileName)
	data, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, bytes.ReplaceAll(data, []byte("hit-"), []byte("HIT-")), 0o600))

	f = open(t, dir)
	e := f.drain()
	if len(e) != 3 || e[0].Fault == "" || e[0].Job.ID != "a" || !bytes.HasSuffix(e[0].Job.Body, []byte("HIT-in-body")) ||
		e[1].Fault == "" || e[1].Job.ID == "" || !bytes.Contains(e[1].Job.Body, []byte("HIT-in-head")) || e[2].Fault != "" {
		t.Fatalf("the entries are %+v", e)
	}
	page, err := f.Letters(t.Context(), queue.Position{}, 9)
	check(t, err)
	l := page.Letters
	if len(l) != 2 || !l[0].Unreadable || l[0].Job.ID != "l" || !l[1].Unreadable {
		t.Fatalf("the letters are %+v", l)
	}
	n, err := f.RemoveLetters(t.Context(), []queue.Position{l[0].Position, l[1].Position})
	if state := f.state(); err != nil || n != 2 || state.LetterBytes != 0 || state.Letters[queue.Refused] != 0 {
		t.Fatalf("removed %d, %v, and the state is %+v", n, err, state)
	}
}

func TestCloseEndsEveryWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, t.TempDir())
		lease, err := f.Acquire(t.Context(), queue.Owner{})
		check(t, err)
		errs := make(chan error, 4)
		go func() { _, err := f.Acquire(t.Context(), queue.Owner{}); errs <- err }()
		go func() { _, err := lease.Feed().Next(t.Context(), 1); errs <- err }()
		synctest.Wait()
		check(t, f.backend.Close())
		<-lease.Done()
		errs <- f.backend.Ping(t.Context())
		_, err = f.Fetch(t.Context(), nil)
		errs <- err
		for range cap(errs) {
			if <-errs == nil {
				t.Error("a closed store answered")
			}
		}
	})
}

// A copy of the open file is what kill -9 leaves behind.
func TestACrashLeavesASoundFile(t *testing.T) {
	dir := t.TempDir()
	f := open(t, dir)
	crash := func(wantDepth int) {
		t.Helper()
		data, err := os.ReadFile(filepath.Join(dir, fileName))
		check(t, err)
		copied := t.TempDir()
		check(t, os.WriteFile(filepath.Join(copied, fileName), data, 0o600))
		after := open(t, copied)
		if got := after.add(batchOf("j", 1, 900_000)); got.Depth != wantDepth || got.Results[0].Verdict != queue.Duplicate {
			t.Fatalf("after a crash, a job sent again gave %+v", got)
		}
		check(t, after.backend.file.view(t.Context(), func(tx *bolt.Tx) (faults error) {
			for err := range tx.Check() {
				faults = errors.Join(faults, err)
			}
			return faults
		}))
	}
	// There are now more free pages than a commit lists, and then fewer again.
	n := int(2 * longFreelist * f.backend.file.pageSize / 900_000)
	f.add(batchOf("j", n, 900_000))
	crash(n)
	f.drain()
	f.add(batchOf("small", 3, 200))
	crash(3)
	f.add(batchOf("again", n, 900_000))
	crash(3 + n)
}
