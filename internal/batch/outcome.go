package batch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"unicode/utf8"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

// Result is what became of a row: a line of --results.
type Result struct {
	// Batch and Row come first, where a later run looks for them.
	Batch string `json:"batch"`
	Row   int    `json:"row"`
	Line  int    `json:"line"`
	ID    string `json:"id"`
	// State is delivered (from Run), accepted (from Send), duplicate or failed.
	State    string        `json:"state"`
	Reason   string        `json:"reason,omitempty"`
	Error    string        `json:"error,omitempty"`
	Attempts int           `json:"attempts,omitempty"`
	Status   int           `json:"status,omitempty"`
	Reply    *client.Reply `json:"reply,omitempty"`
}

// Tally counts finished rows.
type Tally struct {
	Sent       int `json:"sent"`
	Failed     int `json:"failed"`
	Duplicates int `json:"duplicates"`
}

// Done is the sum.
func (t Tally) Done() int { return t.Sent + t.Failed + t.Duplicates }

func (t *Tally) add(s state) {
	switch s {
	case sent:
		t.Sent++
	case failed:
		t.Failed++
	case repeated:
		t.Duplicates++
	}
}

// Summary is the account of a batch, over all of its runs.
type Summary struct {
	// Total is -1 until the input has been read to its end.
	Total int `json:"rows"`
	Tally
	// Earlier is how many rows were finished before this run.
	Earlier int `json:"earlier"`
	// Failures are the first of this run.
	Failures []Result `json:"-"`
}

// outcome is a finished task.
type outcome struct {
	task
	state  state
	result Result
}

func (t task) duplicate() outcome { return outcome{t, repeated, Result{State: "duplicate"}} }

func (t task) failure(reason, problem string) outcome {
	return outcome{t, failed, Result{State: "failed", Reason: reason, Error: problem}}
}

// record writes outcomes to the results and the ledger, where they survive the death of the process.
func (s *session) record(outcomes ...outcome) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken == nil {
		s.broken = s.write(outcomes)
	}
	return s.broken
}

func (s *session) write(outcomes []outcome) error {
	var lines bytes.Buffer
	encoder, name := json.NewEncoder(&lines), s.name()
	encoder.SetEscapeHTML(false)
	for i := range outcomes {
		o := &outcomes[i]
		o.result.Batch, o.result.Row, o.result.Line, o.result.ID = name, o.row, o.line, o.id
		if s.results != nil && o.state.finished() {
			_ = encoder.Encode(&o.result) // text and numbers always encode
		}
	}
	if lines.Len() > 0 {
		if _, err := s.results.Write(lines.Bytes()); err != nil {
			return fmt.Errorf("writing results: %w", err)
		}
	}
	for _, o := range outcomes {
		if err := s.ledger.set(o.row, o.state, o.fingerprint); err != nil {
			return fmt.Errorf("saving progress: %w", err)
		}
		if s.summary.add(o.state); o.state == failed && len(s.summary.Failures) < shownFaults {
			s.summary.Failures = append(s.summary.Failures, o.result)
		}
	}
	return nil
}

// sync makes what is recorded survive a power cut too.
func (s *session) sync() (err error) {
	if s.results != nil && s.results.path != "" {
		err = s.results.file.Sync()
	}
	if err = errors.Join(err, s.ledger.file.Sync()); err != nil {
		return fmt.Errorf("saving progress: %w", err)
	}
	return nil
}

func readable(reply *queue.Reply) *client.Reply {
	shown := &client.Reply{Status: reply.Status, Headers: http.Header{}, Truncated: reply.Truncated}
	for _, h := range reply.Headers {
		shown.Headers.Add(h.Name, h.Value)
	}
	if utf8.Valid(reply.Body) {
		shown.Text = string(reply.Body)
	} else {
		shown.Binary = reply.Body
	}
	return shown
}
