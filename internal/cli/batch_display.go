package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/egressshaper/egress-shaper/internal/batch"
)

const (
	barCells = 20
	// Off a terminal, lines start firstLineAfter apart and spread out to lineEvery.
	firstLineAfter = time.Second
	lineEvery      = 30 * time.Second
)

// batchDisplay shows a batch's progress: as a bar on a terminal, and otherwise as a line now and then.
type batchDisplay struct {
	to io.Writer
	// columns returns zero where the output is not a terminal.
	columns func() int

	mu sync.Mutex
	// drawn is the length of the bar that is on the screen.
	drawn int
	// The next line is due gap after printed, or sooner for a hold other than the one told.
	printed time.Time
	gap     time.Duration
	told    string
}

func newBatchDisplay(to io.Writer) *batchDisplay {
	columns := func() (width int) {
		if file, ok := to.(*os.File); ok {
			width, _, _ = term.GetSize(int(file.Fd())) // fails for what is not a terminal
		}
		return max(0, width)
	}
	return &batchDisplay{to: to, columns: columns, printed: time.Now(), gap: firstLineAfter}
}

// Note prints a line that stays.
func (d *batchDisplay) Note(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.erase()
	fmt.Fprintln(d.to, safe(text))
}

// Write takes a line of the engine's log.
func (d *batchDisplay) Write(line []byte) (int, error) {
	d.Note(strings.TrimSpace(string(line)))
	return len(line), nil
}

func (d *batchDisplay) Show(p batch.Progress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	text, columns, since := describeProgress(&p), d.columns(), time.Since(d.printed)
	newHold := p.Hold != "" && p.Hold != d.told && since >= firstLineAfter
	if newHold || columns == 0 && since >= d.gap {
		d.erase()
		if p.Hold != "" {
			text = strings.TrimSuffix(text+": "+shorten(p.Detail, 300), ": ")
		}
		fmt.Fprintln(d.to, safe(text))
		d.printed, d.gap, d.told = time.Now(), min(2*d.gap, lineEvery), p.Hold
		return
	}
	if columns < 10 {
		return
	}
	if p.Total > 0 {
		filled := min(barCells, barCells*p.Done()/p.Total)
		text = "[" + strings.Repeat("#", filled) + strings.Repeat("-", barCells-filled) + "] " + text
	}
	text = shorten(text, columns-1)
	fmt.Fprintf(d.to, "\r%-*s", min(d.drawn, columns-1), text)
	d.drawn = len(text)
}

func (d *batchDisplay) clear() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.erase()
}

func (d *batchDisplay) erase() {
	if d.drawn > 0 {
		fmt.Fprintf(d.to, "\r%*s\r", d.drawn, "")
	}
	d.drawn = 0
}

func describeProgress(p *batch.Progress) string {
	text := fmt.Sprint(p.Done(), " done")
	if p.Total > 0 {
		text = fmt.Sprintf("%d/%d (%d%%)", p.Done(), p.Total, 100*p.Done()/p.Total)
	}
	if p.Failed > 0 {
		text += fmt.Sprintf(", %d failed", p.Failed)
	}
	if p.Rate >= 1 {
		text += fmt.Sprintf(", %.1f/s", p.Rate)
	} else if p.Rate > 0 {
		text += fmt.Sprintf(", %.1f/min", 60*p.Rate)
	}
	if p.Left > 0 && (p.Hold == "" || p.Rate > 0) {
		text += ", " + max(time.Second, p.Left.Round(time.Second)).String() + " left"
	}
	if p.Hold != "" {
		text += "; " + p.Hold
	}
	return text
}
