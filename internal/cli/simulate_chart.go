package cli

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/simulate"
)

const (
	chartRows   = 6
	chartMargin = 8 // for the scale
	tickEvery   = 10
)

var eighths = []rune(" ▁▂▃▄▅▆▇█")

// drawSeries draws load in, load out on the same scale, and depth.
func drawSeries(to *strings.Builder, report *simulate.Report) {
	series, step := &report.Series, time.Duration(report.Series.Step)
	unit, per := unitOfRate(report)
	in, out := scaled(series.In, per/step.Seconds()), scaled(series.Out, per/step.Seconds())
	rate := report.RatePerSecond * per
	top := max(slices.Max(in), slices.Max(out), rate)
	fmt.Fprintf(to, "Load in, jobs/%s (┄ is the rate; each column is the mean of %s)\n", unit, brief(step))
	drawBars(to, in, top, rate)
	fmt.Fprintf(to, "Load out, requests/%s\n", unit)
	drawBars(to, out, top, rate)

	depths, mark, legend := scaled(series.Depth, 1), float64(report.BackpressureDepth), " (┄ is where backpressure comes on)"
	if top = max(1, slices.Max(depths)); mark == 0 || mark > 2*top {
		mark, legend = 0, ""
	}
	fmt.Fprintf(to, "Depth%s\n", legend)
	drawBars(to, depths, max(top, mark), mark)

	axis, labels := []rune(strings.Repeat("─", len(depths))), ""
	for column := 0; column < len(axis); column += tickEvery {
		axis[column] = '┬'
		labels += fmt.Sprintf("%-*s", tickEvery, brief(time.Duration(column)*step))
	}
	fmt.Fprintf(to, "%*s └%s\n%*s  %s\n", chartMargin, "", string(axis), chartMargin, "", strings.TrimSpace(labels))
}

// drawBars draws a column for each value, and a line at mark unless that is zero.
func drawBars(to *strings.Builder, values []float64, top, mark float64) {
	markRow := int(math.Ceil(mark/top*chartRows)) - 1
	for row := chartRows - 1; row >= 0; row-- {
		cells, label := make([]rune, len(values)), ""
		for i, value := range values {
			height := int(math.Round(value / top * chartRows * 8))
			if value > 0 {
				height = max(height, 1) // a little never looks like nothing
			}
			if cells[i] = eighths[min(max(height-8*row, 0), 8)]; cells[i] == ' ' && row == markRow {
				cells[i] = '┄'
			}
		}
		switch row {
		case chartRows - 1:
			label = figure(top)
		case markRow:
			label = figure(mark)
		}
		fmt.Fprintf(to, "%*s │%s\n", chartMargin, label, strings.TrimRight(string(cells), " "))
	}
}

func scaled(counts []int, by float64) []float64 {
	values := make([]float64, len(counts))
	for i, n := range counts {
		values[i] = float64(n) * by
	}
	return values
}

// unitOfRate returns the unit that the route's rate is written in, or the next above.
func unitOfRate(report *simulate.Report) (name string, seconds float64) {
	if period := time.Duration(report.Outcome.Fullest[0].Length); period >= time.Minute {
		return unitFor(1 / period.Seconds())
	}
	return unitFor(report.RatePerSecond)
}

// unitFor returns the shortest unit in which a rate is at least one, and its seconds.
func unitFor(perSecond float64) (name string, seconds float64) {
	switch {
	case perSecond >= 1:
		return "s", 1
	case perSecond >= 1.0/60:
		return "min", 60
	case perSecond >= 1.0/3600:
		return "h", 3600
	}
	return "day", 86400
}

// figure gives a number to three digits, or whole where it has more.
func figure(n float64) string {
	if n >= 100 {
		return strconv.FormatFloat(n, 'f', 0, 64)
	}
	return strconv.FormatFloat(n, 'g', 3, 64)
}

// brief is span without its zeros, and with milliseconds and days: 4ms, 2h, 3d12h.
func brief[T ~int64](duration T) string {
	const day = 24 * time.Hour
	d := time.Duration(duration)
	switch {
	case d < time.Millisecond:
		return d.Round(time.Microsecond).String()
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d >= 2*day:
		d = d.Round(time.Hour)
		return strings.Replace(fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour), "d0h", "d", 1)
	}
	return strings.Replace(strings.Replace(span(d), "m0s", "m", 1), "h0m", "h", 1)
}
