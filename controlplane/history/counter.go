package history

import (
	"context"
	"maps"

	"golang.org/x/sync/errgroup"

	"hooklane/internal/model"
)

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
	// It has seen every attempt since this minute, so it need not ask the store.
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
		if c.newest = max(c.newest, minute.At); c.tallies[minute] != nil {
			continue
		}
		t := &tally{Place: minute}
		if c.tallies[minute] = t; minute.At >= c.since {
			continue
		}
		reads.Go(func() error {
			found, err := scan[tally](ctx, w.h, talliesByEndpoint, model.Span{Low: model.Place{At: t.At}, High: model.Place{At: t.At + 1}, Limit: 1}, t.ID)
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
