package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/egressshaper/egress-shaper/internal/rows"
)

// input is a batch's rows. A file can be read twice, and a stream only once.
type input struct {
	name string
	// identity is a file's real path. A stream has no name, so it is known by its first row.
	identity string
	options  rows.Options
	reader   *rows.Reader
	first    *rows.Row
	close    func() error
	// file is nil for a stream.
	file *steadyFile
	// interrupt fails a read of a stream, however long its writer stays silent.
	interrupt func()
}

func openInput(ctx context.Context, o *Options) (_ *input, err error) {
	in := &input{name: "standard input", options: o.Rows, close: func() error { return nil }, interrupt: func() {}}
	from := o.Stdin
	if o.File != "-" {
		file, err := os.Open(o.File)
		if err != nil {
			return nil, err
		}
		in.name, in.close, from = o.File, file.Close, file
	}
	if file, ok := from.(*os.File); ok {
		in.file = newSteadyFile(file)
	}
	if in.file != nil {
		err = in.rewind()
	} else {
		err = in.stream(ctx, from)
	}
	if err == nil {
		err = in.identify(o.File)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", in.name, err), in.close())
	}
	return in, nil
}

func (in *input) stream(ctx context.Context, from io.Reader) (err error) {
	pipe, into := io.Pipe()
	// Nothing can wake a read of standard input, so this is left to end with the stream or the process.
	go func() {
		_, err := io.Copy(into, from)
		into.CloseWithError(err)
	}()
	in.interrupt = func() { into.CloseWithError(context.Canceled) }
	stop, closeFile := context.AfterFunc(ctx, in.interrupt), in.close
	in.close = func() error {
		stop()
		in.interrupt()
		return closeFile()
	}
	in.reader, err = rows.NewReader(pipe, in.name, in.options)
	return err
}

func (in *input) identify(path string) (err error) {
	if in.file != nil && path != "-" {
		in.identity, err = realPath(path)
		return err
	}
	row, err := in.reader.Next()
	if errors.Is(err, io.EOF) {
		return nil
	}
	in.first, in.identity = &row, fmt.Sprint("stream ", fingerprint(&row.Job))
	return err
}

func (in *input) rewind() (err error) {
	in.file.offset, in.first = in.file.start, nil
	in.reader, err = rows.NewReader(in.file, in.name, in.options)
	return err
}

func (in *input) next() (rows.Row, error) {
	if row := in.first; row != nil {
		in.first = nil
		return *row, nil
	}
	return in.reader.Next()
}

// realPath resolves links as far as the path exists.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if target, missing := filepath.EvalSymlinks(path); missing == nil {
		return target, err
	}
	return path, err
}

// steadyFile reads a regular file, and fails if that is written to meanwhile: rows that are read
// after that have not been checked, and may start in the middle of a line.
type steadyFile struct {
	file          *os.File
	info          os.FileInfo
	start, offset int64
}

// newSteadyFile returns nil for anything but a regular file.
func newSteadyFile(file *os.File) *steadyFile {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	return &steadyFile{file: file, info: info, start: start}
}

func (f *steadyFile) Read(to []byte) (int, error) {
	n, err := f.file.ReadAt(to, f.offset)
	if now, statErr := f.file.Stat(); statErr != nil {
		return 0, statErr
	} else if now.Size() != f.info.Size() || !now.ModTime().Equal(f.info.ModTime()) {
		return 0, errors.New("it was changed while it was being read; the same command checks it and carries on")
	}
	f.offset += int64(n)
	return n, err
}
