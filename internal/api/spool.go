package api

import (
	"bytes"
	"io"
	"os"
)

// spoolMemory is about the answers to 20,000 jobs.
const spoolMemory = 2 << 20

// spool holds a batch's answers: the newest in memory, and the rest in a temporary file.
type spool struct {
	pending []byte
	file    *os.File
	spilt   int64
}

// spill moves pending to the file once it is large. After an error nothing is lost.
func (s *spool) spill() (err error) {
	if len(s.pending) < spoolMemory {
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "shaper-batch-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // so that a crash leaves nothing; Windows needs it closed first
	}
	if _, err := s.file.Write(s.pending); err != nil {
		return err
	}
	s.pending, s.spilt = s.pending[:0], s.spilt+int64(len(s.pending))
	return nil
}

func (s *spool) size() int64 { return s.spilt + int64(len(s.pending)) }

func (s *spool) reader() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.pending)
	}
	return io.MultiReader(io.NewSectionReader(s.file, 0, s.spilt), bytes.NewReader(s.pending))
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
