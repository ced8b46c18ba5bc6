// Package plot draws series over time as inline SVG, for a page that needs nothing else to be shown.
package plot

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// The room for the lines, in the units of the SVG.
const width, height = 560.0, 160.0

// Page is a report.
type Page struct {
	Title   string
	Passed  bool
	Summary string // text in columns
	Charts  []Chart
	// From and To are the seconds between which the run measured.
	From, To float64
}

// Chart has a value for each second in each of its series.
type Chart struct {
	Title  string
	Series []Series
}

// Series is one line.
type Series struct {
	Name   string
	Values []float64
}

// Tick is a labelled place on an axis.
type Tick struct {
	At    float64
	Label string
}

// top returns a round number that no value is above.
func (c Chart) top() float64 {
	most := 0.0
	for _, s := range c.Series {
		most = slices.Max(append([]float64{most}, s.Values...))
	}
	return roundUp(max(most, 0.01))
}

func roundUp(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	steps := []float64{1, 2, 4, 6, 8, 10}
	i, _ := slices.BinarySearch(steps, x/power)
	return power * steps[min(i, len(steps)-1)]
}

// X returns where a second is.
func (c Chart) X(second float64) float64 {
	return math.Round(10*width*second/float64(max(len(c.Series[0].Values), 1))) / 10
}

// Points returns a series as a polyline takes it.
func (c Chart) Points(s Series) string {
	var points strings.Builder
	top := c.top()
	for i, v := range s.Values {
		fmt.Fprintf(&points, "%g,%.1f ", c.X(float64(i+1)), height*(1-v/top))
	}
	return points.String()
}

// Levels returns the lines across.
func (c Chart) Levels() (all []Tick) {
	for share := 0.0; share <= 1; share += 0.25 {
		all = append(all, Tick{height * (1 - share), humanize.Commaf(math.Round(1000*share*c.top()) / 1000)})
	}
	return all
}

// Seconds returns the marks along the bottom.
func (c Chart) Seconds() (all []Tick) {
	seconds := float64(len(c.Series[0].Values))
	for at, step := 0.0, roundUp(max(seconds/6, 1)); at <= seconds; at += step {
		all = append(all, Tick{c.X(at), fmt.Sprint(at, " s")})
	}
	return all
}

// Span returns the width of the measured stretch in a chart.
func (p Page) Span(c Chart) float64 { return c.X(p.To - p.From) }

//go:embed page.html
var pageText string

// Write writes the page as HTML.
func (p Page) Write(w io.Writer) error {
	return template.Must(template.New("").Parse(pageText)).Execute(w, p)
}
