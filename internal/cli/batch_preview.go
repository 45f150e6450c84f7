package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/egressshaper/egress-shaper/internal/batch"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// printPreview prints a dry run. The URL of a job comes from locate, and hidden names the headers
// that are added as it is sent.
func printPreview(to io.Writer, p *batch.Preview, locate func(*queue.Job) string, hidden []string) error {
	var lines []string
	for _, row := range p.First {
		job := &row.Job
		heading := fmt.Sprint("# line ", row.Line)
		if job.ID != "" {
			heading += ", id " + job.ID
		}
		if job.Key != "" {
			heading += ", key " + job.Key
		}
		if job.Cost != 0 {
			heading += fmt.Sprint(", cost ", job.Cost)
		}
		lines = append(lines, heading, cmp.Or(job.Method, http.MethodPost)+" "+locate(job))
		for _, h := range job.Headers {
			if queue.IsCredential(h.Name) {
				h.Value = route.Mask
			}
			lines = append(lines, h.Name+": "+h.Value)
		}
		for _, name := range hidden {
			lines = append(lines, name+": "+route.Mask)
		}
		if !utf8.Valid(job.Body) {
			lines = append(lines, "("+count(len(job.Body), "byte")+")")
		} else if len(job.Body) > 0 {
			lines = append(lines, shorten(string(job.Body), 2000))
		}
		lines = append(lines, "")
	}
	ending := "Dry run: " + count(p.Requests, "request") + " would be sent"
	if p.Takes >= 0 && p.Requests > 0 {
		ending += ", taking about " + span(p.Takes)
	}
	if p.Earlier > 0 {
		ending += fmt.Sprintf("; an earlier run finished %d of the %d rows", p.Earlier, p.Total)
	}
	_, err := fmt.Fprintln(to, safeLines(strings.Join(append(lines, ending+"."), "\n")))
	return err
}
