package history

import (
	"fmt"
	"testing"
	"time"

	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

func testUsage(t *testing.T, f *fixture) {
	midnight := f.now.UTC().Truncate(day).Add(-20 * day) // no other test has rows this old
	const text = `{"id":"e","type":"t","data":1}`
	// Each writer starts from before where the last one stopped, and one ends before it has stored its counts.
	for _, read := range []struct {
		from, to int
		crash    bool
	}{{0, 20, false}, {20, 35, true}, {10, 45, false}, {0, 5, false}, {45, 60, false}} {
		f.writer = f.NewWriter(f.keys)
		for i := read.from; i < read.to; i++ {
			at := midnight.Add(time.Duration(i-30)*3*time.Minute + time.Second) // from 22:30 to 01:27
			f.readAt(at)
			f.offset = int64(2 * i)
			f.publishFrom(int64(1+i%2), at, text)
			f.report(f.attempt("e", i+1, []int{200, 200, 500}[i%3], at))
		}
		if must(t, f.writer.Store(t.Context(), f.writer.Cut())); !read.crash {
			must(t, f.writer.StoreCounts(t.Context()))
		}
	}
	of := func(events, succeeded int64) Usage {
		return Usage{events, events * int64(len(text)), events, succeeded}
	}
	each, all, err := f.view().Usage(t.Context(), midnight.Add(-time.Hour), time.Hour, 4)
	must(t, err)
	same(t, "hours, and their sum", append(each, all), of(20, 13), of(20, 14), of(10, 6), Usage{}, of(50, 33))

	longer := newFixture(t, f.History)
	longer.tenant = f.tenant + "!"
	longer.report(longer.attempt("e", 1, 200, midnight))
	longer.flush()
	list := func(tenant string) (rows []string) {
		for s := window(midnight.Add(-day), midnight.Add(day), 1); ; {
			s.Rising = true
			page, err := f.Usage(t.Context(), tenancy.Decode(tenant), s)
			must(t, err)
			for _, d := range page.Rows {
				rows = append(rows, fmt.Sprint(dateOf(d.At), d.ID, d.Usage))
			}
			if page.Next == nil {
				return rows
			}
			s = s.Past(*page.Next)
		}
	}
	own := []string{
		fmt.Sprint(dateOf(midnight.Add(-day).UnixMicro()), f.tenant, of(30, 20)), fmt.Sprint(dateOf(midnight.UnixMicro()), f.tenant, of(30, 20)),
	}
	same(t, "its days", list(f.tenant), own...)
	same(t, "all days", list(""), append(own, fmt.Sprint(dateOf(midnight.UnixMicro()), longer.tenant, Usage{Attempts: 1, Succeeded: 1}))...)

	f.keys.keys[f.tenant] = store.DataKey{Deleted: model.MillisOf(midnight.Add(10 * time.Minute))}
	_, all, err = f.view().Usage(t.Context(), midnight.Add(-day), day, 2)
	must(t, err)
	same(t, "after a deletion", []Usage{all}, of(10, 6))
	same(t, "its days after a deletion", list(f.tenant), own...)
	days, err := f.view().Days(t.Context(), window(midnight.Add(-day), midnight.Add(day), 5))
	must(t, err)
	same(t, "the next tenant's days", days.Rows, TenantDay{model.Place{At: midnight.UnixMicro(), ID: f.tenant}, of(10, 6)})
}

func TestAnEventThatIsFiledAnewIsNotCountedAgain(t *testing.T) {
	for name, age := range map[string]time.Duration{"late": 3 * time.Hour, "ancient": 1000 * day, "ahead": -10 * day} {
		f := newFixture(t, open(t, configOf(t, "sqlite")))
		read := f.now.Add(-5 * day).Truncate(day).Add(2 * time.Hour)
		f.readAt(read)
		f.writer.WrittenAfter = func(*stream.Record) (model.Millis, bool) { return model.MillisOf(read), true }
		f.publish("e", read.Add(-age))
		f.flush()
		for _, later := range []time.Duration{time.Second, 2 * day} {
			f.writer, f.offset = f.NewWriter(f.keys), 0 // the last one died before its commit
			f.readAt(read.Add(later))
			f.publish("e", read.Add(-age))
			f.publish("next", read.Add(-age))
			f.flush()
		}
		_, all, err := f.view().Usage(t.Context(), read.Truncate(day).Add(-day), day, 6)
		must(t, err)
		same(t, name, []int64{all.Events}, 2)
	}
}
