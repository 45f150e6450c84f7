package simulate

import (
	"bufio"
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the most bytes in a line.
const MaxLine = 16 << 20

func newLineScanner(from io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(filling{transform.NewReader(from, unicode.BOMOverride(transform.Nop))})
	lines.Buffer(make([]byte, 64<<10), MaxLine)
	lines.Split(scanLines)
	return lines
}

// filling reads until the buffer is full. The decoder gives 4 KB at a time, after each of which a
// scanner would search a long line from its start.
type filling struct{ io.Reader }

func (f filling) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = f.Reader.Read(p[n:])
		n += more
	}
	return n, err
}

// scanLines is bufio.ScanLines, but a carriage return alone ends a line too.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	advance, line, err = bufio.ScanLines(data, atEOF)
	if line == nil {
		line = data[:max(0, len(data)-1)] // a line feed may yet follow the last byte
	}
	if end := bytes.IndexByte(line, '\r'); end >= 0 {
		return end + 1, line[:end], nil
	} else if advance == 0 {
		return 0, nil, nil
	}
	return advance, line, err
}
