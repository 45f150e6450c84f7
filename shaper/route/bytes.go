package route

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// Sizes. KB, MB and GB are powers of 1,000.
const (
	KB Bytes = 1000
	MB       = 1000 * KB
	GB       = 1000 * MB
)

var (
	sizeForm  = regexp.MustCompile(`^(\d+(?:\.\d+)?) *([a-z]*)$`)
	sizeUnits = map[string]Bytes{
		"": 1, "b": 1, "kb": KB, "mb": MB, "gb": GB, "tb": 1000 * GB,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	}
	errSize = errors.New("use a whole number of bytes, or a size such as 512KB, 256MB or 1GiB")
)

// ParseBytes reads a size such as 900000, 256MB or 1.5GiB.
func ParseBytes(text string) (Bytes, error) {
	parts := sizeForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return 0, errSize
	}
	count, err := strconv.ParseFloat(parts[1], 64)
	unit := sizeUnits[parts[2]]
	size := count * float64(unit)
	if err != nil || unit == 0 || size >= 1<<62 || unit == 1 && strings.Contains(parts[1], ".") {
		return 0, errSize
	}
	return Bytes(size + 0.5), nil
}

// String returns the shortest exact form that ParseBytes reads.
func (b Bytes) String() string {
	for _, name := range [...]string{"GB", "GiB", "MB", "MiB", "KB", "KiB"} {
		if unit := sizeUnits[strings.ToLower(name)]; b > 0 && b%unit == 0 {
			return strconv.FormatInt(int64(b/unit), 10) + name
		}
	}
	return strconv.FormatInt(int64(b), 10)
}
