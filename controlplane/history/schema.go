package history

import (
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
	unique  []string // the columns that tell its rows apart
	newRow  func() row
	// update says which of two SQL rows with one key is kept. If empty, the first is.
	update string
	// rank, if set, does the same in Cassandra, where the last would be kept: the higher rank wins.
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

	keyFields, orderFields []int // where those columns are in a row's fields
}

func columns(names string) []string { return strings.Fields(names) }

var (
	events = &table{
		name: "events", newRow: func() row { return new(Event) },
		columns: columns("at_us id tenant event_type created_us endpoint_id content_type wrapped source " +
			"source_offset stamp_ms resource_id tags channels"),
		unique: columns("tenant id at_us"),
		rank:   func(r row) int64 { return firstWins(r.(*Event).Offset) },
	}
	labels = &table{
		name: "labels", newRow: func() row { return new(label) },
		columns: columns("at_us id tenant label created_us"), unique: columns("tenant label created_us id at_us"),
	}
	routings = &table{
		name: "routings", newRow: func() row { return new(Routing) },
		columns: columns("at_us id tenant routing reason stamp_ms"), unique: columns("tenant id at_us"),
	}
	payloads = &table{
		name: "payloads", newRow: func() row { return new(payload) },
		columns: columns("at_us id tenant sealed source source_offset"), unique: columns("tenant id at_us"),
		rank: func(r row) int64 { return firstWins(r.(*payload).offset) },
	}
	sources = &table{
		name: "sources", newRow: func() row { return new(source) }, forever: true,
		columns: columns("tenant source"), unique: columns("tenant source"),
	}
	attempts = &table{
		name: "attempts", newRow: func() row { return new(Attempt) },
		columns: columns(`at_us id tenant endpoint_id event_id status number cause duration_ms egress_ip status_code
			error message location snippet next_ms form checksum`),
		unique: columns("endpoint_id status at_us id"),
	}
	deliveries = &table{
		name: "deliveries", newRow: func() row { return new(Delivery) },
		columns: columns("at_us id tenant endpoint_id event_id event_type status attempts next_ms deadline_ms reason " +
			"version stamp_ms"),
		unique: columns("id at_us"),
		update: `(id, at_us) DO UPDATE SET ` + highest("attempts", "attempts") + `, ` +
			highest("version", "version", "status", "next_ms", "deadline_ms", "reason"),
	}
	tallies = &table{
		name: "tallies", newRow: func() row { return new(tally) },
		columns: columns("at_us id through total succeeded latencies"), unique: columns("id at_us"),
		update: `(id, at_us) DO UPDATE SET through = excluded.through, total = excluded.total, succeeded = excluded.succeeded,
			latencies = excluded.latencies WHERE excluded.total > tallies.total`,
		rank: func(r row) int64 { return r.(*tally).Total },
	}
	usage = &table{
		name: "usage", newRow: func() row { return new(dayUsage) },
		columns: columns("at_us id tenant day next_offset events bytes attempts succeeded hours"),
		unique:  columns("tenant at_us id"),
		update: `(tenant, at_us, id) DO UPDATE SET next_offset = excluded.next_offset, events = excluded.events,
			bytes = excluded.bytes, attempts = excluded.attempts, succeeded = excluded.succeeded, hours = excluded.hours
			WHERE excluded.next_offset > usage.next_offset`,
		rank: func(r row) int64 { return r.(*dayUsage).next },
	}
	checkpoints = &table{
		name: "checkpoints", newRow: func() row { return new(Checkpoint) }, forever: true,
		columns: columns("topic source next_offset"), unique: columns("topic source"),
		update: `(topic, source) DO UPDATE SET next_offset = excluded.next_offset`,
	}
	copyMarks = &table{
		name: "copy_marks", newRow: func() row { return new(copyMark) }, forever: true,
		columns: columns("origin table_name from_us resume_at copied"), unique: columns("origin table_name"),
		update: `(origin, table_name) DO UPDATE SET from_us = excluded.from_us, resume_at = excluded.resume_at,
			copied = excluded.copied`,
	}

	// A table is written after those before it in its list, so that no row is shown before what it refers to.
	eventTables   = []*table{sources, payloads, events, labels}
	outcomeTables = []*table{attempts, deliveries, routings, tallies, usage, checkpoints, copyMarks}
	tables        = slices.Concat(eventTables, outcomeTables)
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
	ix := &index{table: t, name: name, key: columns(key), order: columns(order), width: width}
	ix.keyFields, ix.orderFields = t.indexesOf(ix.key), t.indexesOf(ix.order)
	return ix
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
	labelsByText         = newIndex(labels, "labels_by_text", "tenant label", "created_us id at_us", dayMicros)
	routingsByEvent      = newIndex(routings, "routings_by_event", "tenant id", "at_us", 0)
	usageByTenant        = newIndex(usage, "usage_by_tenant", "tenant", "at_us id", 0)
	usageByDay           = newIndex(usage, "usage_by_day", "day", "at_us id", 0)
	copyMarksByOrigin    = newIndex(copyMarks, "copy_marks_by_origin", "origin", "table_name", 0)

	indexes = []*index{
		sourcesByTenant, payloadsByID, eventsByID, eventsByTime, eventsByCreation, eventsByOffset,
		attemptsByEvent, attemptsByEndpoint, deliveriesByID, deliveriesByEvent, deliveriesByEndpoint, talliesByEndpoint,
		checkpointsByTopic, labelsByText, routingsByEvent, usageByTenant, usageByDay, copyMarksByOrigin,
	}
)

// indexesOf returns where some columns are in a row's fields.
func (t *table) indexesOf(names []string) (at []int) {
	for _, name := range names {
		at = append(at, slices.Index(t.columns, name))
	}
	return at
}

// pick returns a row's values for some of its columns.
func (t *table) pick(r row, names []string) []any {
	all, picked := fieldsOf(r), make([]any, len(names))
	for i, name := range names {
		picked[i] = all[slices.Index(t.columns, name)]
	}
	return picked
}

// placeOf returns where a row stands in a list.
func (ix *index) placeOf(r row) model.Place {
	return model.Place{At: *fieldsOf(r)[ix.orderFields[0]].(*int64), ID: r.place().ID}
}

// between returns the condition of a span, with a ? for each value.
func (ix *index) between(s model.Span) (condition string, values []any) {
	if len(ix.order) == 1 {
		return ix.order[0] + " >= ? AND " + ix.order[0] + " < ?", []any{s.Low.At, s.High.At}
	}
	pair := "(" + strings.Join(ix.order[:2], ", ") + ")"
	return pair + " > (?, ?) AND " + pair + " < (?, ?)", []any{s.Low.At, s.Low.ID, s.High.At, s.High.ID}
}
