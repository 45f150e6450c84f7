package embedded

import (
	"strings"

	"golang.org/x/sys/windows"
)

func diskSize(dir string) (free, total int64, err error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return 0, 0, err
	}
	var available, size uint64
	err = windows.GetDiskFreeSpaceEx(name, &available, &size, nil)
	return int64(available), int64(size), err
}

func isDiskFull(err error) bool {
	// bbolt keeps only the text of the error with which it fails to grow the file.
	return strings.Contains(err.Error(), windows.ERROR_DISK_FULL.Error())
}
