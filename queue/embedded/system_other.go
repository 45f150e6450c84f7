//go:build !linux

package embedded

import "os"

// unmapPages leaves it to the system to drop mapped pages when it needs the memory.
func unmapPages(uintptr, int64) {}

// readAhead leaves it to the system how much of a mapping to read at a time.
func readAhead(uintptr, int64) (stop func()) { return func() {} }

// claimBlocks reports that disk blocks cannot be claimed ahead of use.
func claimBlocks(*os.File, int64, int64) bool { return false }
