package wal

import (
	"cmp"
	"slices"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// maxOldestSeeks bounds how long FindOldest keeps the next exchange waiting.
const maxOldestSeeks = 1000

// eldest is the run of a shelf that expires first, lent or not. Unless it is
// exact, that run has gone, and none of the others is older.
type eldest struct {
	id    runID
	made  model.Millis
	exact bool
}

func eldestOf(id runID, value []byte) eldest {
	d, err := decodeStored(value) // lending reports the damage
	return eldest{id, d.Made, err == nil}
}

// Oldest returns when the oldest run was made, as FindOldest last found it, or
// zero if the log is empty.
func (l *Log) Oldest() model.Millis {
	if l.Waiting() == 0 {
		return 0
	}
	return model.Millis(l.oldest.Load())
}

// FindOldest updates Oldest. Like Exchange, it must not run beside one. It reads
// at most one run of an endpoint, and only if that may be the oldest of all.
// After loading thousands of endpoints it takes some calls to see them all.
func (l *Log) FindOldest() error {
	oldest := model.Never
	for _, sh := range l.shelves {
		if sh.count > 0 && sh.eldest.exact {
			oldest = min(oldest, sh.eldest.made)
		}
	}
	var unsure []*shelf
	for _, sh := range l.shelves {
		if sh.count > 0 && !sh.eldest.exact && sh.eldest.made < oldest {
			unsure = append(unsure, sh)
		}
	}
	slices.SortFunc(unsure, func(a, b *shelf) int {
		return cmp.Or(cmp.Compare(a.eldest.made, b.eldest.made), cmp.Compare(b.count, a.count))
	})
	x := l.begin()
	for _, sh := range unsure[:min(len(unsure), maxOldestSeeks)] {
		if sh.eldest.made >= oldest {
			break
		}
		x.scan(l.db, sh.runKey(kindBody, sh.eldest.id), sh.runKey(kindBody, lastID), backlog.Oldest, func(key, value []byte) bool {
			sh.eldest = eldestOf(idAtEnd(key), value)
			return false
		})
		if sh.eldest.exact {
			oldest = min(oldest, sh.eldest.made)
		}
	}
	if oldest == model.Never {
		oldest = 0
	}
	l.oldest.Store(int64(oldest))
	_, err := x.end()
	return err
}
