package capacity

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"text/tabwriter"
)

// Basis is what a line of a plan rests on.
type Basis string

// The bases, from the firmest.
const (
	Measured     Basis = "measured"     // runs cover it
	Calculated   Basis = "calculated"   // it follows from the workload
	Extrapolated Basis = "extrapolated" // from runs at another size, or from a model
)

// Plan is the size of a fleet.
type Plan struct {
	Rate      float64 `json:"rate"`
	Endpoints int     `json:"endpoints"`
	Costs     string  `json:"costs_from"`
	Lines     []Line  `json:"lines"`
}

// Line is one figure of a Plan.
type Line struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Basis Basis   `json:"basis"`
	Note  string  `json:"note"`
}

func (p *Plan) add(name string, value float64, basis Basis, note string) {
	p.Lines = append(p.Lines, Line{name, round(value), basis, note})
}

func round(v float64) float64 {
	if v >= 100 {
		return math.Round(v)
	}
	return math.Round(v*100) / 100
}

func format(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

// WriteTable writes the plan for people to read.
func (p Plan) WriteTable(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(t, "%s attempts a second to %d endpoints, at the costs of %s\n\n", format(p.Rate), p.Endpoints, p.Costs)
	for _, l := range p.Lines {
		fmt.Fprintf(t, "%s\t%s\t%s\t%s\n", l.Name, format(l.Value), l.Basis, l.Note)
	}
	return t.Flush()
}
