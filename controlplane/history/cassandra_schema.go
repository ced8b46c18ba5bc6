package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// cassandraVersion is that of the tables. A new column or table needs no new one: it is added where it is missing,
// and the release before can go on without it. Any other change to schema.go does, and needs a migration.
const cassandraVersion = 1

// A table's files hold a day each, and go whole when their rows have expired. Nothing
// is ever deleted, so tombstones need to outlast only the hints of a node that was away.
const expiring = `gc_grace_seconds = 10800 AND compaction = {'class': 'TimeWindowCompactionStrategy',
	'compaction_window_unit': 'DAYS', 'compaction_window_size': 1}`

func (s *cassandraStore) migrate(ctx context.Context) error {
	if err := s.ensureKeyspace(ctx); err != nil {
		return wrapCassandraError(err)
	}
	session, err := s.url.connect(s.url.keyspace)
	if err != nil {
		return wrapCassandraError(err)
	}
	err = ensureTables(ctx, session)
	if err == nil {
		err = s.ensureColumns(ctx, session)
	}
	if err != nil {
		session.Close()
		return wrapCassandraError(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.session = session
	if s.closed {
		session.Close()
	}
	return nil
}

// ensureKeyspace asks first, since IF NOT EXISTS needs the right to create one.
func (s *cassandraStore) ensureKeyspace(ctx context.Context) error {
	session, err := s.url.connect("")
	if err != nil {
		return err
	}
	defer session.Close()
	var found, peers int
	var dc string
	if err := errors.Join(
		session.Query(`SELECT count(*) FROM system_schema.keyspaces WHERE keyspace_name = ?`, s.url.keyspace).ScanContext(ctx, &found),
		session.Query(`SELECT count(*) FROM system.peers`).ScanContext(ctx, &peers),
		session.Query(`SELECT data_center FROM system.local`).ScanContext(ctx, &dc),
	); err != nil || found > 0 {
		return err
	}
	const create = `CREATE KEYSPACE IF NOT EXISTS %s WITH replication = {'class': 'NetworkTopologyStrategy', '%s': %d}`
	dc = strings.ReplaceAll(cmp.Or(s.url.localDC, dc), "'", "''")
	return session.Query(fmt.Sprintf(create, s.url.keyspace, dc, cmp.Or(s.url.replicas, min(peers+1, 3)))).ExecContext(ctx)
}

func ensureTables(ctx context.Context, session *gocql.Session) error {
	var version int
	switch err := session.Query(`SELECT max(version) FROM history_version`).ScanContext(ctx, &version); {
	case err == nil && version == cassandraVersion:
		return nil
	case err == nil && version > cassandraVersion:
		return errors.New("its tables were made by a newer version of Hooklane")
	}
	for _, statement := range cassandraSchema() {
		if err := session.Query(statement).ExecContext(ctx); err != nil {
			return err
		}
	}
	return nil
}

// ensureColumns adds the columns and tables that an earlier release lacked. If another process
// adds one first, it fails, and is repeated.
func (s *cassandraStore) ensureColumns(ctx context.Context, session *gocql.Session) error {
	type column struct{ table, name string }
	present := map[column]bool{}
	rows := session.Query(`SELECT table_name, column_name FROM system_schema.columns WHERE keyspace_name = ?`,
		strings.ToLower(s.url.keyspace)).IterContext(ctx)
	for c := (column{}); rows.Scan(&c.table, &c.name); {
		present[c] = true
	}
	if err := rows.Close(); err != nil {
		return err
	}
	for n, ix := range indexes {
		var missing []string
		for i, definition := range cassandraColumns(ix.table) {
			if !present[column{ix.name, ix.columns[i]}] {
				missing = append(missing, definition)
			}
		}
		if len(missing) == 0 {
			continue
		}
		statement := "ALTER TABLE " + ix.name + " ADD (" + strings.Join(missing, ", ") + ")"
		if len(missing) == len(ix.columns) {
			statement = cassandraSchema()[n]
		}
		if err := session.Query(statement).ExecContext(ctx); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// cassandraColumns returns the name and type of each of a table's columns.
func cassandraColumns(t *table) (definitions []string) {
	types := map[reflect.Kind]string{
		reflect.String: "text", reflect.Int64: "bigint", reflect.Bool: "boolean", reflect.Slice: "blob",
	}
	for i, field := range fieldsOf(t.newRow()) {
		definitions = append(definitions, t.columns[i]+" "+types[reflect.TypeOf(field).Elem().Kind()])
	}
	return definitions
}

// cassandraSchema begins with a table for each index, in their order, with a whole copy of each row.
func cassandraSchema() (statements []string) {
	for _, ix := range indexes {
		definitions := cassandraColumns(ix.table)
		key, direction, options := ix.key, " DESC", " AND "+expiring
		if ix.width > 0 {
			key, definitions = slices.Concat(key, []string{"slot", "bucket"}), append(definitions, "slot bigint", "bucket int")
		}
		if ix == eventsByOffset { // the feed is read forwards
			direction = " ASC"
		}
		if ix.forever {
			options = ""
		}
		statements = append(statements, fmt.Sprintf(`CREATE TABLE IF NOT EXISTS %s (%s, PRIMARY KEY ((%s), %s)) WITH CLUSTERING ORDER BY (%s)%s`,
			ix.name, strings.Join(definitions, ", "), strings.Join(key, ", "), strings.Join(ix.order, ", "),
			strings.Join(ix.order, direction+", ")+direction, options))
	}
	return append(statements,
		`CREATE TABLE IF NOT EXISTS partitions (list text, slot bigint, bucket int, PRIMARY KEY (list, slot, bucket)) WITH gc_grace_seconds = 10800`,
		`CREATE TABLE IF NOT EXISTS history_version (version int PRIMARY KEY)`,
		fmt.Sprintf(`INSERT INTO history_version (version) VALUES (%d)`, cassandraVersion))
}
