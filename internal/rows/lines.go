package rows

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxRowBytes bounds a line, and a row that spans lines.
const MaxRowBytes = 16 << 20

// lines reads text a line at a time, whichever way the lines end.
type lines struct {
	scanner *bufio.Scanner
	// number is that of the line that next returned last.
	number int
	ahead  []string
	// afterCR means that a line feed, if one comes next, belongs to the line before.
	afterCR bool
	err     error
}

func newLines(from io.Reader, encodingName string) (*lines, error) {
	var decoder transform.Transformer = transform.Nop
	if encodingName != "" {
		encoding, err := htmlindex.Get(encodingName)
		if err != nil {
			return nil, fmt.Errorf("--encoding is %.40q, and must be a name such as windows-1252, shift_jis or utf-16le", encodingName)
		}
		if encoding != unicode.UTF8 { // whose decoder would hide bad bytes
			decoder = encoding.NewDecoder()
		}
	}
	source := &watched{Reader: transform.NewReader(bufio.NewReaderSize(from, 64<<10), unicode.BOMOverride(decoder))}
	l := &lines{scanner: bufio.NewScanner(source)}
	l.scanner.Buffer(make([]byte, 64<<10), MaxRowBytes)
	searched := 0
	l.scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		start := 0
		if l.afterCR && len(data) > 0 && data[0] == '\n' {
			start = 1
		}
		for i := max(start, searched); i < len(data); i++ {
			if c := data[i]; c == '\n' || c == '\r' {
				l.afterCR, searched = c == '\r', 0
				return i + 1, data[start:i], nil
			}
		}
		// What a failed read leaves is only a part of a line.
		if searched = len(data); atEOF && !source.failed && len(data) > start {
			searched = 0
			return len(data), data[start:], nil
		}
		return 0, nil, nil
	})
	return l, nil
}

// watched remembers a failure, which a Scanner's split function cannot tell from the end.
type watched struct {
	io.Reader
	failed bool
}

func (w *watched) Read(to []byte) (int, error) {
	n, err := w.Reader.Read(to)
	w.failed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}

// next returns a line without its ending. It is valid until the next call.
func (l *lines) next() (text []byte, err error) {
	if len(l.ahead) > 0 {
		text, l.ahead = []byte(l.ahead[0]), l.ahead[1:]
	} else if text, err = l.scan(); err != nil {
		return nil, err
	}
	l.number++
	return text, nil
}

// peek returns the next n lines, or as many as can be read, and leaves them to be read.
func (l *lines) peek(n int) []string {
	size := 0
	for _, text := range l.ahead {
		size += len(text)
	}
	for len(l.ahead) < n && size < MaxRowBytes {
		text, err := l.scan()
		if err != nil {
			break
		}
		l.ahead, size = append(l.ahead, string(text)), size+len(text)
	}
	return l.ahead[:min(n, len(l.ahead))]
}

func (l *lines) scan() ([]byte, error) {
	if l.err != nil {
		return nil, l.err
	}
	number := l.number + len(l.ahead) + 1
	if !l.scanner.Scan() {
		switch l.err = l.scanner.Err(); {
		case l.err == nil:
			l.err = io.EOF
		case errors.Is(l.err, bufio.ErrTooLong):
			l.err = fmt.Errorf("line %d is longer than the limit of %d MB", number, MaxRowBytes>>20)
		}
		return nil, l.err
	}
	// Files that were joined end to end keep their byte order marks.
	text := bytes.TrimPrefix(l.scanner.Bytes(), []byte("\ufeff"))
	switch {
	case number == 1 && bytes.HasPrefix(text, []byte("PK\x03\x04")):
		l.err = errors.New("this is a workbook or a zip file; save the sheet as CSV UTF-8")
	case bytes.IndexByte(text, 0) >= 0:
		l.err = fmt.Errorf("line %d holds a NUL byte, so this is not UTF-8 text; if it is UTF-16, give --encoding utf-16le", number)
	case !utf8.Valid(text):
		l.err = fmt.Errorf("line %d is not UTF-8; save the file as UTF-8, or name its encoding, as in --encoding windows-1252", number)
	}
	return text, l.err
}
