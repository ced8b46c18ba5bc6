package portal

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"hooklane/controlplane/service"
)

// chart is drawn in a box that is one unit wide for each period, and 100 high.
type chart struct {
	Title, Figure string
	Top           string // what the top of the box stands for
	From          time.Time
	Marks         []mark
	Notes         []note // one for each period, oldest first
}

// mark is one series, as the data of an SVG path.
type mark struct{ Name, Class, Path string }

type note struct {
	Start time.Time
	Text  string
}

func oldestFirst(s service.Stats) []service.Period {
	periods := slices.Clone(s.Data)
	slices.Reverse(periods)
	return periods
}

func notes(periods []service.Period, describe func(service.Period) string) (all []note) {
	for _, p := range periods {
		text := "no attempts"
		if p.Attempts > 0 {
			text = describe(p)
		}
		all = append(all, note{p.Start, text})
	}
	return all
}

// volumeChart draws the attempts of each period, with the failed attempts on top.
func volumeChart(s service.Stats) chart {
	periods := oldestFirst(s)
	top := roundUp(periods, func(p service.Period) int64 { return p.Attempts })
	var succeeded, failed strings.Builder
	for x, p := range periods {
		low, high := 100*float64(p.Succeeded)/float64(top), 100*float64(p.Failed)/float64(top)
		fmt.Fprintf(&succeeded, "M%d.1 100v-%.1fh.8V100z", x, low)
		fmt.Fprintf(&failed, "M%d.1 %.1fv-%.1fh.8v%.1[3]fz", x, 100-low, high)
	}
	describe := func(p service.Period) string { return fmt.Sprintf("%d succeeded, %d failed", p.Succeeded, p.Failed) }
	return chart{
		Title: "Attempts", Figure: humanize.Comma(s.Total.Attempts), Top: humanize.Comma(top), From: s.Total.Start,
		Marks: []mark{{"succeeded", "bars good", succeeded.String()}, {"failed", "bars bad", failed.String()}},
		Notes: notes(periods, describe),
	}
}

// charts returns the charts of an endpoint's page.
func charts(s service.Stats) []chart {
	periods := oldestFirst(s)
	rate := func(p service.Period) float64 { return valueOf(p.SuccessRate) }
	success := chart{
		Title: "Success rate", Figure: percent(rate(s.Total)), Top: "100%", From: s.Total.Start,
		Marks: []mark{{"of attempts", "line good", line(periods, rate, 1)}},
		Notes: notes(periods, func(p service.Period) string { return percent(rate(p)) }),
	}
	median := func(p service.Period) int64 { return valueOf(p.P50) }
	p95 := func(p service.Period) int64 { return valueOf(p.P95) }
	describe := func(p service.Period) string { return "median " + millis(median(p)) + ", 95% within " + millis(p95(p)) }
	top := roundUp(periods, p95)
	latency := chart{
		Title: "Response time", Figure: millis(median(s.Total)), Top: millis(top), From: s.Total.Start,
		Marks: []mark{
			{"95% within", "line faint", line(periods, p95, top)},
			{"median", "line accent", line(periods, median, top)},
		},
		Notes: notes(periods, describe),
	}
	if s.Total.Attempts == 0 {
		success.Figure, latency.Figure = "–", "–"
	}
	return []chart{volumeChart(s), success, latency}
}

// line breaks where there were no attempts. A period between two such gaps is drawn as a dash.
func line[N int64 | float64](periods []service.Period, value func(service.Period) N, top N) string {
	var path strings.Builder
	for x, p := range periods {
		if p.Attempts == 0 {
			continue
		}
		first := x == 0 || periods[x-1].Attempts == 0
		last := x == len(periods)-1 || periods[x+1].Attempts == 0
		segment := "L%d.5 %.1f"
		if first && last {
			segment = "M%d.1 %.1fh.8"
		} else if first {
			segment = "M%d.5 %.1f"
		}
		fmt.Fprintf(&path, segment, x, 100-100*float64(value(p))/float64(top))
	}
	return path.String()
}

// roundUp returns the least of 2, 4, 6, 8, 10, 20… that no period exceeds.
func roundUp(periods []service.Period, value func(service.Period) int64) int64 {
	most := 1.0
	for _, p := range periods {
		most = max(most, float64(value(p)))
	}
	step := 2 * math.Pow(10, math.Floor(math.Log10(most)))
	return int64(math.Ceil(most/step) * step)
}
