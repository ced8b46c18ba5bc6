package history

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hooklane/internal/model"
)

// A table holds one kind of row. The SQL migrations spell the same out.
type table struct {
	name    string
	columns []string
	newRow  func() row
	// update says which of two SQL rows with one key is kept. If empty, the first is.
	update string
	// rank, if set, does the same in Cassandra, where the last would be.
	rank    func(row) int64
	forever bool // its rows have no time
}

// An index finds the rows of a table that agree in the key's columns.
type index struct {
	*table
	name  string
	key   []string
	order []string // of those rows; a Place stands for the first two
	// width, if set, makes it a list, which is read in spans. Cassandra cuts a list
	// into partitions that are this wide in the first column of its order.
	width int64
}

func columns(names string) []string { return strings.Fields(names) }

var (
	events = &table{
		name: "events", newRow: func() row { return new(Event) },
		columns: columns("at_us id tenant event_type created_us endpoint_id content_type wrapped source " +
			"source_offset stamp_ms"),
		rank: func(r row) int64 { return firstWins(r.(*Event).Offset) },
	}
	payloads = &table{
		name: "payloads", newRow: func() row { return new(payload) },
		columns: columns("at_us id tenant sealed source source_offset"),
		rank:    func(r row) int64 { return firstWins(r.(*payload).offset) },
	}
	sources = &table{
		name: "sources", newRow: func() row { return new(source) }, columns: columns("tenant source"), forever: true,
	}
	attempts = &table{
		name: "attempts", newRow: func() row { return new(Attempt) },
		columns: columns(`at_us id tenant endpoint_id event_id status number cause duration_ms egress_ip status_code
			error message location snippet next_ms form checksum`),
	}
	deliveries = &table{
		name: "deliveries", newRow: func() row { return new(Delivery) },
		columns: columns("at_us id tenant endpoint_id event_id event_type status attempts next_ms deadline_ms reason " +
			"version stamp_ms"),
		update: `(id, at_us) DO UPDATE SET ` + highest("attempts", "attempts") + `, ` +
			highest("version", "version", "status", "next_ms", "deadline_ms", "reason"),
	}
	tallies = &table{
		name: "tallies", newRow: func() row { return new(tally) },
		columns: columns("at_us id through total succeeded latencies"),
		update: `(id, at_us) DO UPDATE SET through = excluded.through, total = excluded.total, succeeded = excluded.succeeded,
			latencies = excluded.latencies WHERE excluded.total > tallies.total`,
		rank: func(r row) int64 { return r.(*tally).Total },
	}
	checkpoints = &table{
		name: "checkpoints", newRow: func() row { return new(Checkpoint) }, columns: columns("topic source next_offset"),
		update: `(topic, source) DO UPDATE SET next_offset = excluded.next_offset`, forever: true,
	}
	tables = []*table{sources, payloads, events, attempts, deliveries, tallies, checkpoints} // in the order of writing
)

// firstWins ranks the records of a partition that share a slot, which are a multiple of slotsPerMilli apart.
func firstWins(offset int64) int64 { return -offset / slotsPerMilli }

// highest sets some columns of deliveries from the row that is higher in one.
func highest(by string, set ...string) string {
	const assignment = "%[1]s = CASE WHEN excluded.%[2]s > deliveries.%[2]s THEN excluded.%[1]s ELSE deliveries.%[1]s END"
	for i, column := range set {
		set[i] = fmt.Sprintf(assignment, column, by)
	}
	return strings.Join(set, ", ")
}

const dayMicros = int64(24 * time.Hour / time.Microsecond)

// newIndex takes the names of the key's columns, and of the order's, separated by spaces.
func newIndex(t *table, name, key, order string, width int64) *index {
	return &index{table: t, name: name, key: columns(key), order: columns(order), width: width}
}

var (
	sourcesByTenant      = newIndex(sources, "sources_by_tenant", "tenant", "source", 0)
	payloadsByID         = newIndex(payloads, "payloads_by_id", "tenant id", "at_us", 0)
	eventsByID           = newIndex(events, "events_by_id", "tenant id", "at_us", 0)
	eventsByTime         = newIndex(events, "events_by_time", "tenant", "at_us id", dayMicros)
	eventsByCreation     = newIndex(events, "events_by_creation", "tenant", "created_us id at_us", dayMicros)
	eventsByOffset       = newIndex(events, "events_by_offset", "tenant source", "source_offset id", 1<<19)
	attemptsByEvent      = newIndex(attempts, "attempts_by_event", "tenant event_id", "at_us id", 0)
	attemptsByEndpoint   = newIndex(attempts, "attempts_by_endpoint", "endpoint_id status", "at_us id", dayMicros)
	deliveriesByID       = newIndex(deliveries, "deliveries_by_id", "id", "at_us version", 0)
	deliveriesByEvent    = newIndex(deliveries, "deliveries_by_event", "tenant event_id", "id at_us version", 0)
	deliveriesByEndpoint = newIndex(deliveries, "deliveries_by_endpoint", "endpoint_id status", "at_us id", dayMicros)
	talliesByEndpoint    = newIndex(tallies, "tallies_by_endpoint", "id", "at_us", dayMicros)
	checkpointsByTopic   = newIndex(checkpoints, "checkpoints_by_topic", "topic", "source", 0)

	indexes = []*index{
		sourcesByTenant, payloadsByID, eventsByID, eventsByTime, eventsByCreation, eventsByOffset,
		attemptsByEvent, attemptsByEndpoint, deliveriesByID, deliveriesByEvent, deliveriesByEndpoint, talliesByEndpoint,
		checkpointsByTopic,
	}
)

// pick returns a row's values for some of its columns.
func (t *table) pick(r row, names []string) []any {
	all, picked := r.fields(), make([]any, len(names))
	for i, name := range names {
		picked[i] = all[slices.Index(t.columns, name)]
	}
	return picked
}

// placeOf returns where a row stands in a list.
func (ix *index) placeOf(r row) model.Place {
	return model.Place{At: *ix.pick(r, ix.order[:1])[0].(*int64), ID: r.place().ID}
}

// between returns the condition of a span, with a ? for each value.
func (ix *index) between(s model.Span) (condition string, values []any) {
	if len(ix.order) == 1 {
		return ix.order[0] + " >= ? AND " + ix.order[0] + " < ?", []any{s.Low.At, s.High.At}
	}
	pair := "(" + strings.Join(ix.order[:2], ", ") + ")"
	return pair + " > (?, ?) AND " + pair + " < (?, ?)", []any{s.Low.At, s.Low.ID, s.High.At, s.High.ID}
}

// gather returns a visit that appends every row to all.
func gather(all *[]row) func(row) bool {
	return func(r row) bool {
		*all = append(*all, r)
		return true
	}
}

// batch is rows to insert.
type batch map[*table][]row

// backend is safe for concurrent use. Its errors are ErrUnavailable if they are transient.
type backend interface {
	// migrate makes the tables. It comes first, and is repeated until it succeeds.
	migrate(ctx context.Context) error
	// insert returns nil once the rows are durable. It may fail after storing some.
	insert(ctx context.Context, b batch) error
	// lookUp visits the rows whose key is prefix followed by any of last, one at a time and in
	// no order, until visit returns false. It may visit a row twice. visit must not call the store.
	lookUp(ctx context.Context, ix *index, prefix []any, last []string, visit func(row) (more bool)) error
	// scan returns the first rows of a span of those with a key, in the span's order. The index's order starts with a number.
	scan(ctx context.Context, ix *index, key []any, s model.Span) ([]row, error)
	// expire gives back the space of rows from before a time. It may leave some for later.
	expire(ctx context.Context, t *table, before int64) error
	// waiting returns how many parties wait for a connection.
	waiting() int
	close() error
}
