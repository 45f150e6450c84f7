package batch

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
)

// resultStart begins each line of results, and is followed by the batch's name and the row.
const resultStart = `{"batch":"`

// results is where outcomes are written. A line is written before the ledger hears of its row, and
// lines that the ledger does not know are dropped at the next start, so each row ends up with one.
type results struct {
	io.Writer
	// path is empty for a stream.
	path string
	file *os.File
}

// claimResults refuses a file that is not this batch's to write. It changes nothing.
func (s *session) claimResults() (*results, error) {
	switch s.Results {
	case "":
		return nil, nil
	case "-":
		return &results{Writer: s.Stdout}, nil
	}
	path, err := realPath(s.Results)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(s.Results)
	exists := err == nil
	switch {
	case exists && !info.Mode().IsRegular():
		return new(results), nil
	case exists && s.input.file != nil && os.SameFile(info, s.input.file.info):
		return nil, fmt.Errorf("--results %s is the input; name another file", s.Results)
	}
	if held, err := s.lock(digest(path)).TryLock(); err != nil {
		return nil, err
	} else if !held {
		return nil, fmt.Errorf("--results %s is being written by another batch; name another file", s.Results)
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil || !exists {
		return &results{path: path}, err
	}
	return &results{path: path}, s.ownResults(path)
}

func (s *session) ownResults(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	start := make([]byte, 64)
	n, err := io.ReadFull(file, start)
	agrees := func(text string) bool {
		shared := min(n, len(text))
		return string(start[:shared]) == text[:shared]
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case n == 0:
	case !agrees(resultStart+s.key[:8]) || n <= len(resultStart):
		return fmt.Errorf("--results %s holds something other than this batch's results; name another file, or remove it", s.Results)
	case !s.Again && (s.ledger.nonce == "" || !agrees(resultStart+s.name())):
		return fmt.Errorf("--results %s is from a run of this batch whose progress is not in %s; name another file, or add --again to send every row and replace it", s.Results, s.StateDir)
	}
	return nil
}

func (s *session) openResults() (err error) {
	r := s.results
	if r == nil || r.Writer != nil {
		return nil
	}
	if r.file, err = os.OpenFile(s.Results, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
		return err
	}
	r.Writer, s.closers = r.file, append(s.closers, func() error { return r.file.Close() })
	if r.path == "" {
		return nil
	}
	kept, dropped, err := s.siftResults(io.Discard)
	if err == nil && dropped > 0 {
		err = s.rewriteResults()
	}
	if missing := s.summary.Earlier - kept; err == nil && missing > 0 {
		s.Audience.Note(fmt.Sprintf("%s lacks the results of %d of the rows that an earlier run finished", s.Results, missing))
	}
	return err
}

// siftResults copies the lines whose rows the ledger has as finished.
func (s *session) siftResults(to io.Writer) (kept, dropped int, err error) {
	file, err := os.Open(s.results.path)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	ours := []byte(resultStart + s.name() + `","row":`)
	for lines := bufio.NewReaderSize(file, 64<<10); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return kept, dropped + min(1, len(line)), nil
		} else if err != nil {
			return 0, 0, err
		}
		if !bytes.HasPrefix(line, ours[:len(resultStart)+8]) {
			return 0, 0, fmt.Errorf("line %d of %s is not a result of this batch; name another file", kept+dropped+1, s.Results)
		}
		number, _, _ := bytes.Cut(bytes.TrimPrefix(line, ours), []byte(","))
		row, _ := strconv.Atoi(string(number)) // zero, which is no row, for a line from before --again
		state, _, err := s.ledger.get(row)
		if err == nil && state.finished() {
			_, err = to.Write(line)
			kept++
		} else {
			dropped++
		}
		if err != nil {
			return 0, 0, err
		}
	}
}

func (s *session) rewriteResults() error {
	r := s.results
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	fresh, err := os.CreateTemp(filepath.Dir(r.path), "."+filepath.Base(r.path))
	if err != nil {
		return err
	}
	defer os.Remove(fresh.Name())
	buffered := bufio.NewWriter(fresh)
	_, _, err = s.siftResults(buffered)
	if err = errors.Join(err, buffered.Flush(), fresh.Chmod(info.Mode()), fresh.Sync(), fresh.Close()); err != nil {
		return err
	}
	r.file.Close() // Windows replaces no open file
	err = os.Rename(fresh.Name(), r.path)
	var reopenErr error
	r.file, reopenErr = os.OpenFile(r.path, os.O_WRONLY|os.O_APPEND, 0)
	r.Writer = r.file
	return errors.Join(err, reopenErr)
}
