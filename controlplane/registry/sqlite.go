package registry

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

// sqliteEngine serves one process, from a file that is never out of reach.
type sqliteEngine struct{}

func openSQLite(path string) (*database, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := createPrivate(path); err != nil {
		return nil, err
	}
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)"},
	}.Encode()}
	writer, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, err
	}
	reader, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	return newDatabase(path, sqliteEngine{}, writer, reader), nil
}

// createPrivate makes a missing file before SQLite would make it readable to all.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func (sqliteEngine) migrate(ctx context.Context, writer *sql.DB) error {
	return migrate(ctx, goose.DialectSQLite3, writer)
}

func (sqliteEngine) call(ctx context.Context, f func(context.Context) error) error { return f(ctx) }
