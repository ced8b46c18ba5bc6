package database

import (
	"cmp"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // the driver
)

// OpenSQLite opens a file, which it makes if it is missing. The pragmas apply to each connection.
func OpenSQLite(path string, pragmas ...string) (*DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := createPrivate(path); err != nil {
		return nil, err
	}
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"_pragma": append(pragmas, "busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)"),
		"_txlock": {"immediate"}, // a transaction takes the file's write lock when it begins
	}.Encode()}
	// Opening connects to nothing, so it fails only if the driver is missing.
	reader, readerErr := sql.Open("sqlite", source.String())
	writer, writerErr := sql.Open("sqlite", source.String())
	if err := cmp.Or(readerErr, writerErr); err != nil {
		return nil, err
	}
	onlyWriter := newPool(writer, 1)
	return &DB{Name: path, Reader: newPool(reader, maxReaders), Writer: onlyWriter, secondWriter: onlyWriter}, nil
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
