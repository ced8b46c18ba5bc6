package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hooklane/controlplane/history"
)

const maxPeriods = 1500

type statsRequest struct {
	Tenant   string `header:"Hooklane-Tenant"`
	ID       string `path:"id"`
	Interval string `query:"interval" doc:"minute, hour (the default) or day, in UTC."`
	Since    string `query:"since" doc:"By default 60 minutes, 24 hours or 30 days before until. The period that holds it counts whole."`
	Until    string `query:"until" doc:"By default now."`
}

type Stats struct {
	Interval string   `json:"interval" enum:"minute,hour,day"`
	Total    Period   `json:"total"`
	Data     []Period `json:"data" nullable:"false" doc:"Newest first."`
}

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
	p := Period{
		Start: start, Attempts: c.Total, Succeeded: c.Succeeded, Failed: c.Total - c.Succeeded,
		P50: orNull(c.LatencyMS(0.5)), P95: orNull(c.LatencyMS(0.95)), P99: orNull(c.LatencyMS(0.99)),
	}
	if c.Total > 0 {
		p.SuccessRate = new(float64(c.Succeeded) / float64(c.Total))
	}
	return p
}

// periods returns n periods of one length that cover the window.
func (in *statsRequest) periods() (start time.Time, length time.Duration, n int, err error) {
	if in.Interval, err = choice("interval", cmp.Or(in.Interval, "hour"), "minute", "hour", "day"); err != nil {
		return start, 0, 0, err
	}
	switch in.Interval {
	case "minute":
		length, n = time.Minute, 60
	case "hour":
		length, n = time.Hour, 24
	default:
		length, n = 24*time.Hour, 30
	}
	until, err := bound{"until", in.Until}.micros(time.Now().UnixMicro() + 1)
	if err != nil {
		return start, 0, 0, err
	}
	last := timeOf(until - 1).Truncate(length)
	since, err := bound{"since", in.Since}.micros(last.Add(-time.Duration(n-1) * length).UnixMicro())
	start = timeOf(since).Truncate(length)
	switch n = int(last.Sub(start)/length) + 1; {
	case err != nil:
	case since >= until:
		err = invalidf("since", "must be before until, which is now by default")
	case start.Unix() < 0 || last.Year() > 9999:
		err = invalidf("since", "and until must be from 1970 to 9999")
	case n > maxPeriods:
		err = invalidf("since", "makes more than %d periods: shorten the window, or lengthen the interval", maxPeriods)
	}
	return start, length, n, err
}

func (s *Server) getStats(ctx context.Context, in *statsRequest) (*reply[Stats], error) {
	start, length, n, err := in.periods()
	if err != nil {
		return nil, err
	}
	if err := s.cfg.Registry.CheckOwner(ctx, scopeOf(in.Tenant), in.ID); err != nil {
		return nil, err
	}
	each, all, err := s.cfg.History.Stats(ctx, in.ID, start, length, n)
	shown := Stats{Interval: in.Interval, Total: showPeriod(start, &all)}
	for i := range slices.Backward(each) {
		shown.Data = append(shown.Data, showPeriod(start.Add(time.Duration(i)*length), &each[i]))
	}
	return &reply[Stats]{shown}, err
}
