// Package board defines the notes that nodes leave for a route's owner, and that it leaves for them.
package board

import (
	"encoding/json"
	"strings"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	pausedName   = "paused"
	reportName   = "report"
	cancelPrefix = "cancel/"
)

// Board is what a route's notes say.
type Board struct {
	Paused bool
	// Cancels are the positions of the jobs whose producers want them back.
	Cancels []queue.Position
	// Report is the owner's latest, with its waits counted from now. It is nil where there is none.
	Report *route.Report
}

// Read picks its notes out of a route's state, and ignores all others.
func Read(state queue.State) Board {
	var b Board
	for _, note := range state.Board {
		switch {
		case note.Name == pausedName:
			b.Paused = true
		case note.Name == reportName:
			if report := new(route.Report); json.Unmarshal(note.Value, report) == nil {
				report.Age(max(0, state.Now.Sub(note.At)))
				b.Report = report
			}
		case strings.HasPrefix(note.Name, cancelPrefix):
			if position, err := queue.ParsePosition(note.Name[len(cancelPrefix):]); err == nil {
				b.Cancels = append(b.Cancels, position)
			}
		}
	}
	return b
}

// Pause returns the note that pauses or resumes a route.
func Pause(paused bool) queue.Note { return flag(pausedName, paused) }

// Cancel returns the note that asks the owner to cancel a job, or that withdraws the request.
// The owner withdraws it when the job has finished, in whatever way.
func Cancel(position queue.Position, wanted bool) queue.Note {
	return flag(cancelPrefix+position.String(), wanted)
}

// Publish returns the note that carries the owner's report.
func Publish(report *route.Report) (queue.Note, error) {
	value, err := json.Marshal(report)
	return queue.Note{Name: reportName, Value: value}, err
}

func flag(name string, set bool) queue.Note {
	if set {
		return queue.Note{Name: name, Value: []byte{'1'}}
	}
	return queue.Note{Name: name}
}
