//go:build unix

package embedded

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

func diskSize(dir string) (free, total int64, err error) {
	var fs unix.Statfs_t
	err = unix.Statfs(dir, &fs)
	return int64(float64(fs.Bavail) * float64(fs.Bsize)), int64(float64(fs.Blocks) * float64(fs.Bsize)), err
}

func isDiskFull(err error) bool {
	// bbolt keeps only the text of the error with which it fails to grow the file.
	return slices.ContainsFunc([]error{unix.ENOSPC, unix.EDQUOT, unix.EFBIG}, func(full error) bool {
		return strings.Contains(err.Error(), full.Error())
	})
}
