package history

import (
	"context"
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
	// inTurn lists become visible in their order.
	inTurn bool
	// rewritten rows are written over and over, so each must stay in one of Cassandra's partitions.
	rewritten bool
}

func columns(names string) []string { return strings.Fields(names) }

var (
	events = &table{
		name: "events", newRow: func() row { return new(Event) },
		columns: columns("at_us id tenant event_type created_us endpoint_id content_type wrapped source source_offset stamp_ms"),
		rank:    func(r row) int64 { return firstWins(r.(*Event).Offset) },
	}
	payloads = &table{
		name: "payloads", newRow: func() row { return new(payload) }, columns: columns("at_us id tenant sealed source source_offset"),
		rank: func(r row) int64 { return firstWins(r.(*payload).offset) },
	}
	sources  = &table{name: "sources", newRow: func() row { return new(source) }, columns: columns("tenant source"), forever: true}
	attempts = &table{
		name: "attempts", newRow: func() row { return new(Attempt) },
		columns: columns(`at_us id tenant endpoint_id event_id status number cause duration_ms egress_ip status_code
			error message location snippet next_ms form checksum`),
	}
	deliveries = &table{
		name: "deliveries", newRow: func() row { return new(Delivery) },
		columns: columns("at_us id tenant endpoint_id event_id event_type status attempts next_ms deadline_ms reason version stamp_ms"),
		update: `(id, at_us) DO UPDATE SET ` + highest("attempts", "attempts") + `, ` +
			highest("version", "version", "status", "next_ms", "deadline_ms", "reason"),
	}
	tallies = &table{
		name: "tallies", newRow: func() row { return new(tally) }, columns: columns("at_us id through total succeeded latencies"),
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
	for i, c := range set {
		set[i] = c + " = CASE WHEN excluded." + by + " > deliveries." + by + " THEN excluded." + c + " ELSE deliveries." + c + " END"
	}
	return strings.Join(set, ", ")
}

const dayMicros = int64(24 * time.Hour / time.Microsecond)

var (
	sourcesByTenant = &index{table: sources, name: "sources_by_tenant", key: columns("tenant"), order: columns("source")}
	payloadsByID    = &index{table: payloads, name: "payloads_by_id", key: columns("tenant id"), order: columns("at_us")}

	eventsByID       = &index{table: events, name: "events_by_id", key: columns("tenant id"), order: columns("at_us")}
	eventsByTime     = &index{table: events, name: "events_by_time", key: columns("tenant"), order: columns("at_us id"), width: dayMicros}
	eventsByCreation = &index{table: events, name: "events_by_creation", key: columns("tenant"), order: columns("created_us id at_us"), width: dayMicros}
	eventsByOffset   = &index{
		table: events, name: "events_by_offset", key: columns("tenant source"), order: columns("source_offset id"), width: 1 << 19, inTurn: true,
	}

	attemptsByEvent    = &index{table: attempts, name: "attempts_by_event", key: columns("tenant event_id"), order: columns("at_us id")}
	attemptsByEndpoint = &index{table: attempts, name: "attempts_by_endpoint", key: columns("endpoint_id status"), order: columns("at_us id"), width: dayMicros}

	deliveriesByID       = &index{table: deliveries, name: "deliveries_by_id", key: columns("id"), order: columns("at_us version")}
	deliveriesByEvent    = &index{table: deliveries, name: "deliveries_by_event", key: columns("tenant event_id"), order: columns("id at_us version")}
	deliveriesByEndpoint = &index{
		table: deliveries, name: "deliveries_by_endpoint", key: columns("endpoint_id status"), order: columns("at_us id"), width: dayMicros,
	}

	talliesByEndpoint = &index{table: tallies, name: "tallies_by_endpoint", key: columns("id"), order: columns("at_us"), width: dayMicros, rewritten: true}

	checkpointsByTopic = &index{table: checkpoints, name: "checkpoints_by_topic", key: columns("topic"), order: columns("source")}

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

// backend is safe for concurrent use. Its errors are ErrUnavailable if waiting may mend them.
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
