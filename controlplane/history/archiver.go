package history

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"hooklane/internal/fair"
)

const (
	// ArchiveDelay is how long after its end a day is archived. By then its attempts have ended too.
	ArchiveDelay = time.Hour
	// LeastKeptForArchive leaves nearly a day in which to archive a day before its first rows expire.
	LeastKeptForArchive = 48 * time.Hour
	// finalDelay outlasts the longest retry window, so a day's deliveries have ended by then.
	finalDelay = 7 * 24 * time.Hour

	// archiveFileBytes is the size at which a file ends. It is made in memory.
	archiveFileBytes = 64 << 20
)

// Archiver writes a history's finished days to an archive. It is not safe for concurrent use.
//
// It writes a day soon after its end. A week later it reads the day again, and writes anew each
// table that has changed: deliveries end, and a row may have come late, as after an outage.
type Archiver struct {
	h  *History
	to *Archive
	// notBefore holds, for each day that has been dealt with, when there is more to do for it.
	notBefore map[int64]int64
}

// NewArchiver returns an Archiver that has yet to look at the archive.
func (h *History) NewArchiver(to *Archive) *Archiver {
	return &Archiver{h: h, to: to, notBefore: map[int64]int64{}}
}

// Run archives what is due at a time, up to which the history must have all records. It tells
// waiting, before each day and at the end, how many finished days the archive lacks or may lack.
func (a *Archiver) Run(ctx context.Context, now time.Time, waiting func(days int)) error {
	ctx = fair.WithParty(ctx, "archive")
	days, err := a.finishedDays(ctx, now)
	if err != nil {
		return err
	}
	for i, day := range days {
		if a.notBefore[day] > now.UnixMicro() {
			continue
		}
		waiting(len(days) - i - a.countKnown(days[i:]))
		if err := a.archive(ctx, dayOf(day), now); err != nil {
			return fmt.Errorf("archive %s: %w", dateOf(day), err)
		}
	}
	waiting(0)
	return nil
}

func (a *Archiver) countKnown(days []int64) (known int) {
	for _, day := range days {
		if a.notBefore[day] != 0 {
			known++
		}
	}
	return known
}

// finishedDays returns the days that have rows, oldest first, since those expire first.
func (a *Archiver) finishedDays(ctx context.Context, now time.Time) (days []int64, _ error) {
	if err := a.h.Sync(ctx); err != nil {
		return nil, err
	}
	for _, t := range []*table{events, attempts} {
		some, err := a.h.store.days(ctx, t)
		if err != nil {
			return nil, err
		}
		days = append(days, some...)
	}
	days = slices.DeleteFunc(days, func(day int64) bool {
		return dayOf(day).to > now.Add(-ArchiveDelay).UnixMicro() || dayOf(day).to <= a.h.cfg.horizon(attempts)
	})
	return slices.Compact(slices.Sorted(slices.Values(days))), nil
}

func (a *Archiver) archive(ctx context.Context, day period, now time.Time) error {
	m, err := a.to.manifest(ctx, day.from)
	if err != nil {
		return err
	}
	finalAt := day.to + min(finalDelay, a.h.cfg.KeepAttempts-LeastKeptForArchive).Microseconds()
	isFinal := now.UnixMicro() >= finalAt
	if isFinal && m.Complete && !m.Final {
		if err := a.markChanged(ctx, day, m); err != nil {
			return err
		}
	}
	if !m.Complete || isFinal && !m.Final {
		for _, t := range archivedTables {
			if err := a.write(ctx, t, day, m); err != nil {
				return fmt.Errorf("%s: %w", t.name, err)
			}
		}
		m.Complete, m.Final = true, isFinal
		if err := a.to.saveManifest(ctx, day.from, m); err != nil {
			return err
		}
		a.h.cfg.Logger.Info("archived a day", "day", dateOf(day.from), "final", m.Final,
			"events", m.Tables[events.name].Rows, "attempts", m.Tables[attempts.name].Rows)
	}
	a.notBefore[day.from] = finalAt
	if m.Final {
		a.notBefore[day.from] = always.to
	}
	return nil
}

// markChanged starts anew each table whose rows differ from the archive's. It leaves a table alone
// if the store may have lost rows, by their age or in a restore, since the archive then knows more.
func (a *Archiver) markChanged(ctx context.Context, day period, m *manifest) error {
	for _, t := range archivedTables {
		if day.from < a.h.cfg.horizon(t) || t == payloads && m.Tables[events.name].Done {
			continue
		}
		var stored archivedTable
		for !stored.Done {
			if _, err := a.dumpMore(ctx, t, day, &stored); err != nil {
				return err
			}
		}
		if archived := m.Tables[t.name]; stored.Digest != archived.Digest && stored.Rows >= archived.Rows {
			m.Tables[t.name], m.Complete = &archivedTable{Replaces: archived.Files}, false
		}
	}
	return a.to.saveManifest(ctx, day.from, m)
}

// dumpMore returns the next rows, and adds them to the progress.
func (a *Archiver) dumpMore(ctx context.Context, t *table, day period, progress *archivedTable) ([]row, error) {
	rows, next, err := a.h.store.dump(ctx, t, day, progress.Position)
	if err != nil {
		return nil, err
	}
	progress.Position, progress.Done = next, next == ""
	progress.Rows += int64(len(rows))
	progress.Digest += digestOf(rows)
	return rows, nil
}

// write goes on from where the manifest says.
func (a *Archiver) write(ctx context.Context, t *table, day period, m *manifest) error {
	progress, store := m.Tables[t.name], cmp.Or(schemeOf(a.h.cfg.URL), "sqlite")
	if !progress.Done && progress.Store != store { // the history may have moved since the table was begun
		*progress = archivedTable{Store: store, Replaces: max(progress.Files, progress.Replaces)}
	}
	for !progress.Done {
		content, err := a.nextFile(ctx, t, day, progress)
		if err != nil {
			return err
		}
		if content == nil {
			break
		}
		if err := a.to.bucket.Put(ctx, fileName(t, day.from, progress.Files), content); err != nil {
			return err
		}
		progress.Files++
		if err := a.to.saveManifest(ctx, day.from, m); err != nil {
			return err
		}
	}
	for n := progress.Files; n < progress.Replaces; n++ {
		if err := a.to.bucket.Delete(ctx, fileName(t, day.from, n)); err != nil {
			return err
		}
	}
	progress.Replaces = 0
	return nil
}

// nextFile returns nil if no row is left.
func (a *Archiver) nextFile(ctx context.Context, t *table, day period, progress *archivedTable) ([]byte, error) {
	w, rowsBefore := newParquetWriter(t), progress.Rows
	for !progress.Done && w.file.Len() < archiveFileBytes {
		rows, err := a.dumpMore(ctx, t, day, progress)
		if err == nil {
			err = w.add(rows)
		}
		if err != nil {
			return nil, err
		}
	}
	if progress.Rows == rowsBefore {
		return nil, nil
	}
	return w.close()
}

func digestOf(rows []row) (sum uint64) {
	var fields []any
	var text []byte
	for _, r := range rows {
		fields, text = r.appendFields(fields[:0]), text[:0]
		for _, field := range fields {
			// A row's bytes follow from its other columns, but a payload is sealed anew each time that it is recorded.
			switch v := valueOf(field); v.Kind() {
			case reflect.Int64:
				text = binary.AppendVarint(text, v.Int())
			case reflect.String:
				text = append(append(text, v.String()...), 0)
			}
		}
		sum += xxhash.Sum64(text)
	}
	return sum
}
