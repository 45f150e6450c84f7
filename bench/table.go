//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// none is a figure that a contender does not have.
var none = math.NaN()

type column struct {
	title, format string
	// worst takes the greatest of the repeats, as a promise needs. Other columns take the median.
	worst bool
	// best, unless nil, picks the peer's figure that the shaper's are shown as multiples of.
	best func([]float64) float64
}

var lowest, highest = slices.Min[[]float64], slices.Max[[]float64]

// measure runs one trial, and gives a figure for each column.
type measure func(t *trial) ([]float64, error)

// table runs each back end and each peer in turn, and again for each repeat so that they share
// the machine's moods, and prints the results.
func (b *bench) table(title string, columns []column, peerNames []string, m measure) {
	contenders := slices.Concat(b.backends, peerNames)
	runs, failed := map[string][][]float64{}, map[string]bool{}
	for repeat := range b.repeats {
		for _, name := range contenders {
			if failed[name] {
				continue
			}
			began := time.Now()
			figures, err := b.try(title, name, repeat, m)
			if err != nil {
				failed[name] = true
				b.failures++
				fmt.Fprintf(os.Stderr, "%s, %s: FAILED: %v\n", title, name, err)
				continue
			}
			runs[name] = append(runs[name], figures)
			fmt.Fprintf(os.Stderr, "%s, %s: %.6g in %.1f s\n", title, name, figures, time.Since(began).Seconds())
		}
	}
	rows := make([]row, len(contenders))
	for i, name := range contenders {
		rows[i].name = name
		if !failed[name] {
			rows[i].figures = combine(columns, runs[name])
		}
	}
	fmt.Printf("### %s\n\n%s\n", title, render(columns, rows))
}

type row struct {
	name    string
	figures []float64 // nil where a trial failed
}

func combine(columns []column, runs [][]float64) []float64 {
	figures := make([]float64, len(columns))
	for c := range columns {
		var values []float64
		for _, run := range runs {
			values = append(values, run[c])
		}
		if figures[c] = median(values); columns[c].worst {
			figures[c] = slices.Max(values)
		}
	}
	return figures
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func render(columns []column, rows []row) string {
	var out strings.Builder
	out.WriteString("| |")
	for _, c := range columns {
		out.WriteString(" " + c.title + " |")
	}
	out.WriteString("\n| --- |" + strings.Repeat(" ---: |", len(columns)) + "\n")
	for _, r := range rows {
		ours := slices.Contains(backends, r.name)
		if out.WriteString("| "); ours {
			out.WriteString("shaper, ")
		}
		out.WriteString(r.name + " |")
		for c, col := range columns {
			switch {
			case r.figures == nil:
				out.WriteString(" failed")
			case !math.IsNaN(r.figures[c]):
				fmt.Fprintf(&out, " "+col.format, r.figures[c])
				if ours && col.best != nil {
					out.WriteString(ratio(r.figures[c], c, col.best, rows))
				}
			}
			out.WriteString(" |")
		}
		out.WriteString("\n")
	}
	return out.String()
}

// ratio compares a figure with the best peer's in column c. The floor is a yardstick, not a rival.
func ratio(figure float64, c int, best func([]float64) float64, rows []row) string {
	var names []string
	var values []float64
	for _, r := range rows {
		if _, isPeer := peers[r.name]; isPeer && r.name != "floor" && r.figures != nil && r.figures[c] > 0 {
			names, values = append(names, r.name), append(values, r.figures[c])
		}
	}
	if values == nil {
		return ""
	}
	rival := best(values)
	return fmt.Sprintf(" (%.2f× %s)", figure/rival, names[slices.Index(values, rival)])
}

func (b *bench) printSetting() {
	processor := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); model != nil {
		processor = string(model[1])
	}
	fmt.Printf("%d cores of %s, %s. Jobs of %d bytes. Runs behind each figure: %d. Arguments: `%s`\n\n",
		runtime.NumCPU(), processor, runtime.Version(), b.bodyBytes, b.repeats, strings.Join(os.Args[1:], " "))
}
