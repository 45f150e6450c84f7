// Package batch sends the rows of a file once each: through an engine of its own (Run), or to a
// running shaper (Send).
//
// A batch is a file, where it goes and how its rows become requests. Its ledger, which says what
// has become of each row, is all that it needs to carry on after a stop of any kind.
package batch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/egressshaper/egress-shaper/internal/rows"
	"github.com/egressshaper/egress-shaper/queue"
)

// pollEvery is how often a lock that another process holds is tried.
const pollEvery = 50 * time.Millisecond

// Options are what Run and Send share.
type Options struct {
	// File and Results may be "-", for Stdin and Stdout. Results may be empty.
	File, Results string
	Stdin         io.Reader
	Stdout        io.Writer
	Rows          rows.Options
	// StateDir holds the progress of every batch and the limits of every target.
	StateDir string
	// Again starts the batch afresh. RetryFailed sends its failed rows once more.
	Again, RetryFailed bool
	Audience           Audience
}

// Audience is told how a batch is going. Its methods may be called from any goroutine, and their
// text may come from the file or the partner.
type Audience interface {
	Note(text string)
	Show(progress Progress)
}

// session is one command's work on a batch.
type session struct {
	*Options
	input  *input
	ledger *ledger
	// key names the batch.
	key string
	// admit checks a job against its destination, and adds what that needs.
	admit   func(job *queue.Job) error
	repeats bitset
	closers []func() error

	mu      sync.Mutex
	results *results
	summary Summary
	// broken is the first failure to record an outcome. Nothing is recorded after it.
	broken error
}

// newSession opens the input and names the batch. The caller closes the session, whatever the error.
func newSession(ctx context.Context, o *Options, admit func(*queue.Job) error, destination ...string) (s *session, err error) {
	s = &session{Options: o, admit: admit, ledger: new(ledger), summary: Summary{Total: -1}}
	if s.input, err = openInput(ctx, o); err != nil {
		return s, err
	}
	s.closers = append(s.closers, s.input.close)
	for _, note := range s.input.reader.Notes {
		o.Audience.Note(s.input.name + ": " + note)
	}
	s.key = digest(destination, s.input.identity, strings.ToUpper(o.Rows.Method), o.Rows.Path, o.Rows.Body, o.Rows.Form)
	return s, nil
}

// begin takes the batch for this process, checks the file, and brings the results into line with the ledger.
func (s *session) begin(ctx context.Context) (err error) {
	if err := os.MkdirAll(filepath.Join(s.StateDir, "batches"), 0o700); err != nil {
		return fmt.Errorf("progress cannot be kept (--state-dir names another place): %w", err)
	}
	lock := s.lock(s.key)
	if held, err := lock.TryLock(); err != nil {
		return err
	} else if !held {
		s.Audience.Note("another process is working on this batch; waiting for it to end")
		if _, err := lock.TryLockContext(ctx, pollEvery); err != nil {
			return err
		}
	}
	if err := s.openLedger(os.O_RDWR | os.O_CREATE); err != nil {
		return err
	}
	if s.results, err = s.claimResults(); err != nil {
		return err
	}
	if err := s.check(ctx, nil); err != nil {
		return err
	}
	if err := s.ledger.commence(s.RetryFailed); err != nil {
		return fmt.Errorf("saving progress: %w", err)
	}
	if err := s.openResults(); err != nil {
		return fmt.Errorf("--results: %w", err)
	}
	if done := s.summary.Done(); done > 0 && done != s.summary.Total {
		s.Audience.Note(fmt.Sprintf("carrying on: an earlier run finished %d of the rows", done))
	}
	return nil
}

func (s *session) openLedger(mode int) (err error) {
	path := filepath.Join(s.StateDir, "batches", s.key)
	if s.ledger, err = openLedger(path, mode, s.Again); err != nil {
		return fmt.Errorf("the batch's progress in %s: %w", path, err)
	}
	s.closers = append(s.closers, s.ledger.close)
	s.summary.Tally = s.ledger.found
	if s.RetryFailed {
		s.summary.Failed = 0
	}
	s.summary.Earlier = s.summary.Done()
	return nil
}

// lock returns a lock that is not yet taken, and that ends with the session or the process.
func (s *session) lock(name string) *flock.Flock {
	lock := flock.New(filepath.Join(s.StateDir, "batches", name+".lock"))
	s.closers = append(s.closers, lock.Close)
	return lock
}

// end closes the session and returns its account.
func (s *session) end(err error) (Summary, error) {
	for i := len(s.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, s.closers[i]())
	}
	return s.summary, err
}

// name is how results and made-up ids refer to the batch. It changes when the batch starts afresh.
func (s *session) name() string { return s.key[:8] + s.ledger.nonce }

func digest(parts ...any) string {
	text, _ := json.Marshal(parts) // they are all text
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

// splitURL returns the host and port of a URL in one spelling, and what follows them.
func splitURL(text string) (host, rest string) {
	u, err := url.Parse(strings.NewReplacer("{", "", "}", "").Replace(text))
	if err != nil {
		return text, ""
	}
	name, port := strings.TrimSuffix(strings.ToLower(u.Hostname()), "."), u.Port()
	if name == "localhost" || name == "::1" {
		name = "127.0.0.1"
	}
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return net.JoinHostPort(name, port), strings.TrimRight(u.EscapedPath(), "/") + "?" + u.RawQuery
}
