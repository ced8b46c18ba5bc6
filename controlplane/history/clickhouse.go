package history

// # The problem
//
// ClickHouse keeps a table in one order, and has no other index that can find one row among billions. The history is
// read in thirteen orders. A full copy for each would cost several times the CPU and the disk that the rows do.
//
// # The layout
//
// Each row is stored once, in a cell: the hash of its table's main key, which is called the owner, and the second
// that the row is filed under. Tables are sorted by cell, so an endpoint's attempts or a tenant's events are read in
// order of time, and a day is a partition.
//
// Every other index is in the table "pointers", whose rows are four integers: the hash of a list, a position in that
// list, and a cell. A read finds the cells first, and then applies its real conditions to their rows. So a collision
// of hashes costs time, but never changes a result.
//
// An attempt and the state of the delivery that it reports share one row of the table "outcomes". A delivery's id is
// not stored, since it follows from the tenant, the event and the endpoint.
//
// # Invariants
//
//   - A batch's pointers are inserted after its rows, and as one part. So they appear together, which keeps the feed
//     in order, and they never lead to a row that is still to come.
//   - Any insert may be repeated. Merges drop the copies in time, and until then every read does.
//
// # The design that was rejected
//
// Materialized views could keep the stats, but they count a repeated insert twice. ClickHouse recognises a repeat only
// if it is the very same block, and a recorder that takes over after a crash cuts its batches elsewhere. See counter.go.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"hooklane/controlplane/internal/clickhouse"
)

// clickHouseVersion is that of the tables. A new table needs no new one, since it is made where it is missing.
const clickHouseVersion = 1

type clickHouseStore struct {
	client     *clickhouse.Client
	replicated bool // set by migrate

	// spare holds an *encoder for each *storedTable. A sync.Pool would lose their buffers to every second collection.
	spare sync.Map
}

func openClickHouse(url string) (*clickHouseStore, error) {
	client, err := clickhouse.Open(url)
	return &clickHouseStore{client: client}, err
}

// traits asks for large batches, since each insert makes a part that must be merged.
func (*clickHouseStore) traits() traits {
	return traits{batchBytes: 64 << 20, flushInterval: time.Second, mayHurry: true, daysApart: true}
}

func (s *clickHouseStore) waiting() int { return s.client.Waiting() }

func (s *clickHouseStore) close() error {
	s.client.Close()
	return nil
}

func wrapClickHouseError(err error) error {
	if errors.Is(err, clickhouse.ErrUnavailable) {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

// column returns the values of a query that has one column.
func column[T int64 | string](ctx context.Context, s *clickHouseStore, query string) (values []T, _ error) {
	err := s.client.Query(ctx, query, func(r *proto.Reader) (bool, error) {
		var value T
		err := clickhouse.ReadFields(r, &value)
		if err == nil {
			values = append(values, value)
		}
		return true, err
	})
	return values, wrapClickHouseError(err)
}

func (s *clickHouseStore) exec(ctx context.Context, statement string) error {
	return wrapClickHouseError(s.client.Exec(ctx, statement))
}

// migrate asks what exists first, since IF NOT EXISTS needs the right to create it.
func (s *clickHouseStore) migrate(ctx context.Context) error {
	database := s.client.Database
	place, exists, err := s.placement(ctx)
	if err == nil && !exists {
		err = s.exec(ctx, "CREATE DATABASE IF NOT EXISTS `"+database+"`"+place.onCluster)
		if err == nil {
			place, _, err = s.placement(ctx) // the server has chosen an engine
		}
	}
	if err != nil {
		return err
	}
	present, err := column[string](ctx, s,
		"SELECT concat(name, ' ', engine, ' ', comment) FROM system.tables WHERE database = "+clickhouse.Text(database))
	if err != nil {
		return err
	}
	for _, t := range storedTables() {
		replicated, err := s.ensureTable(ctx, t, place, present)
		if err != nil {
			return err
		}
		s.replicated = replicated
	}
	return nil
}

// placement says where new tables go.
type placement struct {
	onCluster  string // a clause, or empty
	replicated bool
	keeperPath string // the first arguments of the engine, or empty
}

// placement goes by the engine of the database, if that exists.
func (s *clickHouseStore) placement(ctx context.Context) (place placement, exists bool, _ error) {
	engine, err := column[string](ctx, s,
		"SELECT engine FROM system.databases WHERE name = "+clickhouse.Text(s.client.Database))
	switch {
	case len(engine) > 0 && isReplicated(engine[0]): // such a database places its tables by itself
		place.replicated = true
	case s.client.Cluster != "":
		// The path has no {shard}, so every server of the cluster is a replica, and none holds only a part of the history.
		place = placement{
			onCluster: " ON CLUSTER `" + s.client.Cluster + "`", replicated: true,
			keeperPath: "'/clickhouse/hooklane/{database}/{table}', '{shard}-{replica}'",
		}
	}
	return place, len(engine) > 0, err
}

// isReplicated takes the engine of a database or a table. Those of ClickHouse Cloud are called shared.
func isReplicated(engine string) bool {
	return strings.HasPrefix(engine, "Replicated") || strings.HasPrefix(engine, "Shared")
}

// ensureTable takes the name, the engine and the comment of each table that is present.
func (s *clickHouseStore) ensureTable(
	ctx context.Context, t *storedTable, place placement, present []string,
) (replicated bool, _ error) {
	for _, description := range present {
		rest, found := strings.CutPrefix(description, t.name+" ")
		if !found {
			continue
		}
		var engine string
		var version int
		switch _, err := fmt.Sscanf(rest, "%s "+versionComment, &engine, &version); {
		case err != nil:
			return false, fmt.Errorf("the table %s is not Hooklane's; give the history a database of its own", t.name)
		case version > clickHouseVersion:
			return false, errors.New("its tables were made by a newer version of Hooklane")
		}
		replicated = isReplicated(engine)
		if s.client.Cluster != "" && !replicated {
			return false, fmt.Errorf("the URL names a cluster, but the table %s is not replicated; "+
				"use `hooklane history copy` to move the history to a new database", t.name)
		}
		return replicated, nil
	}
	return place.replicated, s.exec(ctx, t.definition(s.client.Table(t.name), place))
}

func (s *clickHouseStore) days(ctx context.Context, t *table) ([]int64, error) {
	return s.daysOf(ctx, viewOf[t].stored)
}

// daysOf returns the start of each partition. A partition's id is the number of its day.
func (s *clickHouseStore) daysOf(ctx context.Context, t *storedTable) ([]int64, error) {
	return column[int64](ctx, s, fmt.Sprintf("SELECT toInt64(_partition_id) * %d FROM %s GROUP BY _partition_id ORDER BY 1",
		dayMicros, s.client.Table(t.name)))
}

func (s *clickHouseStore) expire(ctx context.Context, t *table, before int64) error {
	if viewOf[t].stored.main != t { // its rows go with another table's
		return nil
	}
	if err := s.dropDays(ctx, viewOf[t].stored, before); err != nil || t != attempts {
		return err
	}
	return s.dropDays(ctx, storedPointers, before)
}

func (s *clickHouseStore) dropDays(ctx context.Context, t *storedTable, before int64) error {
	starts, err := s.daysOf(ctx, t)
	for i := 0; i < len(starts) && starts[i]+dayMicros <= before && err == nil; i++ {
		// By default a server refuses to drop more than 50 GB.
		err = s.exec(ctx, fmt.Sprintf("ALTER TABLE %s DROP PARTITION ID '%d' SETTINGS max_partition_size_to_drop = 0",
			s.client.Table(t.name), starts[i]/dayMicros))
	}
	return err
}
