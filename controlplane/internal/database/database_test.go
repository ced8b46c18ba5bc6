package database

import (
	"context"
	"database/sql"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"hooklane/internal/testutil/pgtest"
)

type person struct {
	name string
	tags []string
}

var people = Table[person]{
	Name: `people`, Key: `name`, Columns: `name, tags`,
	Fields: func(p *person) []any { return []any{&p.name, Joined(&p.tags, " ")} },
}

// onBoth runs a test on each kind of database, with an empty table of people.
func onBoth(t *testing.T, test func(*testing.T, *DB)) {
	for name, open := range map[string]func(*testing.T) (*DB, error){
		"sqlite":   func(t *testing.T) (*DB, error) { return OpenSQLite(filepath.Join(t.TempDir(), "db")) },
		"postgres": func(t *testing.T) (*DB, error) { return OpenPostgres(pgtest.URL(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			db, err := open(t)
			must(t, err)
			defer db.Close()
			if db.IsPostgres() {
				must(t, db.Exec(t.Context(), createSchema))
			}
			must(t, db.Exec(t.Context(), `CREATE TABLE people (name TEXT PRIMARY KEY, tags TEXT NOT NULL)`))
			test(t, db)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFailedStatementFailsItsTransaction(t *testing.T) {
	onBoth(t, func(t *testing.T, db *DB) {
		for name, fail := range map[string]func(context.Context, *Tx){
			"write": func(ctx context.Context, tx *Tx) { tx.Exec(ctx, `DELETE FROM missing`) },
			"read":  func(ctx context.Context, tx *Tx) { _, _ = Column[int](ctx, tx, `SELECT 1 FROM missing`) },
		} {
			err := db.Transact(t.Context(), func(ctx context.Context, tx *Tx) error {
				people.Save(ctx, tx, &person{name: "before"})
				fail(ctx, tx)
				people.Save(ctx, tx, &person{name: "after"})
				return nil
			})
			saved, readErr := people.Select(t.Context(), db, ``)
			must(t, readErr)
			if err == nil || !strings.Contains(err.Error(), "missing") || len(saved) > 0 {
				t.Errorf("after a failed %s: %v, and saved %v", name, err, saved)
			}
		}
	})
}

func TestATableReadsBackWhatWasSavedLast(t *testing.T) {
	onBoth(t, func(t *testing.T, db *DB) {
		want := []person{{"ann", []string{"x", "y"}}, {"bob", nil}}
		must(t, db.Transact(t.Context(), func(ctx context.Context, tx *Tx) error {
			for _, p := range append([]person{{"bob", []string{"old"}}}, want...) {
				people.Save(ctx, tx, &p)
			}
			return nil
		}))
		if got, err := people.Select(t.Context(), db, `ORDER BY name`); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
		for name, want := range map[string]string{"ann": "ann", "eve": "nobody", "a\x00": "nobody", "\xff": "nobody"} {
			got, err := people.First(t.Context(), db, person{name: "nobody"}, `WHERE name = $1`, name)
			if err != nil || got.name != want {
				t.Errorf("%q: got %v, %v", name, got, err)
			}
		}
		visits := 0
		err := db.Query(t.Context(), func(*sql.Rows) error { visits++; return ErrSkipRest }, `SELECT name FROM people`)
		if err != nil || visits != 1 {
			t.Errorf("%d visits, %v", visits, err)
		}
	})
}
