package pebblefs

import (
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"hooklane/internal/pebblelog"
)

func openAndClose(fs vfs.FS) error {
	db, err := pebble.Open("db", &pebble.Options{
		FS: Ordered(fs), FormatMajorVersion: pebble.FormatWALSyncChunks, Logger: pebblelog.Logger{Log: slog.New(slog.DiscardHandler)},
	})
	if err != nil {
		return err
	}
	return db.Close()
}

func TestPebbleOpensAfterAPowerCutInOpen(t *testing.T) {
	var mu sync.Mutex
	var cuts []*vfs.MemFS
	disk, half := vfs.NewCrashableMem(), vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rand.New(rand.NewPCG(1, 2))}
	cutting := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		for i := 0; i < 20 && op.Kind.ReadOrWrite() == errorfs.OpIsWrite; i++ {
			cuts = append(cuts, disk.CrashClone(half))
		}
		return nil
	}))
	for range 2 { // each Open makes a manifest
		if err := openAndClose(cutting); err != nil {
			t.Fatal(err)
		}
	}
	for i, cut := range cuts {
		if err := openAndClose(cut); err != nil {
			t.Fatalf("power cut %d of %d: %v", i, len(cuts), err)
		}
	}
}
