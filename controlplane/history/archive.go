package history

// An archive is a folder, or a prefix in a bucket:
//
//	days/2027-01-31.json                       the day's manifest
//	attempts/date=2027-01-31/00000.parquet     and so on, for each table
//
// A manifest is written after each file, so it names only whole files, and says where to go on after a crash.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/internal/bucket"
)

const (
	archiveVersion = 1
	manifestFolder = "days"
)

// archivedTables has events before payloads, which are checked again only if the events have changed.
var archivedTables = []*table{events, payloads, routings, attempts, deliveries, tallies, usage}

// manifest says what an archive has of one day.
type manifest struct {
	Version int                       `json:"v"`
	Tables  map[string]*archivedTable `json:"tables"`
	// Complete is set once every table is written, and Final once each has been checked for later changes.
	Complete bool `json:"complete"`
	Final    bool `json:"final"`
}

type archivedTable struct {
	Files int   `json:"files"`
	Rows  int64 `json:"rows"`
	// Digest is the sum of the rows' hashes, so it does not depend on their order.
	Digest uint64 `json:"digest,string"`

	Done     bool   `json:"done"`
	Position string `json:"position,omitempty"` // in the store's dump, while it is not done
	Store    string `json:"store,omitempty"`    // the kind of store that the position is in
	Replaces int    `json:"replaces,omitempty"` // how many files it had, while it is written again
}

// Archive holds the history's finished days as Parquet files. It is not safe for concurrent use.
type Archive struct {
	bucket bucket.Bucket

	// These are for reading.
	manifests map[int64]*manifest // by the start of the day
	openName  string
	openFile  *parquetReader
}

// IsArchiveURL reports whether a URL is meant for OpenArchive rather than for Open.
func IsArchiveURL(url string) bool { return bucket.IsURL(url) }

// OpenArchive reaches nothing yet. Its error continues a sentence about the URL, and quotes no part of it.
func OpenArchive(url string) (*Archive, error) {
	b, err := bucket.Open(url)
	return &Archive{bucket: b}, err
}

func dateOf(day int64) string { return time.UnixMicro(day).UTC().Format(time.DateOnly) }

func manifestName(day int64) string { return manifestFolder + "/" + dateOf(day) + ".json" }

func fileName(t *table, day int64, n int) string {
	return fmt.Sprintf("%s/date=%s/%05d.parquet", t.name, dateOf(day), n)
}

// manifest returns an empty manifest for a day that has none.
func (a *Archive) manifest(ctx context.Context, day int64) (*manifest, error) {
	m := &manifest{Version: archiveVersion}
	text, err := a.bucket.Get(ctx, manifestName(day))
	if err == nil {
		err = json.Unmarshal(text, m)
	}
	switch {
	case m.Version > archiveVersion:
		return nil, errors.New(manifestName(day) + " was written by a newer version of Hooklane")
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("read %s: %w", manifestName(day), err)
	case m.Tables == nil:
		m.Tables = map[string]*archivedTable{}
	}
	for _, t := range archivedTables {
		m.Tables[t.name] = cmp.Or(m.Tables[t.name], new(archivedTable))
	}
	return m, nil
}

func (a *Archive) saveManifest(ctx context.Context, day int64, m *manifest) error {
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return a.bucket.Put(ctx, manifestName(day), append(text, '\n'))
}

// open reads the manifests of a period. It refuses a day that is unfinished, since a copy would lack rows unseen.
func (a *Archive) open(ctx context.Context, within period) (dumper, error) {
	names, err := a.bucket.List(ctx, manifestFolder)
	if err != nil {
		return nil, fmt.Errorf("list the archive's days: %w", err)
	}
	a.manifests = map[int64]*manifest{}
	for _, name := range names {
		date, err := time.Parse(time.DateOnly, strings.TrimSuffix(name, ".json"))
		day := date.UnixMicro()
		if err != nil || !within.withLaterStates().holds(day) {
			continue
		}
		switch m, err := a.manifest(ctx, day); {
		case err != nil:
			return nil, err
		case m.Complete:
			a.manifests[day] = m
		case within.holds(day):
			return nil, fmt.Errorf("the archive has only a part of %s so far; try again later, or leave that day out", dateOf(day))
		}
	}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(a.manifests)), within.holds) {
		return nil, errors.New("the archive has no day to copy; check its URL and the days that were asked for")
	}
	return a, nil
}

func (*Archive) traits() traits { return traits{daysApart: true} }

func (a *Archive) days(context.Context, *table) ([]int64, error) {
	return slices.Sorted(maps.Keys(a.manifests)), nil
}

func (a *Archive) count(_ context.Context, t *table, within period) (rows int64, _ error) {
	for day, m := range a.manifests {
		if archived := m.Tables[t.name]; archived != nil && within.holds(day) {
			rows += archived.Rows
		}
	}
	return rows, nil
}

// dump has the number of a file and of a row in it as its position.
func (a *Archive) dump(ctx context.Context, t *table, day period, after string) (rows []row, next string, err error) {
	var file int
	var from int64
	if _, err := fmt.Sscan(cmp.Or(after, "0 0"), &file, &from); err != nil {
		return nil, "", err
	}
	if t.forever || file >= a.manifests[day.from].Tables[t.name].Files {
		return nil, "", nil
	}
	name := fileName(t, day.from, file)
	var more bool
	if err = a.ensureOpen(ctx, t, name); err == nil {
		rows, more, err = a.openFile.read(from)
	}
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("read %s: %w", name, err)
	case more:
		return rows, fmt.Sprint(file, from+int64(len(rows))), nil
	default:
		return rows, fmt.Sprint(file+1, 0), nil
	}
}

func (a *Archive) ensureOpen(ctx context.Context, t *table, name string) error {
	if a.openName == name {
		return nil
	}
	content, err := a.bucket.Get(ctx, name)
	if err != nil {
		return err
	}
	file, err := newParquetReader(t, content)
	if err == nil {
		a.openName, a.openFile = name, file
	}
	return err
}
