package history

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/seal"
)

// addedColumns are those that version 1 lacks. They are the last of their tables.
var addedColumns = map[*table][]string{
	payloads: {"source", "source_offset"}, events: {"stamp_ms", "resource_id", "tags", "channels"}, attempts: {"form", "checksum"}, deliveries: {"stamp_ms"},
}

// version1 reads and writes a store as that release does: it knows its own columns and its own version.
type version1 struct {
	t     *testing.T
	store backend
}

// start makes the tables if they are missing, and fails the test if it finds a newer version.
func (v version1) start() {
	ctx := v.t.Context()
	schema := database.Schema{Files: migrations, Versions: "history_version"}
	switch s := v.store.(type) {
	case sqliteStore:
		schema.Dir = "migrations/sqlite"
		must(v.t, s.db.Migrate(ctx, schema))
		v.checkVersion(s.db)
	case postgresStore:
		schema.Dir = "migrations/postgres"
		must(v.t, s.db.Migrate(ctx, schema))
		v.checkVersion(s.db)
	case *cassandraStore:
		v.startCassandra(s)
	}
}

func (v version1) checkVersion(db *database.DB) {
	var version int
	must(v.t, db.Reader.QueryRowContext(v.t.Context(), `SELECT max(version_id) FROM history_version`).Scan(&version))
	same(v.t, "the version", []int{version}, 1)
}

func (v version1) startCassandra(s *cassandraStore) {
	if s.session == nil {
		// A busy server may time out on a change of schema.
		patiently(v.t, func() error { return s.ensureKeyspace(v.t.Context()) })
		patiently(v.t, func() (err error) { s.session, err = s.url.connect(s.url.keyspace); return err })
		for i, statement := range cassandraSchema() {
			if i < len(indexes) && slices.Contains([]*table{checkpoints, labels, routings, usage, copyMarks}, indexes[i].table) {
				continue
			}
			if i < len(indexes) {
				for _, column := range addedColumns[indexes[i].table] {
					statement = regexp.MustCompile(", "+column+` (text|bigint)`).ReplaceAllString(statement, "")
				}
			}
			patiently(v.t, func() error { return s.session.Query(statement).Exec() })
		}
	}
	var version int
	must(v.t, s.session.Query(`SELECT max(version) FROM history_version`).Scan(&version))
	same(v.t, "the version", []int{version}, 1)
}

func (v version1) insert(t *table, r row) {
	n := len(t.columns) - len(addedColumns[t])
	old := *t
	old.columns = t.columns[:n]
	values := fieldsOf(r)[:n]
	switch s := v.store.(type) {
	case sqliteStore:
		must(v.t, s.db.Exec(v.t.Context(), insertStatement(&old), values...))
	case postgresStore:
		if !t.forever {
			must(v.t, s.ensurePartition(v.t.Context(), t, r.place().At/dayMicros))
		}
		must(v.t, s.db.Exec(v.t.Context(), insertStatement(&old), values...))
	case *cassandraStore:
		for _, ix := range indexes {
			if ix.table == t {
				v.insertCQL(s, ix, r, slices.Clone(old.columns), slices.Clone(values))
			}
		}
	}
}

func (v version1) insertCQL(s *cassandraStore, ix *index, r row, names []string, values []any) {
	if ix.width > 0 {
		p := partition{list: listName(ix, ix.pick(r, ix.key)), slot: slotOf(ix, ix.placeOf(r).At)}
		must(v.t, s.register(v.t.Context(), ix, p))
		names, values = append(names, "slot", "bucket"), append(values, p.slot, p.bucket)
	}
	statement := fmt.Sprintf("INSERT INTO %s (%s) VALUES (?%s)", ix.name, strings.Join(names, ", "), strings.Repeat(", ?", len(names)-1))
	must(v.t, s.session.Query(statement, values...).Exec())
}

// record stores an event whose body is its id, and a failed attempt.
func (v version1) record(f *fixture, id string, eventAt, deliveryAt time.Time) {
	keys, err := f.keys.Ensure(v.t.Context(), []string{f.tenant})
	must(v.t, err)
	f.offset++
	e := &Event{
		Place: model.Place{At: eventAt.UnixMicro(), ID: id}, Tenant: f.tenant, Type: "order.paid",
		Created: eventAt.UnixMicro(), Source: 1, Offset: f.offset,
	}
	place := payloadOf(e)
	content := compressor().EncodeAll(packed(event.Content{Envelope: []byte("{}"), Payload: []byte(id)}), nil)
	o := f.attempt(id, 1, 500, deliveryAt)
	d := deliveryOf(o)
	d.At = deliveryAt.UnixMicro()
	v.insert(sources, &source{f.tenant, 1})
	v.insert(payloads, &payload{Place: place, tenant: f.tenant, sealed: keys[f.tenant].Seal(place.ID, seal.NewUnsealed(content))})
	v.insert(events, e)
	v.insert(attempts, new(AttemptOf(o)))
	v.insert(deliveries, &d)
}

func TestAHistoryOfVersion1OpensWholeWhileThatVersionGoesOn(t *testing.T) {
	for _, store := range []string{"sqlite", "postgres", "cassandra"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			cfg := configOf(t, store)
			before, err := Open(cfg)
			must(t, err)
			t.Cleanup(func() { must(t, before.Close()) })
			old, f := version1{t, before.store}, newFixture(t, before)
			stamp := f.now.Add(-time.Hour)
			old.start()
			old.record(f, "before", stamp, stamp)
			// With no timestamp, each of its rows went by the recorder's clock.
			old.record(f, "unstamped", stamp.Add(1234*time.Microsecond), stamp.Add(5678*time.Microsecond))

			f.History = open(t, cfg)
			f.writer = f.NewWriter(f.keys)
			old.start()
			old.record(f, "beside", stamp.Add(time.Second), stamp.Add(time.Second))
			retry := f.attempt("before", 2, 500, f.now)
			retry.Result.Recipe = "thin"
			f.report(retry)
			f.flush()

			same(t, "events", f.eventIDs(EventFilter{}), "beside", "unstamped", "before")
			same(t, "attempts", f.attemptIDs("", model.Everything(9), nil), "att_before_2", "att_beside_1", "att_unstamped_1", "att_before_1")
			page, err := f.Deliveries(t.Context(), f.endpoint, model.DeliveryPending, model.Everything(9))
			must(t, err)
			var got []string
			for _, d := range page.Rows {
				e, err := f.view().EventOf(t.Context(), &d)
				must(t, err)
				got = append(got, fmt.Sprint(string(f.bodyOf(e)), " ", d.Attempts))
			}
			same(t, "the bodies and attempts of deliveries", got, "beside 1", "unstamped 1", "before 2")
		})
	}
}
