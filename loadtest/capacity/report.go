package capacity

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"

	"hooklane/loadtest/workload"

	"github.com/dustin/go-humanize"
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
	Rate         float64            `json:"rate"`
	Endpoints    int                `json:"endpoints"`
	EventsPerDay float64            `json:"events_per_day"`
	Workload     *workload.Workload `json:"workload"`
	History      string             `json:"history"` // the kind of store
	Costs        string             `json:"costs_from"`
	Lines        []Line             `json:"lines"`
	// Problems says which parts cannot carry the load, and which settings would stop the start.
	Problems []string `json:"problems"`
}

func (p *Plan) problem(format string, args ...any) {
	p.Problems = append(p.Problems, fmt.Sprintf(format, args...))
}

// Err names the problems, if there are any.
func (p Plan) Err() error {
	if len(p.Problems) == 0 {
		return nil
	}
	return errors.New("this plan does not work:\n- " + strings.Join(p.Problems, "\n- "))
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
	load, r := p.Workload, &p.Workload.Receivers
	fmt.Fprintf(w, "%s events a day of %.0f bytes, each to %s endpoints of %s.\n",
		humanize.Commaf(p.EventsPerDay), load.MeanBytes(), format(load.FanOut), humanize.Comma(int64(p.Endpoints)))
	fmt.Fprintf(w, "%s attempts a second at the peak, and %.3g%% of that on average. One endpoint gets %.3g%%.\n",
		humanize.Commaf(p.Rate), 100*load.MeanShare, 100*load.Skew.HotShare)
	fmt.Fprintf(w, "Receivers answer in %v; %.3g%% of requests fail, and %.3g%% hang.\n", r.Latency, 100*r.Failures, 100*r.Hangs)
	fmt.Fprintf(w, "The history's store is %s. The costs are those of %s.\n\n", p.History, p.Costs)
	for _, l := range p.Lines {
		fmt.Fprintf(t, "%s\t%s\t%s\t%s\n", l.Name, format(l.Value), l.Basis, l.Note)
	}
	return t.Flush()
}
