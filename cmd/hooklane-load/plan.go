package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"

	"hooklane/loadtest/capacity"
	"hooklane/loadtest/workload"
)

type planCommand struct {
	Rate      float64  `placeholder:"N" help:"Attempts a second at the peak. By default the workload's."`
	Endpoints int      `placeholder:"N" help:"By default the workload's."`
	Workload  string   `type:"existingfile" placeholder:"FILE" help:"A YAML file. By default the load that Hooklane is sized for."`
	Measured  []string `type:"existingfile" placeholder:"FILE" help:"What run peak --json printed on your own machines. Repeatable."`
	Check     string   `type:"existingfile" placeholder:"FILE" help:"In place of a plan, predict such a run from its workload, and fail if that is over 20% off."`
	JSON      bool     `help:"Print JSON in place of the table."`

	Fleet capacity.Fleet `embed:""`
}

func (c *planCommand) Run() error {
	var own []capacity.Run
	for _, path := range c.Measured {
		runs, err := capacity.ReadRuns(path)
		if err != nil {
			return err
		}
		own = append(own, runs...)
	}
	costs, err := capacity.Fit(own)
	if err != nil {
		return err
	}
	if c.Check != "" {
		return c.check(costs)
	}
	w, err := workload.Load(c.Workload)
	if err != nil {
		return err
	}
	w.Rate, w.Endpoints = cmp.Or(c.Rate, w.Rate), cmp.Or(c.Endpoints, w.Endpoints)
	if err := errors.Join(w.Check(), c.Fleet.Check()); err != nil {
		return err
	}
	return printResult(costs.Plan(&w, c.Fleet), c.JSON)
}

func (c *planCommand) check(costs *capacity.Costs) error {
	runs, err := capacity.ReadRuns(c.Check)
	for _, run := range runs {
		predictions := costs.Predict(&run)
		err = errors.Join(err, printResult(predictions, c.JSON), predictions.Err())
	}
	return err
}

type result interface{ WriteTable(io.Writer) error }

func printResult(r result, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(r)
	}
	return r.WriteTable(os.Stdout)
}

type workloadCommand struct{}

func (workloadCommand) Run() error {
	_, err := os.Stdout.WriteString(workload.Peak)
	return err
}
