package history

import (
	"context"
	"encoding/binary"
	"math"
	"time"

	"hooklane/internal/model"
)

const (
	// Each step of the histogram is 2^(1/4) times the one before, from 1 ms to over 30 s.
	// So a percentile is within 9% of the true one.
	stepsPerDoubling = 4
	histogramSteps   = 64

	minuteMicros = int64(time.Minute / time.Microsecond)
)

// Counts sums up some attempts.
type Counts struct {
	Total, Succeeded int64
	latencies        histogram
}

// histogram is pairs of a step and its count, as varints. A stored one has each step once, in their order.
type histogram []byte

func (h histogram) addTo(counts *[histogramSteps]uint64) {
	for len(h) > 1 {
		count, n := binary.Uvarint(h[1:])
		if n <= 0 {
			return
		}
		counts[h[0]%histogramSteps] += count
		h = h[1+n:]
	}
}

func histogramOf(counts *[histogramSteps]uint64) (h histogram) {
	for step, count := range counts {
		if count > 0 {
			h = binary.AppendUvarint(append(h, byte(step)), count)
		}
	}
	return h
}

func (c *Counts) add(other Counts) {
	var counts [histogramSteps]uint64
	c.latencies.addTo(&counts)
	other.latencies.addTo(&counts)
	*c = Counts{c.Total + other.Total, c.Succeeded + other.Succeeded, histogramOf(&counts)}
}

// count leaves the histogram with a pair for each attempt, until the next add.
func (c *Counts) count(a *Attempt) {
	step := min(math.Round(stepsPerDoubling*math.Log2(float64(max(a.DurationMS, 1)))), histogramSteps-1)
	c.latencies = append(c.latencies, byte(step), 1)
	c.Total++
	if a.Status == Succeeded {
		c.Succeeded++
	}
}

// LatencyMS returns the duration that a share of the attempts kept within, or zero if there are none.
func (c *Counts) LatencyMS(share float64) int64 {
	var counts [histogramSteps]uint64
	c.latencies.addTo(&counts)
	left := math.Ceil(share * float64(c.Total))
	for step, count := range counts {
		left -= float64(count)
		if left <= 0 && count > 0 {
			return int64(math.Round(math.Exp2(float64(step) / stepsPerDoubling)))
		}
	}
	return 0
}

// tally is the attempts that an endpoint, which is its ID, started in one minute.
type tally struct {
	model.Place
	Counts
	through int64 // the offset of the last outcome counted, so that none is counted twice
	changed bool  // since it was stored
}

func (t *tally) place() *model.Place { return &t.Place }
func (t *tally) appendFields(to []any) []any {
	return append(to, &t.At, &t.ID, &t.through, &t.Total, &t.Succeeded, (*[]byte)(&t.latencies))
}

// Stats returns an endpoint's counts for each of n periods, and for all of them.
// The start and the period must be whole minutes.
func (h *History) Stats(
	ctx context.Context, endpoint string, start time.Time, period time.Duration, n int,
) (each []Counts, all Counts, err error) {
	const batchRows = 5000
	from, width := start.UnixMicro(), period.Microseconds()
	s := model.Span{Low: model.Place{At: from}, High: model.Place{At: from + int64(n)*width}, Rising: true, Limit: batchRows}
	each = make([]Counts, n)
	for {
		found, err := scan[tally](ctx, h, talliesByEndpoint, s, endpoint)
		for _, t := range found {
			each[(t.At-from)/width].add(t.Counts)
			s.Low.At = t.At + 1
		}
		if err != nil || len(found) < batchRows {
			for _, c := range each {
				all.add(c)
			}
			return each, all, err
		}
	}
}
