package history

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

const (
	secondMicros = 1_000_000
	// versionComment is each table's comment.
	versionComment = "hooklane-%d"

	// usualMerging writes each row few times while a day goes on, and makes the day one part an hour after its end.
	usualMerging = "min_parts_to_merge_at_once = 10, min_age_to_force_merge_seconds = 3600, " +
		"min_age_to_force_merge_on_partition_only = 1"
)

// storedTable is a table in ClickHouse.
type storedTable struct {
	name string
	// main is the table whose rows it holds. Its columns are a cell's, then those of main, and then extra.
	main  *table
	extra []string
	// sortedBy follows the cell, and tells rows apart. Of rows that agree in it, the one with the highest version is kept.
	sortedBy, version string
	merging           string // settings, if not usualMerging
}

var (
	storedOutcomes = &storedTable{
		name: "outcomes", main: attempts, sortedBy: "at_us, id, event_id, endpoint_id, version_delta",
		// The delivery's times are stored as differences, which are small and alike.
		extra: []string{
			"event_type String", "state String", "attempts Int64", "reason String", "state_next_ms Int64",
			"waited_us Int64", "deadline_delta Int64", "version_delta Int64", "stamp_delta Int64",
		},
	}
	// Two records can meet in one slot. Both are kept, and reads take the first.
	storedEvents   = &storedTable{name: "events", main: events, sortedBy: "at_us, id, tenant, source_offset"}
	storedPayloads = &storedTable{
		name: "payloads", main: payloads, sortedBy: "id, tenant, source_offset",
		extra: []string{"size UInt32 DEFAULT length(sealed)"}, // which lets a dump stop before it has read too much
		// Payloads are most of the bytes. They are read by their time, which costs the same
		// however many parts there are. So they are merged as seldom as keeps the parts few enough.
		merging: "index_granularity_bytes = 262144, min_parts_to_merge_at_once = 30, " +
			"max_bytes_to_merge_at_max_space_in_pool = 4294967296",
	}
	storedPointers = &storedTable{name: "pointers"}
)

// writtenColumn is the version of a row of which the last one written is kept.
const writtenColumn = "written DateTime64(6) DEFAULT now64(6)"

// view is how a table's rows are read from a stored table.
type view struct {
	stored *storedTable
	// expressions stand for the columns that the stored table lacks under their own names.
	expressions map[string]string
	condition   string // if set, selects the table's rows
	// ownedBy is the index whose key is hashed as the owner. It is nil if the rows lie in another table's cells.
	ownedBy *index
	// first, if set, sorts the rows that agree in the unique columns. Only the first of them counts.
	first string
}

var viewOf = map[*table]view{
	attempts: {stored: storedOutcomes, ownedBy: attemptsByEndpoint, condition: "id != ''"},
	deliveries: {stored: storedOutcomes, condition: "state != ''", expressions: map[string]string{
		"id": deliveryIDExpression, "status": "state", "next_ms": "state_next_ms", "at_us": "(at_us - waited_us)",
		"deadline_ms": "(intDiv(at_us - waited_us, 1000) + deadline_delta)",
		"stamp_ms":    "(intDiv(at_us - waited_us, 1000) + stamp_delta)",
		"version":     "(intDiv(at_us, 1000) * 8192 + version_delta)",
	}},
	events: {stored: storedEvents, ownedBy: eventsByTime, first: "source_offset"},
	labels: {stored: storedEvents, expressions: map[string]string{
		"label": "arrayJoin(arrayPushBack(arrayMap(tag -> concat('" + tagLabel + "', tag), splitByChar('\\n', tags)), " +
			"concat('" + resourceLabel + "', resource_id)))",
	}},
	payloads: {stored: storedPayloads, ownedBy: payloadsByID, first: "source_offset"},
	routings: plainView(routingsByEvent, "at_us, id, tenant", ""),
	tallies:  plainView(talliesByEndpoint, "id", "total"),
	usage:    plainView(usageByTenant, "id", "next_offset"),
	sources:  plainView(sourcesByTenant, "tenant, source", ""),

	checkpoints: plainView(checkpointsByTopic, "topic, source", "written"),
	copyMarks:   plainView(copyMarksByOrigin, "origin, table_name", "written"),
}

// deliveryIDExpression is model.DeliveryID: a ULID of the first half of the SHA-256 of three texts, each behind its
// length as a varint.
var deliveryIDExpression = func() string {
	const withLength = "if(length(%[1]s) < 128, char(length(%[1]s)), " +
		"char(length(%[1]s) %% 128 + 128, intDiv(length(%[1]s), 128))), %[1]s"
	var texts []string
	for _, name := range []string{"tenant", "event_id", "endpoint_id"} {
		texts = append(texts, fmt.Sprintf(withLength, name))
	}
	// A ULID is 128 bits behind two zeros, five at a time. Three more bytes of zeros make whole groups of base32.
	hash := "concat(unhex('000000'), substring(SHA256(concat(" + strings.Join(texts, ", ") + ")), 1, 16))"
	return "concat('dlv_', translate(substring(base32Encode(concat(unhex('00'), " + hash + ")), 7), " +
		"'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567', '0123456789ABCDEFGHJKMNPQRSTVWXYZ'))"
}()

// plainView returns the view of a table that is stored as it is.
func plainView(ownedBy *index, sortedBy, version string) view {
	t := &storedTable{name: ownedBy.table.name, main: ownedBy.table, sortedBy: sortedBy, version: version}
	v := view{stored: t, ownedBy: ownedBy}
	if version != "" {
		v.first = version + " DESC"
	}
	if version == "written" {
		t.extra = []string{writtenColumn}
	}
	return v
}

func storedTables() []*storedTable {
	all := []*storedTable{storedPointers}
	for _, t := range tables {
		if viewOf[t].stored.main == t {
			all = append(all, viewOf[t].stored)
		}
	}
	return all
}

// expression returns what stands for one of the table's columns.
func (v view) expression(column string) string {
	if expression, found := v.expressions[column]; found {
		return expression
	}
	return column
}

func (v view) expressionsOf(columns []string) []string {
	expressions := make([]string, len(columns))
	for i, name := range columns {
		expressions[i] = v.expression(name)
	}
	return expressions
}

// definition returns the statement that creates the table.
func (t *storedTable) definition(fullName string, place placement) string {
	columns := []string{"owner UInt32", "second UInt32"}
	layout := "PARTITION BY intDiv(second, 86400) PRIMARY KEY (owner, second) ORDER BY (owner, second, " + t.sortedBy + ")"
	if t == storedPointers {
		// A pointer's day is that of the newest row in its batch.
		columns = append(columns, "day UInt32", "list Int64", "position Int64")
		layout = "PARTITION BY day PRIMARY KEY (list, position) ORDER BY (list, position, owner, second)"
	} else {
		types := map[reflect.Kind]string{
			reflect.String: "String", reflect.Int64: "Int64", reflect.Bool: "Bool", reflect.Slice: "String",
		}
		for i, field := range fieldsOf(t.main.newRow()) {
			columns = append(columns, t.main.columns[i]+" "+types[valueOf(field).Kind()])
		}
	}
	columns = append(columns, t.extra...)
	for i, definition := range columns {
		name, _, _ := strings.Cut(definition, " ")
		columns[i] += " CODEC(" + codecOf(name) + ")"
	}

	// Small granules and blocks keep a read of one cell short.
	settings := "index_granularity = 1024, min_compress_block_size = 16384, min_bytes_for_wide_part = 268435456, " +
		cmp.Or(t.merging, usualMerging)
	engine := "ReplacingMergeTree"
	if place.replicated {
		// Recognising a repeated block would cost a hash of every insert, and a read drops repeats anyway.
		engine, settings = "Replicated"+engine, settings+", replicated_deduplication_window = 0"
	} else {
		// An offset is committed once its rows are acknowledged, so they must outlast a power cut.
		settings += ", fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1"
	}
	arguments := slices.DeleteFunc([]string{place.keeperPath, t.version}, func(s string) bool { return s == "" })
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s%s (%s) ENGINE = %s(%s) %s SETTINGS %s COMMENT '"+versionComment+"'",
		fullName, place.onCluster, strings.Join(columns, ", "), engine, strings.Join(arguments, ", "), layout, settings,
		clickHouseVersion)
}

func codecOf(column string) string {
	switch column {
	case "sealed":
		return "NONE"
	case "second", "at_us", "created_us", "stamp_ms", "source_offset", "position", "through":
		return "Delta, ZSTD(1)"
	case "id", "event_id", "owner", "list", "resource_id", "duration_ms", "waited_us",
		"version_delta", "deadline_delta", "latencies":
		return "ZSTD(1)"
	default:
		return "LZ4"
	}
}

// access is how an index's rows are found.
type access int

const (
	byOwner    access = iota // its key is the owner
	byPosition               // its key names a list of pointers, whose position is the first column of its order
	byHash                   // likewise, but the position is the hash of the key's last column, and the rest names the list
	byDay                    // its key is a day, whose partition is read whole
)

func accessOf(ix *index) access {
	switch {
	case viewOf[ix.table].ownedBy == ix:
		return byOwner
	case ix == usageByDay:
		return byDay
	case ix.width > 0:
		return byPosition
	default:
		return byHash
	}
}

// The hashes are stored, so none of the next three functions may change.

// hashOf hashes a name and some values of a key, each behind a zero byte.
func hashOf(name string, key []any) uint64 {
	text := append(make([]byte, 0, 256), name...)
	for _, value := range key {
		if v := valueOf(value); v.Kind() == reflect.Int64 {
			text = strconv.AppendInt(append(text, 0), v.Int(), 10)
		} else {
			text = append(append(text, 0), v.String()...)
		}
	}
	return xxhash.Sum64(text)
}

func ownerOf(key ...any) uint32 { return uint32(hashOf("", key)) }

// pointerTo returns the list that a key of an index names, and for a byHash index the position in it.
func pointerTo(ix *index, key []any) (list, position int64) {
	name := ix.name
	if ix == deliveriesByEvent { // an attempt and its state then need only one pointer
		name = attemptsByEvent.name
	}
	if ix.width > 0 { // byPosition
		return int64(hashOf(name, key)), 0
	}
	// With 40 bits, a list of 25 billion has a collision for one key in 40.
	const unusedBits = 24
	last := len(key) - 1
	return int64(hashOf(name, key[:last])), int64(hashOf("", key[last:]) >> unusedBits)
}

// secondOf returns the second that holds a microsecond, or the nearest that a cell can have.
func secondOf(at int64) uint32 { return uint32(min(max(at/secondMicros, 0), math.MaxUint32)) }
