package wal_test

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/pebblelog"
	"hooklane/wal"
)

// raw opens the log's files as plain Pebble for the length of use.
func raw(t *testing.T, fs vfs.FS, use func(*pebble.DB)) {
	db, err := pebble.Open(dir, &pebble.Options{FS: fs, Logger: pebblelog.Logger{Log: slog.New(slog.DiscardHandler)}})
	must(t, err)
	defer func() { must(t, db.Close()) }()
	use(db)
}

// dump returns each key and its value in hex.
func dump(t *testing.T, fs vfs.FS) (lines []string) {
	raw(t, fs, func(db *pebble.DB) {
		it, err := db.NewIter(nil)
		must(t, err)
		for it.First(); it.Valid(); it.Next() {
			lines = append(lines, fmt.Sprintf("%x=%x", it.Key(), it.Value()))
		}
		must(t, it.Close())
	})
	return lines
}

// These bytes are on users' disks. To change them, add a version.
func TestStoredForm(t *testing.T) {
	const sequence = "30313233343536373839616263646566"
	head, behind, health := ordered(7), ordered(8), model.Health{State: model.Failing}
	want := []string{
		"01 00000002 01 00 = 0000000000000008 0000000000000008 0000000000000008 0000000000000010",
		"01 00000002 02 7765 00 = 0000000000000001 0000000000000002",
		"01 00000002 03 7765 00 = " + fmt.Sprintf("%x", health.Append(nil)),
		"01 00000002 04 7765 00 " + sequence + " = 0000000000000099 0000000000000007 0000000000000008",
		"01 00000002 05 7765 00 " + sequence + " 0000000000000008 0000000000000099 = " + fmt.Sprintf("%x", behind.Progress.Append(nil)),
		"01 00000002 06 7765 00 0000000000000010 0000000000000099 0000000000000007 =",
		"01 00000002 07 7765 00 0000000000000099 0000000000000007 = " + fmt.Sprintf("%x", head.Progress.Append(nil)),
		"01 00000002 08 7765 00 0000000000000099 0000000000000007 = " + fmt.Sprintf("%x", head.Delivery.Append(nil)),
		"01 00000002 08 7765 00 0000000000000099 0000000000000008 = " + fmt.Sprintf("%x", behind.Delivery.Append(nil)),
		"01 00000002 09 7765 00 01 65 0000000000000099 0000000000000007 = " + sequence,
		"01 00000002 09 7765 00 01 65 0000000000000099 0000000000000008 = " + sequence,
		"01 00000002 0a 0000000000000002 7765 00 65 = 0000000000000003 0000000000000011",
		"01 00000002 0c 7765 00 = 74 00000000000002a4 00000000000002a4",
	}
	for i := range want {
		want[i] = strings.ReplaceAll(want[i], " ", "")
	}
	fs := vfs.NewMem()
	with(t, fs, func(log *wal.Store) {
		change(t, log, put(head), put(behind))
		txn(t, log, backlog.Exchange{HealthUpdates: []backlog.HealthUpdate{{Endpoint: "we", Partition: 2, Health: health}}})
		completion := backlog.Completion{Endpoint: "we", Partition: 2, EventID: "e", Attempts: 3, Delivered: 0x11}
		txn(t, log, backlog.Exchange{Now: 1_800_000, Completions: []backlog.Completion{completion}})
	})
	if got := dump(t, fs); !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestADrainedLogKeepsOnlyItsMarks(t *testing.T) {
	fs, w := vfs.NewMem(), newWorkload(t, 1)
	with(t, fs, func(log *wal.Store) {
		for range 100 {
			w.step(log)
		}
	})
	with(t, fs, func(log *wal.Store) {
		for endpoint, partition := range partitions() {
			x := backlog.Exchange{HealthUpdates: []backlog.HealthUpdate{{Endpoint: endpoint, Partition: partition}}}
			for _, run := range borrowAll(t, log, endpoint) {
				x.Changes = append(x.Changes, remove(run))
			}
			txn(t, log, x)
		}
	})
	if left := dump(t, fs); len(left) != 2 {
		t.Errorf("two partitions left\n%s", strings.Join(left, "\n"))
	}
}

func TestAnUnknownVersionIsRefused(t *testing.T) {
	const id = "\x00\x00\x00\x00\x00\x00\x00\x99\x00\x00\x00\x00\x00\x00\x00\x01"
	for name, key := range map[string]string{
		"key":      "\x02",
		"health":   "\x01\x00\x00\x00\x02\x03we\x00",
		"progress": "\x01\x00\x00\x00\x02\x07we\x00" + id,
		"body":     "\x01\x00\x00\x00\x02\x08we\x00" + id,
	} {
		t.Run(name, func(t *testing.T) {
			fs := vfs.NewMem()
			with(t, fs, func(log *wal.Store) { change(t, log, put(newRun(1, nil))) })
			raw(t, fs, func(db *pebble.DB) { must(t, db.Set([]byte(key), []byte("\x02 from the future"), pebble.Sync)) })
			log, _, err := wal.OpenStore(dir, wal.Options{FS: fs})
			if err == nil { // runs are read only when they are lent
				_, err = log.Exchange(&backlog.Exchange{Queries: []backlog.Query{{Endpoint: "we", Partition: 2, Now: 0x50, Due: 1}}})
				must(t, log.Close())
			}
			if !errors.Is(err, model.ErrVersion) {
				t.Errorf("got %v", err)
			}
		})
	}
}
