package embedded

import (
	"log/slog"
	"math"
	"sync/atomic"
	"time"
)

const (
	// maxReserve is the most space kept for draining; a small disk keeps a tenth of itself.
	// Even deleting a job writes pages.
	maxReserve = 128 << 20
	// maxClaim is the most of the reserve that is claimed from the disk ahead of use, so that
	// another program cannot take it.
	maxClaim = 8 << 20
	// fullPause is how long new jobs are refused after a write has met a full disk.
	fullPause = 5 * time.Second
)

// space decides whether there is room for new jobs and letters.
type space struct {
	dir      string
	diskSize func(dir string) (free, total int64, err error)
	log      *slog.Logger

	full bool
	// failed is when a write last met a full disk.
	failed time.Time
	// claimed is the offset up to which the file has its blocks.
	claimed int64
	// promised is the size of the batches that were let in and are still being written.
	promised atomic.Int64
}

// admit reports whether size more bytes would leave the reserve whole, and promises them if so.
func (s *space) admit(t *txn, size int64) bool {
	if !t.measured {
		t.room, t.reserve = s.measure(t)
		t.measured = true
	}
	// A page is not filled to its last byte, and a changed one is written before the old is freed.
	spare := t.room - t.reserve - 2*s.promised.Load()
	fits := spare >= 2*size && t.now.Sub(s.failed) > fullPause
	switch {
	case !fits && !s.full:
		s.full = true
		s.log.Error("the disk is nearly full: new jobs are refused, and draining goes on", "path", s.dir, "free_bytes", t.room)
	case fits && s.full && spare > t.reserve/4:
		s.full = false
		s.log.Info("the disk has room again", "path", s.dir, "free_bytes", t.room)
	}
	if fits {
		s.promised.Add(size)
	}
	return fits
}

// measure returns the room on the disk and inside the file, which never shrinks, and the reserve.
func (s *space) measure(t *txn) (room, reserve int64) {
	free, total, err := s.diskSize(s.dir)
	if err != nil || total == 0 {
		return math.MaxInt64, 0 // a disk that cannot be measured is found to be full by writing
	}
	reserve = min(maxReserve, total/10)
	used := t.Size()
	room = free + t.file.freePages()*t.file.pageSize + max(0, s.claimed-used)
	if claim := min(maxClaim, reserve); s.claimed-used < claim/2 && claimBlocks(t.file.handle, used, claim) {
		s.claimed = used + claim
	}
	return room, reserve
}
