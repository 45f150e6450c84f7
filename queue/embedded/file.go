package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/egressshaper/egress-shaper/queue"
)

const (
	fileName      = "shaper.db"
	formatVersion = 1

	// growStep is how much the file grows at a time.
	growStep = 4 << 20
	// longFreelist is the number of free pages above which their list is not written at each
	// commit. After a crash bbolt works it out again.
	longFreelist = 2048
	// residentBudget is how much of the file is read through its mapping before the pages are
	// handed back, and faultSize is how much the system maps for one scattered read.
	residentBudget = 16 << 20
	faultSize      = 64 << 10
)

var metaBucket, versionKey = []byte("shaper"), []byte("version")

// file is the bbolt database.
type file struct {
	db *bolt.DB
	// handle is the descriptor that db owns.
	handle   *os.File
	pageSize int64
	resident atomic.Int64
}

func openFile(dir string, s settings) (*file, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f := new(file)
	options := &bolt.Options{
		Timeout: s.lockWait, NoSync: s.noSync, NoGrowSync: s.noSync,
		NoFreelistSync: true, FreelistType: bolt.FreelistMapType,
		OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
			f.handle, err = os.OpenFile(name, flag, mode)
			return f.handle, err
		},
	}
	if runtime.GOOS != "windows" && strconv.IntSize == 64 {
		options.InitialMmapSize = 1 << 30 // only addresses; growing a mapping stops every reader
	}
	err := guard(func() (err error) {
		if f.db, err = bolt.Open(filepath.Join(dir, fileName), 0o600, options); err != nil {
			return err
		}
		f.db.AllocSize, f.pageSize = growStep, int64(f.db.Info().PageSize)
		return f.checkVersion(dir)
	})
	switch {
	case err == nil:
		return f, nil
	case f.db != nil:
		_ = f.db.Close() // err says more
	case errors.Is(err, bolterrors.ErrTimeout):
		err = fmt.Errorf("%w; stop that one, give this one its own embedded.path, or share a queue through Redis or Kafka", ErrLocked)
	}
	return nil, err
}

// checkVersion stamps a new file, and refuses without writing one that it cannot use.
func (f *file) checkVersion(dir string) error {
	empty, version := false, 0
	err := f.db.View(func(tx *bolt.Tx) error {
		first, _ := tx.Cursor().First()
		empty = first == nil
		if meta := tx.Bucket(metaBucket); meta != nil {
			version, _ = strconv.Atoi(string(meta.Get(versionKey)))
		}
		return nil
	})
	switch {
	case err != nil || version == formatVersion:
		return err
	case version > formatVersion:
		return fmt.Errorf("its format is version %d, and this release reads %d: %w", version, formatVersion, queue.ErrNewerFormat)
	case !empty:
		return fmt.Errorf("%s belongs to some other program", fileName)
	}
	err = f.db.Update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucket(metaBucket)
		if err != nil {
			return err
		}
		return meta.Put(versionKey, []byte(strconv.Itoa(formatVersion)))
	})
	if err == nil && !f.db.NoSync {
		syncDirectory(dir)
		syncDirectory(filepath.Dir(filepath.Clean(dir)))
	}
	return err
}

// syncDirectory makes a new name durable, on the systems that can sync a directory.
func syncDirectory(name string) {
	if dir, err := os.Open(name); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}

// guard turns the panics with which bbolt meets a damaged page into an error.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%s is damaged or cannot be read: %v", fileName, p)
		}
	}()
	return use()
}

// view reads what has been committed, from any goroutine.
func (f *file) view(ctx context.Context, read func(*bolt.Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := guard(func() error { return f.db.View(read) })
	if errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return errClosed
	}
	return err
}

// touched counts bytes read through the mapping, which would otherwise all stay in the process's
// resident memory. An open transaction keeps the mapping where it is.
func (f *file) touched(tx *bolt.Tx, bytes int) {
	if f.resident.Add(int64(bytes)) > residentBudget {
		f.resident.Store(0)
		unmapPages(f.db.Info().Data, tx.Size())
	}
}

func (f *file) freePages() int64 {
	stats := f.db.Stats()
	return int64(stats.FreePageN + stats.PendingPageN)
}

func (f *file) commit(tx *bolt.Tx) error {
	f.db.NoFreelistSync = f.freePages() > longFreelist
	return tx.Commit()
}

func (f *file) close() error {
	if f.db.NoFreelistSync && f.freePages() > longFreelist {
		// Writing the list only spares the next start a scan, so a failure does not matter.
		f.db.NoFreelistSync = false
		_ = guard(func() error { return f.db.Update(func(*bolt.Tx) error { return nil }) })
	}
	return f.db.Close()
}
