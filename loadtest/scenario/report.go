package scenario

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"hooklane/loadtest/workload"
)

// Report is the result of a run. Its fields are described in docs/contributing/load-testing.md.
type Report struct {
	Scenario string `json:"scenario"`
	Passed   bool   `json:"passed"`
	// Summary, if set, stands for a run in the table of its series.
	Summary string `json:"summary,omitempty"`
	// LeftOut names the faults that the run could not cause, and why.
	LeftOut []string `json:"left_out,omitempty"`
	// Error says why the run could not be finished. Its counts are then zero.
	Error string `json:"error,omitempty"`
	// Exits counts the processes of Hooklane that ended by themselves. The first ends its run.
	Exits int `json:"exits"`

	Accepted      int `json:"accepted"`
	Refused       int `json:"refused"`
	Unknown       int `json:"unknown"`
	Delivered     int `json:"delivered"`
	Failed        int `json:"failed"`
	Waiting       int `json:"waiting"`
	Lost          int `json:"lost"`
	Duplicates    int `json:"duplicates"`
	BadSignatures int `json:"bad_signatures"`
	BadBodies     int `json:"bad_bodies"`
	Strays        int `json:"strays"`

	Workload  *workload.Workload `json:"workload,omitempty"` // as scaled
	Endpoints int                `json:"endpoints"`
	Nodes     int                `json:"nodes"`
	Pinned    bool               `json:"pinned"`

	DeliveriesPerS   float64 `json:"deliveries_per_s"`
	P50MS            float64 `json:"p50_ms"`
	P99MS            float64 `json:"p99_ms"`
	CPUUSPerDelivery float64 `json:"cpu_us_per_delivery"`
	FloorCPUUS       float64 `json:"floor_cpu_us"`
	CPURatio         float64 `json:"cpu_ratio"`
	NewConnections   int     `json:"new_connections"`
	PeakRSSMB        float64 `json:"peak_rss_mb"`

	AttemptsPerS           float64 `json:"attempts_per_s"`
	CPUUSPerAttempt        float64 `json:"cpu_us_per_attempt"`
	ConventionalCPUUS      float64 `json:"conventional_cpu_us,omitempty"`
	HandshakePercent       float64 `json:"handshake_percent"`
	OpenConnections        int     `json:"open_connections"`
	SystemCPUUS            float64 `json:"system_cpu_us_per_delivery,omitempty"`
	BrokerBytesPerDelivery float64 `json:"broker_bytes_per_delivery,omitempty"`
	HistoryStore           string  `json:"history_store,omitempty"`
	HistoryBytesPerAttempt float64 `json:"history_bytes_per_attempt,omitempty"`
	SerialShare            float64 `json:"serial_share,omitempty"`
	Busiest                string  `json:"busiest_goroutine,omitempty"`
	Cores                  Cores   `json:"cores"`
	Limit                  string  `json:"limit"`

	Measured [2]float64 `json:"measured_s"` // where in the timeline
	Timeline []Second   `json:"timeline,omitempty"`

	Figures []Figure `json:"figures"`
	Checks  []Check  `json:"checks"`

	Runs []*Report `json:"runs,omitempty"` // of a series
}

// Figure is a measurement that has no bound: one value, or a series.
type Figure struct {
	Name   string    `json:"name"`
	Values []float64 `json:"values"`
}

// Check is a measurement and its bounds.
type Check struct {
	Name     string   `json:"name"`
	Measured float64  `json:"measured"`
	Min      *float64 `json:"min,omitempty"`
	Max      *float64 `json:"max,omitempty"`
	Passed   bool     `json:"passed"`
}

func (r *Report) note(name string, values ...float64) {
	f := Figure{Name: name, Values: make([]float64, len(values))}
	for i, v := range values {
		f.Values[i] = round(v)
	}
	r.Figures = append(r.Figures, f)
}

func (r *Report) atMost(name string, measured, most float64) {
	r.Checks = append(r.Checks, Check{name, round(measured), nil, new(round(most)), measured <= most})
}

func (r *Report) atLeast(name string, measured, least float64) {
	r.Checks = append(r.Checks, Check{name, round(measured), new(round(least)), nil, measured >= least})
}

func (r *Report) between(name string, measured, least, most float64) {
	passed := least <= measured && measured <= most
	r.Checks = append(r.Checks, Check{name, round(measured), new(round(least)), new(round(most)), passed})
}

// Err names the checks that failed, if any did.
func (r *Report) Err() error {
	var failed []string
	for _, c := range r.Checks {
		if !c.Passed {
			failed = append(failed, fmt.Sprintf("%s is %s, not %s", c.Name, format(c.Measured), c.bound()))
		}
	}
	if failed == nil {
		return nil
	}
	return fmt.Errorf("%s failed: %s", r.Scenario, strings.Join(failed, "; "))
}

func (c Check) bound() string {
	switch {
	case c.Min == nil:
		return "at most " + format(*c.Max)
	case c.Max == nil:
		return "at least " + format(*c.Min)
	default:
		return format(*c.Min) + " to " + format(*c.Max)
	}
}

// WriteTable writes the report for people to read.
func (r *Report) WriteTable(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(t, "scenario\t%s\n", r.Scenario)
	fmt.Fprintf(t, "events\t%d accepted, %d refused, %d unknown\n", r.Accepted, r.Refused, r.Unknown)
	fmt.Fprintf(t, "deliveries\t%d delivered, %d duplicates, %d failed, %d waiting, %d lost\n", r.Delivered,
		r.Duplicates, r.Failed, r.Waiting, r.Lost)
	for _, fault := range r.LeftOut {
		fmt.Fprintf(t, "LEFT OUT\t%s\n", fault)
	}
	if r.Runs == nil && r.Error == "" {
		r.writeCost(t)
	}
	for _, run := range r.Runs {
		result := "ok"
		if err := run.Err(); err != nil {
			result = err.Error()
		}
		counts := fmt.Sprintf("%d accepted, %d duplicates, %d lost", run.Accepted, run.Duplicates, run.Lost)
		fmt.Fprintf(t, "%s\t%s: %s\n", run.Scenario, cmp.Or(run.Summary, counts), result)
	}
	for _, f := range r.Figures {
		fmt.Fprintf(t, "%s\t%s\n", f.Name, format(f.Values...))
	}
	fmt.Fprint(t, "\ncheck\tmeasured\tbound\tresult\n")
	for _, c := range r.Checks {
		result := "ok"
		if !c.Passed {
			result = "FAILED"
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%s\n", c.Name, format(c.Measured), c.bound(), result)
	}
	return t.Flush()
}

func (r *Report) writeCost(t io.Writer) {
	fmt.Fprintf(t, "rate\t%.0f deliveries/s, %.0f attempts/s\n", r.DeliveriesPerS, r.AttemptsPerS)
	fmt.Fprintf(t, "latency\tp50 %.1f ms, p99 %.1f ms\n", r.P50MS, r.P99MS)
	if r.Nodes > 0 {
		fmt.Fprintf(t, "CPU\t%.1f µs a delivery, %.1f µs an attempt\n", r.CPUUSPerDelivery, r.CPUUSPerAttempt)
		fmt.Fprintf(t, "memory\t%.0f MB at its peak\n", r.PeakRSSMB)
	}
	if r.Busiest != "" {
		fmt.Fprintf(t, "serial share\t%s, in %s\n", format(r.SerialShare), r.Busiest)
	}
	compare := func(baseline string, us float64) {
		if us > 0 {
			fmt.Fprintf(t, "%s\t%.1f µs; the node takes %.2f times that\n", baseline, us, r.CPUUSPerDelivery/us)
		}
	}
	compare("wire floor", r.FloorCPUUS)
	compare("conventional sender", r.ConventionalCPUUS)
	if r.SystemCPUUS > 0 && r.FloorCPUUS > 0 {
		fmt.Fprintf(t, "whole system\t%.1f µs a delivery, or %.2f times the wire floor\n", r.SystemCPUUS, r.SystemCPUUS/r.FloorCPUUS)
	}
	if r.BrokerBytesPerDelivery > 0 {
		fmt.Fprintf(t, "brokers\t%.0f bytes a delivery stay, besides the events\n", r.BrokerBytesPerDelivery)
	}
	if r.HistoryBytesPerAttempt > 0 {
		fmt.Fprintf(t, "history\t%.0f bytes an attempt, with payloads, in %s\n", r.HistoryBytesPerAttempt, r.HistoryStore)
	}
	fmt.Fprintf(t, "connections\t%d opened while measuring, for %.1f%% of the attempts; %d open at the end\n",
		r.NewConnections, r.HandshakePercent, r.OpenConnections)
	c := r.Cores
	fmt.Fprintf(t, "cores\tnodes %.2f, API and recorder %.2f, generator %.2f, receivers %.2f, broker and others %.2f\n",
		c.Nodes, c.Control, c.Generator, c.Receivers, c.Others)
	fmt.Fprintf(t, "limit\t%s\n", r.Limit)
}

func format(values ...float64) string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = strconv.FormatFloat(v, 'f', -1, 64)
	}
	return strings.Join(texts, " ")
}

func round(v float64) float64  { return math.Round(v*100) / 100 }
func round3(v float64) float64 { return math.Round(v*1000) / 1000 }

// ratio gives zero where there is nothing to divide by, since JSON has no NaN.
func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
func megabytes(bytes int64) float64        { return float64(bytes) / (1 << 20) }
