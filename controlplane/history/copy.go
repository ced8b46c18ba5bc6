package history

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/task"
)

// copiedTables are in the order of copying. Checkpoints come first, so that a recorder that moves to the
// copy reads again whatever was recorded meanwhile. Sources and labels are made from the events.
var copiedTables = []*table{checkpoints, payloads, events, routings, attempts, deliveries, tallies, usage}

// copyMark says how far a table has been copied from an origin. It is kept in the destination, so that it goes with it.
type copyMark struct {
	origin, table string
	from          int64  // no period that starts before this is left; or finished
	position      string // in that period
	copied        int64  // rows so far
}

const finished = -1

func (*copyMark) place() *model.Place { return new(model.Place) }
func (m *copyMark) appendFields(to []any) []any {
	return append(to, &m.origin, &m.table, &m.from, &m.position, &m.copied)
}

// Origin is what a history can be copied from: a *History or an *Archive.
type Origin interface {
	// open fails if the origin has nothing to copy from.
	open(ctx context.Context, within period) (dumper, error)
}

func (h *History) open(ctx context.Context, _ period) (dumper, error) { return h.store, h.Sync(ctx) }

// Copy describes one run of History.CopyFrom.
type Copy struct {
	Origin Origin
	// Name stands for the origin and the days. A run goes on from where the last with that name stopped.
	Name string
	// Since and Until, if set, limit the copy to the days from one up to the other, which is left out.
	Since, Until time.Time
	// Progress is told how many rows have been read, and about how many there are. That is zero if it is not known.
	Progress func(read, all int64)
	// Patience is how long a store may be out of reach before the run gives up.
	Patience time.Duration
}

// Copied counts the rows of one run.
type Copied struct {
	Stored  int64
	Expired int64 // which the destination would not keep
}

// CopyFrom adds another history's rows, with their payloads still sealed. Rows that are here already stay as they are.
// After a run that has finished, the next starts from the beginning.
func (h *History) CopyFrom(ctx context.Context, c Copy) (Copied, error) {
	run := &copier{Copy: c, to: h, log: h.cfg.Logger, marks: map[string]*copyMark{}}
	run.days = period{0, dayOf(time.Now().Add(maxAhead).UnixMicro()).to}
	if !c.Since.IsZero() {
		run.days.from = dayOf(max(0, c.Since.UnixMicro())).from
	}
	if !c.Until.IsZero() {
		run.days.to = min(run.days.to, dayOf(c.Until.UnixMicro()-1).to)
	}
	err := run.patiently(ctx, run.begin)
	for _, t := range copiedTables {
		// A checkpoint says that all before it is there, which is not so of a copy that ends early.
		if err == nil && (t != checkpoints || c.Until.IsZero()) {
			err = run.copyTable(ctx, t)
		}
	}
	if err == nil {
		err = run.patiently(ctx, run.clearMarks)
	}
	return run.Copied, err
}

type copier struct {
	Copy
	Copied
	from dumper
	to   *History
	log  *slog.Logger
	days period

	marks     map[string]*copyMark // by table
	read, all int64
}

// patiently repeats a step while a store is out of reach, or has too many parts.
func (c *copier) patiently(ctx context.Context, step func(context.Context) error) error {
	for began, warned := time.Now(), false; ; warned = true {
		err := step(ctx)
		if !errors.Is(err, ErrUnavailable) || time.Since(began) >= c.Patience {
			return err
		}
		if !warned {
			c.log.Warn("trying again", "error", err, "for", c.Patience)
		}
		if err := task.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

func (c *copier) begin(ctx context.Context) (err error) {
	if c.from, err = c.Origin.open(ctx, c.days); err != nil {
		return err
	}
	err = lookUp(ctx, c.to, copyMarksByOrigin, always, nil, []string{c.Name}, func(m *copyMark) bool {
		c.marks[m.table] = m
		return true
	})
	c.read, c.all = 0, 0
	for i := 0; i < len(copiedTables) && err == nil; i++ {
		t := copiedTables[i]
		c.marks[t.name] = cmp.Or(c.marks[t.name], &copyMark{origin: c.Name, table: t.name})
		var rows int64
		rows, err = c.from.count(ctx, t, c.days)
		c.read, c.all = c.read+c.marks[t.name].copied, c.all+rows
	}
	return err
}

func (c *copier) copyTable(ctx context.Context, t *table) error {
	var periods []period
	err := c.patiently(ctx, func(ctx context.Context) (err error) {
		periods, err = c.periodsOf(ctx, t)
		return err
	})
	for mark := c.marks[t.name]; mark.from != finished && err == nil; {
		err = c.patiently(ctx, func(ctx context.Context) error { return c.copySome(ctx, t, periods, mark) })
		c.Progress(c.read, c.all)
	}
	return err
}

// periodsOf returns what is to be dumped of a table, in rising order.
func (c *copier) periodsOf(ctx context.Context, t *table) (periods []period, _ error) {
	if t.forever || !c.from.traits().daysApart {
		return []period{c.days}, nil
	}
	wanted := c.days
	if t == deliveries {
		wanted = wanted.withLaterStates()
	}
	starts, err := c.from.days(ctx, t)
	for _, start := range starts {
		if wanted.holds(start) {
			periods = append(periods, dayOf(start))
		}
	}
	return periods, err
}

// withLaterStates adds the days that may hold the states of a period's deliveries. ClickHouse, and so
// an archive of it, keeps each state with the attempt that reported it, which may be days later.
func (p period) withLaterStates() period { return period{p.from, p.to + finalDelay.Microseconds()} }

// copySome copies about one of the destination's batches, and then moves the mark.
func (c *copier) copySome(ctx context.Context, t *table, periods []period, mark *copyMark) error {
	next := *mark
	var read []row
	for bytes := 0; bytes < c.to.store.traits().batchBytes; {
		i := slices.IndexFunc(periods, func(p period) bool { return p.from >= next.from })
		if i < 0 {
			next.from = finished
			break
		}
		if periods[i].from != next.from { // the day in hand may have expired
			next.from, next.position = periods[i].from, ""
		}
		rows, position, err := c.from.dump(ctx, t, periods[i], next.position)
		if err != nil {
			return err
		}
		for _, r := range rows {
			bytes += sizeOf(r)
		}
		rows = slices.DeleteFunc(rows, func(r row) bool { return t == deliveries && !c.days.holds(r.place().At) })
		read, next.position = append(read, rows...), position
		if position == "" {
			next.from = periods[i].to
		}
	}
	next.copied += int64(len(read))
	b := c.batchOf(t, read)
	if err := c.to.insert(ctx, b); err != nil {
		return err
	}
	if err := c.to.insert(ctx, batch{copyMarks: {&next}}); err != nil {
		return err
	}
	*mark = next
	c.read += int64(len(read))
	c.Stored, c.Expired = c.Stored+int64(len(b[t])), c.Expired+int64(len(read)-len(b[t]))
	return nil
}

// batchOf leaves out the rows that have expired, and adds those that follow from events.
func (c *copier) batchOf(t *table, rows []row) batch {
	b, horizon, known := batch{}, c.to.cfg.horizon(t), map[source]bool{}
	for _, r := range rows {
		if !t.forever && r.place().At < horizon {
			continue
		}
		b[t] = append(b[t], r)
		if e, ok := r.(*Event); ok {
			b[labels] = e.appendLabels(b[labels])
			if s := (source{e.Tenant, e.Source}); !known[s] {
				b[sources], known[s] = append(b[sources], &s), true
			}
		}
	}
	return b
}

func (c *copier) clearMarks(ctx context.Context) error {
	b := batch{}
	for _, t := range copiedTables {
		b[copyMarks] = append(b[copyMarks], &copyMark{origin: c.Name, table: t.name})
	}
	return c.to.insert(ctx, b)
}
