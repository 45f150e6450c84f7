package embedded

import (
	"os"

	"golang.org/x/sys/unix"
)

// unmapPages drops a shared, read-only mapping's pages from resident memory. They stay in the
// system's cache, and the mapping stays valid.
func unmapPages(address uintptr, size int64) { advise(address, size, unix.MADV_DONTNEED) }

// readAhead has the system read a mapping in long runs, where bbolt asks for one page at a time.
func readAhead(address uintptr, size int64) (stop func()) {
	advise(address, size, unix.MADV_NORMAL)
	return func() { advise(address, size, unix.MADV_RANDOM) }
}

// advise ignores failure, which costs only time or memory.
func advise(address uintptr, size int64, advice uintptr) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, address, uintptr(size), advice)
}

// claimBlocks gives a range of the file its disk blocks ahead of use, and reports whether it could.
func claimBlocks(f *os.File, offset, size int64) bool {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, offset, size) == nil
}
