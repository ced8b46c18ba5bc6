package history

// Stats and usage are counted here, and not by the store, because every insert may be repeated: after a crash, a
// timeout, or a change of a partition's owner. A sum that the store kept would then count those rows twice.
//
// A row of counts is a function of one partition's records up to an offset, which the row holds. So whoever counts
// gets the same, a record that is read again is known by its offset, and of two rows the later is the right one.
//
// The exception is an event whose timestamp cannot be trusted, which is filed under the clock of its reader. So until
// a reader has passed what was counted before, it also looks for an event's offset in the rows of the other days.
//
// A row changes with nearly every batch, so it is stored less often than the batches are. No offset may be committed
// before the counts up to it are stored.

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"hooklane/internal/model"
)

const (
	// keepTallies spans the longest attempt, and then some.
	keepTallies = 3 * minuteMicros
	// maxHeldUsage bounds the rows of usage in memory, for each source.
	maxHeldUsage = 100_000

	// Counts are stored as often as takes one part in countsShare of the time, and at least every maxCountsDelay.
	countsShare    = 50
	maxCountsDelay = 5 * time.Second
)

// counter holds the recent counts of one source.
type counter struct {
	tallies map[model.Place]*tally    // by minute and endpoint
	usage   map[model.Place]*dayUsage // by day and tenant
	// The counter has seen every attempt since this minute, so it need not ask the store for a tally.
	since           int64
	newest, evicted int64
	// sawUncounted is set by the first record that no reader had counted. Later events need no look at other days.
	sawUncounted bool
}

// counted is what one record adds to the counts.
type counted struct {
	source, offset, at int64
	tenant             string
	attempt            *Attempt     // nil for an event
	bytes              int          // of an event
	stamp              model.Millis // of an event's record
}

func (c *counted) minute() model.Place {
	return model.Place{At: c.at - c.at%minuteMicros, ID: c.attempt.Endpoint}
}

// Forget must be called when a source moves to another reader, after StoreCounts.
func (w *Writer) Forget(source int64) { delete(w.counters, source) }

// count can be repeated.
func (w *Writer) count(ctx context.Context, records []counted) error {
	rows := make([]countRows, len(records))
	for i := range records {
		rows[i] = w.rowsFor(&records[i])
	}
	if err := w.loadCounts(ctx); err != nil {
		return err
	}
	for i := range records {
		w.addToCounts(&records[i], rows[i])
	}
	return nil
}

// countRows are the rows that a record counts in.
type countRows struct {
	counter *counter
	day     *dayUsage
	minute  *tally // nil for an event
	// otherDays are those in which another reader may have counted an event.
	otherDays []*dayUsage
}

// rowsFor creates the rows that are not in memory, and notes those that the store may have.
func (w *Writer) rowsFor(r *counted) (rows countRows) {
	c := w.counters[r.source]
	if c == nil {
		c = &counter{tallies: map[model.Place]*tally{}, usage: map[model.Place]*dayUsage{}, since: r.at + keepTallies}
		w.counters[r.source] = c
	}
	c.newest = max(c.newest, r.at)
	rows.counter, rows.day = c, w.usageRow(c, r, dayOf(r.at))
	if r.attempt == nil {
		if !c.sawUncounted {
			times := w.possibleTimes(r.stamp)
			for day := dayOf(times.from); day.from < times.to; day = dayOf(day.to) {
				rows.otherDays = append(rows.otherDays, w.usageRow(c, r, day))
			}
		}
		return rows
	}
	minute := r.minute()
	if rows.minute = c.tallies[minute]; rows.minute == nil {
		minute.ID = strings.Clone(minute.ID)
		rows.minute = &tally{Place: minute}
		c.tallies[minute] = rows.minute
		if minute.At < c.since {
			w.unloaded[tallies] = append(w.unloaded[tallies], rows.minute)
		}
	}
	return rows
}

func (w *Writer) usageRow(c *counter, r *counted, day period) *dayUsage {
	d := c.usage[model.Place{At: day.from, ID: r.tenant}]
	if d == nil {
		tenant := strings.Clone(r.tenant) // it is part of a whole record
		d = &dayUsage{Place: model.Place{At: day.from, ID: usageID(tenant, r.source)}, tenant: tenant, day: day.from / dayMicros}
		c.usage[model.Place{At: day.from, ID: tenant}] = d
		w.unloaded[usage] = append(w.unloaded[usage], d)
	}
	return d
}

// loadCounts fills the new rows from the store. If it fails, they stay to be loaded.
func (w *Writer) loadCounts(ctx context.Context) error {
	if err := load(ctx, w.h, usageByTenant, w.unloaded[usage], func(d *dayUsage) string { return d.tenant }); err != nil {
		return err
	}
	if err := load(ctx, w.h, talliesByEndpoint, w.unloaded[tallies], func(t *tally) string { return t.ID }); err != nil {
		return err
	}
	clear(w.unloaded)
	return nil
}

// load replaces each of some rows with the stored row that has its place, if there is one.
func load[R any, P rowOf[R]](ctx context.Context, h *History, ix *index, rows []row, keyOf func(P) string) error {
	wanted, keys := map[model.Place]P{}, map[int64][]string{}
	for _, r := range rows {
		wanted[*r.place()], keys[r.place().At] = r.(P), append(keys[r.place().At], keyOf(r.(P)))
	}
	for at, ofTime := range keys {
		ofTime = slices.Compact(slices.Sorted(slices.Values(ofTime)))
		err := lookUp(ctx, h, ix, period{at, at + 1}, nil, ofTime, func(stored P) bool {
			if into := wanted[*stored.place()]; into != nil {
				*into = *stored
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) addToCounts(r *counted, rows countRows) {
	u := Usage{Events: 1, Bytes: int64(r.bytes)}
	if r.attempt != nil {
		u = Usage{Attempts: 1}
		if r.attempt.Status == Succeeded {
			u.Succeeded = 1
		}
	}
	hasIt := func(d *dayUsage) bool { return r.offset < d.next }
	if d := rows.day; !hasIt(d) && !slices.ContainsFunc(rows.otherDays, hasIt) {
		rows.counter.sawUncounted = true
		d.count(r.at, u)
		d.next = r.offset + 1
		if !d.changed {
			d.changed, w.changed[usage] = true, append(w.changed[usage], d)
		}
	}
	if t := rows.minute; t != nil && (t.Total == 0 || r.offset > t.through) {
		t.count(r.attempt)
		t.through = r.offset
		if !t.changed {
			t.changed, w.changed[tallies] = true, append(w.changed[tallies], t)
		}
	}
}

// CountsDue reports whether it is time for StoreCounts.
func (w *Writer) CountsDue() bool { return len(w.changed) == 0 || !time.Now().Before(w.countsDue) }

// StoreCounts stores the stats and the usage of the batches that were stored. If it fails, it may be called again.
func (w *Writer) StoreCounts(ctx context.Context) error {
	if len(w.changed) == 0 {
		return nil
	}
	began := time.Now()
	for _, r := range w.changed[usage] {
		d := r.(*dayUsage)
		d.settle()
		d.changed = false
	}
	for _, r := range w.changed[tallies] {
		t := r.(*tally)
		t.add(Counts{})
		t.changed = false
	}
	if err := w.h.insert(ctx, w.changed); err != nil {
		return err
	}
	clear(w.changed)
	for _, c := range w.counters {
		c.evict()
	}
	w.countsDue = began.Add(min(countsShare*time.Since(began), maxCountsDelay))
	return nil
}

// evict drops old rows, which must be stored.
func (c *counter) evict() {
	if len(c.usage) > maxHeldUsage {
		clear(c.usage)
	}
	oldest := c.newest - c.newest%minuteMicros - keepTallies
	if oldest <= c.evicted {
		return
	}
	maps.DeleteFunc(c.tallies, func(minute model.Place, _ *tally) bool { return minute.At < oldest })
	maps.DeleteFunc(c.usage, func(day model.Place, _ *dayUsage) bool { return day.At+dayMicros < oldest })
	c.since, c.evicted = max(c.since, oldest), oldest
}
