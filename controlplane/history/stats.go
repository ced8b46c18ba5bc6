package history

import (
	"context"
	"encoding/binary"
	"maps"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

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

// histogram is pairs of a step and its count, as varints, in the order of the steps.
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

func (c *Counts) count(a *Attempt) {
	step := min(math.Round(stepsPerDoubling*math.Log2(float64(max(a.DurationMS, 1)))), histogramSteps-1)
	one := Counts{Total: 1, latencies: histogram{byte(step), 1}}
	if a.Status == Succeeded {
		one.Succeeded = 1
	}
	c.add(one)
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
}

func (t *tally) place() *model.Place { return &t.Place }
func (t *tally) fields() []any {
	return []any{&t.At, &t.ID, &t.through, &t.Total, &t.Succeeded, (*[]byte)(&t.latencies)}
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

const (
	// keepTallies spans the longest attempt, and then some.
	keepTallies = 3 * minuteMicros
	tallyReads  = 8
)

// counter holds the recent tallies of one partition of the outcomes topic.
//
// A tally depends only on the partition's records up to its last offset. So whoever
// counts gets the same, and of two tallies the larger is the right one.
type counter struct {
	tallies map[model.Place]*tally
	// The counter has seen every attempt since this minute, so it need not ask the store.
	since           int64
	newest, evicted int64
}

// Forget must be called when a partition of the outcomes topic may have had
// another reader.
func (w *Writer) Forget(partition int32) { delete(w.counters, partition) }

func minuteOf(a *Attempt) model.Place {
	return model.Place{At: a.At - a.At%minuteMicros, ID: a.Endpoint}
}

// addTallies can be repeated.
func (w *Writer) addTallies(ctx context.Context, b batch) error {
	if err := w.loadTallies(ctx); err != nil {
		return err
	}
	touched := map[*tally]bool{}
	for i := range w.attempts {
		a := &w.attempts[i]
		t := w.counters[a.partition].tallies[minuteOf(&a.Attempt)]
		if t.Total == 0 || a.offset > t.through {
			t.count(&a.Attempt)
			t.through = a.offset
		}
		if !touched[t] {
			b[tallies], touched[t] = append(b[tallies], t), true
		}
	}
	return nil
}

func (w *Writer) loadTallies(ctx context.Context) error {
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(tallyReads)
	for i := range w.attempts {
		a := &w.attempts[i]
		minute, c := minuteOf(&a.Attempt), w.counters[a.partition]
		if c == nil {
			c = &counter{tallies: map[model.Place]*tally{}, since: minute.At + keepTallies}
			w.counters[a.partition] = c
		}
		c.newest = max(c.newest, minute.At)
		if c.tallies[minute] != nil {
			continue
		}
		t := &tally{Place: minute}
		c.tallies[minute] = t
		if minute.At >= c.since {
			continue
		}
		reads.Go(func() error {
			span := model.Span{Low: model.Place{At: t.At}, High: model.Place{At: t.At + 1}, Limit: 1}
			found, err := scan[tally](ctx, w.h, talliesByEndpoint, span, t.ID)
			if len(found) > 0 {
				*t = found[0]
			}
			return err
		})
	}
	err := reads.Wait()
	if err != nil {
		clear(w.counters)
	}
	return err
}

// evict drops old tallies, which must be stored.
func (c *counter) evict() {
	if oldest := c.newest - keepTallies; oldest > c.evicted {
		maps.DeleteFunc(c.tallies, func(minute model.Place, _ *tally) bool { return minute.At < oldest })
		c.since, c.evicted = max(c.since, oldest), oldest
	}
}
