package queue

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const letterVersion = 1

// AppendJSON appends the letter as one line of plain JSON, with all but its Position.
// A zero At is left out, for a store that dates its records itself.
func (l *Letter) AppendJSON(to []byte) []byte {
	to = intMember(append(to, '{'), "version", letterVersion)
	to = textMember(to, "id", l.Job.ID)
	to = textMember(to, "route", l.Route)
	to = textMember(to, "reason", string(l.Reason))
	to = textMember(to, "class", string(l.Class))
	if !l.At.IsZero() {
		to = append(l.At.UTC().AppendFormat(append(member(to, "time"), '"'), time.RFC3339Nano), '"')
	}
	to = intMember(to, "attempts", l.Attempts)
	to = textMember(to, "error", l.Error)
	to = flagMember(to, "anonymous", l.Anonymous)
	to = flagMember(to, "unreadable", l.Unreadable)
	to = l.Job.AppendJSON(member(to, "job"))
	if r := l.Reply; r != nil {
		to = intMember(append(member(to, "reply"), '{'), "status", r.Status)
		if len(r.Headers) > 0 {
			to = appendHeaders(member(to, "headers"), r.Headers)
		}
		to, _ = appendBody(to, r.Body, BodyBytes)
		to = append(flagMember(to, "truncated", r.Truncated), '}')
	}
	return append(to, '}')
}

func intMember(to []byte, name string, n int) []byte {
	return strconv.AppendInt(member(to, name), int64(n), 10)
}

func flagMember(to []byte, name string, set bool) []byte {
	if !set {
		return to
	}
	return append(member(to, name), "true"...)
}

type storedLetter struct {
	Version    int            `json:"version"`
	Route      anyText        `json:"route"`
	Reason     Reason         `json:"reason"`
	Class      Class          `json:"class"`
	Time       time.Time      `json:"time"`
	Attempts   int            `json:"attempts"`
	Error      anyText        `json:"error"`
	Anonymous  bool           `json:"anonymous"`
	Unreadable bool           `json:"unreadable"`
	Job        jsontext.Value `json:"job"`
	Reply      *struct {
		Status    int            `json:"status"`
		Headers   jsontext.Value `json:"headers"`
		Text      string         `json:"body"`
		Bytes     []byte         `json:"body_base64"`
		Truncated bool           `json:"truncated"`
	} `json:"reply"`
}

// anyText reads what appendText writes.
type anyText string

func (t *anyText) UnmarshalJSON(value []byte) error {
	text, err := decodeText("", value)
	*t = anyText(text)
	return err
}

// ParseLetter reads what Letter.AppendJSON wrote. The job in it is not validated, since that may be
// why it is a letter. The letter does not alias data.
func ParseLetter(data []byte) (Letter, error) {
	var s storedLetter
	err := json.Unmarshal(data, &s, asGiven)
	switch {
	case s.Version > letterVersion:
		return Letter{}, fmt.Errorf("dead letter of version %d: %w", s.Version, ErrNewerFormat)
	case err != nil:
		return Letter{}, fmt.Errorf("reading a dead letter: %w", err)
	case s.Version != letterVersion:
		return Letter{}, errors.New("not a dead letter: it has no version")
	}
	l := Letter{
		At: s.Time, Route: string(s.Route), Reason: s.Reason, Class: s.Class, Attempts: s.Attempts,
		Error: string(s.Error), Anonymous: s.Anonymous, Unreadable: s.Unreadable,
	}
	if l.Job, err = decodeJob(s.Job); err != nil {
		return Letter{}, fmt.Errorf("reading a dead letter's job: %w", err)
	}
	if r := s.Reply; r != nil {
		l.Reply = &Reply{Status: r.Status, Body: append(r.Bytes, r.Text...), Truncated: r.Truncated}
		if r.Headers != nil {
			if l.Reply.Headers, err = decodeHeaders(r.Headers); err != nil {
				return Letter{}, fmt.Errorf("reading a dead letter's reply: %w", err)
			}
		}
	}
	return l, nil
}

// DamagedLetter stands in for a stored letter that cannot be read, so that it can still be listed
// and purged. The store sets its Position and At.
func DamagedLetter(route, id string, data []byte, cause error) Letter {
	return Letter{
		Route: route, Reason: Invalid, Class: Failed, Unreadable: true, Error: cause.Error(),
		Job: Job{ID: id, Body: append([]byte(nil), data...)},
	}
}
