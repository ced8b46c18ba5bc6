package relay

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"
)

func TestTableNames(t *testing.T) {
	for typed, want := range map[string]string{
		"outbox":                `"outbox"`,
		" Billing.OUTBOX\n":     `"billing"."outbox"`,
		`"My.App"."a""B"`:       `"My.App"."a""B"`,
		"Événements":            `"Événements"`,
		"":                      "",
		"a.b.c":                 "",
		"a; DROP TABLE b":       "",
		`"a"; --"`:              "",
		strings.Repeat("a", 58): "",
	} {
		var table Table
		if err := table.UnmarshalText([]byte(typed)); (err != nil) != (want == "") || err == nil && table.String() != want {
			t.Errorf("%q: got %s, %v; want %s", typed, table, err, want)
		}
	}
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, url := range []string{
		"postgres://app:hunter2@127.0.0.1:port/db",
		"postgres://app:1/hunter2@127.0.0.1/db",
		"postgres://app:1?hunter2@127.0.0.1/db",
		"postgres://app:1@hunter2@127.0.0.1/db",
		"host=127.0.0.1 password=hunter2 port=x",
		"postgres://app:%hunter2@127.0.0.1/db",
		"postgres://127.0.0.1/db?password=hunter2&sslmode=maybe",
		"mysql://app:hunter2@127.0.0.1/db",
	} {
		if _, err := New(t.Context(), Config{Database: url}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestAnUnfitTableStopsTheStart(t *testing.T) {
	for change, want := range map[string]string{
		`DROP TABLE {outbox}`:                                          "--print-ddl",
		`DROP TABLE {lease}`:                                           `_lease" does not exist`,
		`ALTER TABLE {outbox} DROP ordering_key`:                       `"ordering_key" does not exist`,
		`ALTER TABLE {outbox} DROP payload CASCADE, ADD payload jsonb`: "payload column is jsonb",
	} {
		t.Run(want, func(t *testing.T) {
			g := newRig(t)
			g.exec(change)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if err := g.open(g.cfg).Run(ctx); !errors.Is(err, errBadSetup) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestTheDatabaseMayBeGivenInAnyFormThatTheDriverReads(t *testing.T) {
	for _, text := range []string{
		"postgres://app:a%40b@127.0.0.1/db",
		"postgresql://127.0.0.1/db?user=app&password=a%40b",
		" host=127.0.0.1 user=app password=a@b dbname=db\n",
	} {
		r, err := New(t.Context(), Config{Database: text})
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if c := r.db.pool.Config().ConnConfig; c.Host != "127.0.0.1" || c.Password != "a@b" || c.Database != "db" {
			t.Errorf("%s: host %s, password %s, database %s", text, c.Host, c.Password, c.Database)
		}
		r.Close()
	}
}
