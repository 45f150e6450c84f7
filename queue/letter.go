package queue

import (
	"strconv"
	"time"
)

// Reason is why a job became a dead letter.
type Reason string

// The reasons.
const (
	Overflow     Reason = "overflow"
	Backpressure Reason = "backpressure"
	Rejected     Reason = "rejected"
	Exhausted    Reason = "exhausted"
	Expired      Reason = "expired"
	Invalid      Reason = "invalid"
	Unknown      Reason = "unknown"
)

// Class says what the producer of a dead letter was told, and so whose job it now is.
type Class string

// The classes.
const (
	Refused  Class = "refused"  // a copy: the producer was told to send the job again
	Deferred Class = "deferred" // overflow that was accepted, and that auto_replay feeds back
	Failed   Class = "failed"   // a queued job that could not be delivered
)

// Letter is a dead letter: the whole job, and why it is here.
type Letter struct {
	// Position and At are set by the store, At by its own clock.
	Position Position
	At       time.Time

	Route  string
	Reason Reason
	Class  Class
	// Job always has an ID. For a record that could not be read, Job.Body holds its bytes.
	Job Job
	// Anonymous marks a Refused letter whose producer gave no id.
	Anonymous bool
	// Unreadable marks a letter whose Job.Body is a record that is not a job. It cannot be replayed.
	Unreadable bool
	Attempts   int
	// Error says what went wrong, in words.
	Error string
	// Reply is the partner's last reply, if there was one.
	Reply *Reply
}

// Reply is a partner's reply, with the start of its body.
type Reply struct {
	Status  int
	Headers []Header
	Body    []byte
	// Truncated means that the body was longer.
	Truncated bool
}

// LetterBounds limit the letters that AddLetters stores. They count the letters of every class.
// A bound of zero leaves no room.
type LetterBounds struct {
	MaxEntries int
	MaxBytes   int64
}

// LetterPage is a run of letters.
type LetterPage struct {
	Letters []Letter
	// Now is the store's clock.
	Now time.Time
}

// Twins returns the names under which a store indexes the letter, so that the same job refused
// again makes no second letter, and so that admitting the job retires it.
func (l *Letter) Twins() []string {
	switch {
	case l.Class == Deferred:
		return []string{deferredTwin(l.Job.ID, l.Job.Fingerprint())}
	case l.Class == Refused && l.Anonymous:
		return []string{contentTwin(l.Job.Fingerprint()), refusedTwin(l.Job.ID)}
	case l.Class == Refused:
		return []string{refusedTwin(l.Job.ID)}
	}
	return nil
}

// Twins returns the names of the letters that admitting this job retires. A replay retires none
// but its own letter. The job is as its producer gave it, before the store makes it an id.
func (j *Job) Twins(fingerprint uint64) []string {
	if j.ID == "" {
		return []string{contentTwin(fingerprint)}
	}
	return []string{refusedTwin(j.ID), deferredTwin(j.ID, fingerprint)}
}

func refusedTwin(id string) string { return "r" + id }

func contentTwin(fingerprint uint64) string { return "c" + strconv.FormatUint(fingerprint, 36) }

func deferredTwin(id string, fingerprint uint64) string {
	return "d" + strconv.FormatUint(fingerprint, 36) + ":" + id
}
