package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/history"
)

const maxPeriods = 1500

// StatsQuery selects the periods of the statistics of the endpoint with an ID.
type StatsQuery struct {
	ID       string `path:"id"`
	Interval string `query:"interval" choices:"minute,hour,day" doc:"In UTC; hour by default."`
	Since    string `query:"since" doc:"By default 60 minutes, 24 hours or 30 days before until. The period that holds it counts whole."`
	Until    string `query:"until" doc:"By default now."`
}

// Stats counts an endpoint's attempts, in all and for each period.
type Stats struct {
	Interval string   `json:"interval" enum:"minute,hour,day"`
	Total    Period   `json:"total"`
	Data     []Period `json:"data" nullable:"false" doc:"Newest first."`
}

// Period counts the attempts from a time on.
type Period struct {
	Start       time.Time `json:"start"`
	Attempts    int64     `json:"attempts"`
	Succeeded   int64     `json:"succeeded"`
	Failed      int64     `json:"failed"`
	SuccessRate *float64  `json:"success_rate" doc:"From 0 to 1. Null, like the percentiles, if there were no attempts."`
	P50         *int64    `json:"p50_ms"`
	P95         *int64    `json:"p95_ms"`
	P99         *int64    `json:"p99_ms"`
}

func showPeriod(start time.Time, c *history.Counts) Period {
	return Period{
		Start: start, Attempts: c.Total, Succeeded: c.Succeeded, Failed: c.Total - c.Succeeded,
		SuccessRate: successRate(c.Succeeded, c.Total),
		P50:         orNull(c.LatencyMS(0.5)), P95: orNull(c.LatencyMS(0.95)), P99: orNull(c.LatencyMS(0.99)),
	}
}

func successRate(succeeded, attempts int64) *float64 {
	if attempts == 0 {
		return nil
	}
	return new(float64(succeeded) / float64(attempts))
}

// intervals holds the length of each kind of period, and how many periods are shown by default.
var intervals = map[string]struct {
	length  time.Duration
	periods int
}{
	"minute": {time.Minute, 60},
	"hour":   {time.Hour, 24},
	"day":    {24 * time.Hour, 30},
}

// periods returns the start and the number of the periods that cover the query's window.
func (q StatsQuery) periods(length time.Duration, byDefault int) (start time.Time, n int, _ error) {
	until, err := timeBound{"until", q.Until}.micros(time.Now().UnixMicro() + 1)
	if err != nil {
		return start, 0, err
	}
	last := timeOf(until - 1).Truncate(length)
	since, err := timeBound{"since", q.Since}.micros(last.Add(-time.Duration(byDefault-1) * length).UnixMicro())
	start = timeOf(since).Truncate(length)
	n = int(last.Sub(start)/length) + 1
	switch {
	case err != nil:
	case since >= until:
		err = invalidf("since", "must be before until, which is now by default")
	case start.Unix() < 0 || last.Year() > 9999:
		err = invalidf("since", "and until must be from 1970 to 9999")
	case n > maxPeriods:
		err = invalidf("since", "makes more than %d periods: shorten the window, or lengthen the interval", maxPeriods)
	}
	return start, n, err
}

// Stats returns an endpoint's success rates and latencies.
func (s History) Stats(ctx context.Context, by auth.Caller, q StatsQuery) (Stats, error) {
	return run(ctx, s.core, by, OpGetEndpointStats, q, func(ctx context.Context, c *call) (Stats, error) {
		interval, err := choice("interval", cmp.Or(q.Interval, "hour"), "minute", "hour", "day")
		if err != nil {
			return Stats{}, err
		}
		length := intervals[interval].length
		start, n, err := q.periods(length, intervals[interval].periods)
		id, notOwned := c.Registry.OwnedID(ctx, by.Scope(), q.ID)
		if err := cmp.Or(err, notOwned); err != nil {
			return Stats{}, err
		}
		each, all, err := c.History.Stats(ctx, id, start, length, n)
		shown := Stats{Interval: interval, Total: showPeriod(start, &all)}
		for i := range slices.Backward(each) {
			shown.Data = append(shown.Data, showPeriod(start.Add(time.Duration(i)*length), &each[i]))
		}
		return shown, err
	})
}
