package relay

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

const (
	leaseSuffix        = "_lease"
	maxIdentifierBytes = 63 // PostgreSQL silently truncates longer names
)

const identifier = `("(?:[^"\x00]|"")+"|[\pL_][\pL\d_$]*)`

var tablePattern = regexp.MustCompile(`^(?:` + identifier + `\.)?` + identifier + `$`)

// Table names an outbox table, and with it the lease table beside it.
type Table struct{ schema, name string }

// UnmarshalText reads NAME or SCHEMA.NAME as SQL does: capitals count only in
// double quotes.
func (t *Table) UnmarshalText(text []byte) error {
	parts := tablePattern.FindStringSubmatch(strings.TrimSpace(string(text)))
	if parts == nil {
		return errors.New("must be NAME or SCHEMA.NAME, with double quotes " +
			"around a part that has more than letters, digits and underscores")
	}
	t.schema, t.name = unquote(parts[1]), unquote(parts[2])
	if most := maxIdentifierBytes - len(leaseSuffix); len(t.name) > most {
		return fmt.Errorf("must be at most %d bytes, to leave room for %s", most, leaseSuffix)
	}
	return nil
}

func unquote(part string) string {
	if strings.HasPrefix(part, `"`) {
		return strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
	}
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' { // PostgreSQL folds no other letters
			return r - 'A' + 'a'
		}
		return r
	}, part)
}

// String returns the name, quoted for SQL.
func (t Table) String() string {
	if t.schema == "" {
		return pgx.Identifier{t.name}.Sanitize()
	}
	return pgx.Identifier{t.schema, t.name}.Sanitize()
}

func (t Table) lease() Table { return Table{t.schema, t.name + leaseSuffix} }

// DDL returns a schema for the default table with the names of t.
func (t Table) DDL(schema string) string {
	return strings.NewReplacer(`"hooklane_outbox"`, t.String(), `"hooklane_outbox_lease"`, t.lease().String()).Replace(schema)
}

// sql fills in {outbox} and {lease}.
func (t Table) sql(text string) string {
	return strings.NewReplacer("{outbox}", t.String(), "{lease}", t.lease().String()).Replace(text)
}
