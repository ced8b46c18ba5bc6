package capacity

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"hooklane/loadtest/workload"
)

// reference holds the runs that docs/design/performance.md describes, cut down to the fields of a Run.
//
//go:embed reference.jsonl
var reference []byte

// Run is the part of a scenario's JSON report that a plan needs.
type Run struct {
	Scenario         string             `json:"scenario"`
	Workload         *workload.Workload `json:"workload"`
	Endpoints        int                `json:"endpoints"`
	Nodes            int                `json:"nodes"`
	AttemptsPerS     float64            `json:"attempts_per_s"`
	HandshakePercent float64            `json:"handshake_percent"`
	OpenConnections  float64            `json:"open_connections"`
	PeakRSSMB        float64            `json:"peak_rss_mb"`
	HistoryStore     string             `json:"history_store"`
	Cores            struct {
		Nodes float64 `json:"nodes"`
	} `json:"cores"`
	Figures []struct {
		Name   string    `json:"name"`
		Values []float64 `json:"values"`
	} `json:"figures"`
	Checks []struct {
		Name     string  `json:"name"`
		Measured float64 `json:"measured"`
	} `json:"checks"`
}

// figure returns zero for a figure that the run lacks.
func (r *Run) figure(name string) float64 {
	for _, f := range r.Figures {
		if f.Name == name && len(f.Values) > 0 {
			return f.Values[0]
		}
	}
	return 0
}

// recordedPerS returns zero unless the run measured a history store.
func (r *Run) recordedPerS() float64 {
	for _, c := range r.Checks {
		if _, known := referenceStores()[r.HistoryStore]; known && c.Name == "recorded_attempts_per_s" {
			return c.Measured
		}
	}
	return 0
}

func (r *Run) handshakesPerS() float64 { return r.AttemptsPerS * r.HandshakePercent / 100 }

// ReadRuns reads reports of the scenarios peak and record.
func ReadRuns(path string) ([]Run, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	runs, err := decodeRuns(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not the output of `run peak --json`: %w", path, err)
	}
	for _, r := range runs {
		if r.Scenario == "record" && r.recordedPerS() > 0 {
			continue
		}
		if r.Scenario != "peak" || r.Workload == nil {
			return nil, fmt.Errorf("%s is a report of %q, not of peak, or of record without --faults", path, r.Scenario)
		}
		if r.Nodes == 0 || r.Cores.Nodes <= 0 || r.AttemptsPerS <= 0 || r.PeakRSSMB <= 0 {
			return nil, fmt.Errorf("%s does not say what the nodes used: with --target, give --node-ops too", path)
		}
		if err := r.Workload.Check(); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return runs, nil
}

func decodeRuns(text []byte) (runs []Run, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var r Run
		switch err := decoder.Decode(&r); {
		case errors.Is(err, io.EOF) && len(runs) > 0:
			return runs, nil
		case err != nil:
			return nil, err
		}
		runs = append(runs, r)
	}
}
