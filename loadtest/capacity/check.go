package capacity

import (
	"errors"
	"fmt"
	"io"
	"math"
	"text/tabwriter"
)

const tolerancePercent = 20

// Prediction is a figure of a run, beside what was predicted from its workload alone.
type Prediction struct {
	Name       string  `json:"name"`
	Predicted  float64 `json:"predicted"`
	Measured   float64 `json:"measured"`
	OffPercent float64 `json:"off_percent"`
}

// Predictions are those of one run.
type Predictions []Prediction

// Predict holds the costs against a run, which they should not have been fitted to.
func (c *Costs) Predict(r *Run) (all Predictions) {
	add := func(name string, predicted, measured float64) {
		offPercent := math.Round(100 * (predicted - measured) / max(measured, 0.01))
		all = append(all, Prediction{name, round(predicted), round(measured), offPercent})
	}
	w, p := r.Workload, poolFor(r.Workload)
	add("node_cores_in_use", c.fleetCores(r.Nodes, w.Rate, p.handshakesPerS), r.Cores.Nodes)
	add("node_memory_mb", c.nodeMB(1/float64(r.Nodes), p.open, w.Endpoints), r.PeakRSSMB)
	add("connections", p.open, r.OpenConnections)
	add("handshake_percent", 100*p.handshakesPerS/w.Rate, r.HandshakePercent)
	return all
}

// Err names the predictions that are too far off.
func (all Predictions) Err() (err error) {
	for _, p := range all {
		if math.Abs(p.OffPercent) > tolerancePercent {
			tooFar := fmt.Errorf("%s is off by %+.0f%%, which is over %d%%", p.Name, p.OffPercent, tolerancePercent)
			err = errors.Join(err, tooFar)
		}
	}
	return err
}

// WriteTable writes the predictions for people to read.
func (all Predictions) WriteTable(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprint(t, "\tpredicted\tmeasured\toff by\n")
	for _, p := range all {
		fmt.Fprintf(t, "%s\t%s\t%s\t%+.0f%%\n", p.Name, format(p.Predicted), format(p.Measured), p.OffPercent)
	}
	return t.Flush()
}
