package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

const maxFileBytes = 64 << 20

// snapshot is the files of a config at one time, by path.
type snapshot map[string]content

// content is what reading a file gave. It is comparable.
type content struct {
	data    string
	problem string
	// once marks a pipe, which cannot be read again.
	once bool
}

// read returns a file's text, and notes it.
func (s snapshot) read(path string) (string, error) {
	file, ok := s[path]
	if !ok {
		file = readFile(path)
		s[path] = file
	}
	if file.problem != "" {
		return "", errors.New(file.problem)
	}
	return file.data, nil
}

func readFile(path string) content {
	var data strings.Builder
	var info fs.FileInfo
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		info, err = file.Stat()
	}
	if err == nil {
		data.Grow(int(min(info.Size(), maxFileBytes)))
		_, err = io.Copy(&data, io.LimitReader(file, maxFileBytes+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	switch {
	case err != nil:
		return content{problem: err.Error()}
	case data.Len() > maxFileBytes:
		return content{problem: fmt.Sprintf("it is larger than %d MiB", maxFileBytes>>20)}
	}
	return content{data: data.String(), once: !info.Mode().IsRegular()}
}

// again reads the same files as they are now.
func (s snapshot) again() snapshot {
	now := make(snapshot, len(s))
	for path := range s {
		now[path] = readFile(path)
	}
	return now
}
