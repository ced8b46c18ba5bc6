package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"

	"hooklane/loadtest/capacity"
	"hooklane/loadtest/workload"
)

// leastRate is that of a workload. The smallest fleet carries far more.
const leastRate = 2

type planCommand struct {
	Rate         count    `placeholder:"N" xor:"rate" help:"Attempts a second at the peak. By default the workload's."`
	EventsPerDay count    `placeholder:"N" xor:"rate" help:"In place of --rate, such as 500M or 20,000,000."`
	Endpoints    count    `placeholder:"N" help:"By default the workload's."`
	Workload     string   `type:"existingfile" placeholder:"FILE" help:"A YAML file. By default the load that Hooklane is sized for."`
	Measured     []string `type:"existingfile" placeholder:"FILE" help:"What run peak --json or run record --json printed on your own machines. Repeatable."`
	Check        string   `type:"existingfile" placeholder:"FILE" help:"In place of a plan, predict such a run from its workload, and fail if that is over 20% off."`
	JSON         bool     `help:"Print JSON in place of the table."`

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
	w.Rate, w.Endpoints = cmp.Or(float64(c.Rate), w.Rate), cmp.Or(int(min(c.Endpoints, math.MaxInt32)), w.Endpoints)
	if c.EventsPerDay > 0 && w.Check() == nil {
		capacity.SetEventsPerDay(&w, float64(c.EventsPerDay))
		w.Rate = max(w.Rate, leastRate)
	}
	if err := errors.Join(w.Check(), c.Fleet.Check()); err != nil {
		return err
	}
	plan := costs.Plan(&w, c.Fleet)
	return errors.Join(printResult(plan, c.JSON), plan.Err())
}

// count is a large number as people write it.
type count float64

var countPattern = regexp.MustCompile(`^(\d+|\d{1,3}(?:[,_ ]\d{3})+)((?:\.\d+)?(?:e\d+)?) ?(k|m|million|b|bn|billion)?$`)

func (c *count) UnmarshalText(text []byte) error {
	parts := countPattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(string(text))))
	if parts == nil {
		return fmt.Errorf("%q must be a number such as 500000000, 500,000,000 or 500M", text)
	}
	n, err := strconv.ParseFloat(strings.NewReplacer(",", "", "_", "", " ", "").Replace(parts[1])+parts[2], 64)
	units := map[string]float64{"": 1, "k": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9}
	if *c = count(n * units[parts[3]]); err != nil || *c < 1 {
		return fmt.Errorf("%q must be at least 1", text)
	}
	return nil
}

func (c *planCommand) check(costs *capacity.Costs) error {
	runs, err := capacity.ReadRuns(c.Check)
	for _, run := range runs {
		if run.Workload == nil {
			return errors.New("--check takes a report of peak")
		}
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
