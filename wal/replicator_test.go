package wal

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
)

func TestAnUnownedPartitionIsErasedSoonAfterAShortKeep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keep = 200 * time.Millisecond
		log, err := OpenMirrored("log", Options{FS: vfs.NewMem()}, MirrorConfig{KeepUnowned: keep, Metrics: metrics.NewSet()})
		if err != nil {
			t.Fatal(err)
		}
		defer log.Close()
		carryOut(t, log.Store, backlog.Exchange{Changes: []backlog.Change{{Op: backlog.OpPut, Run: sharingRun("a", 0, 'x')}}})
		log.mirror.Disown(func(int32) bool { return true })

		began := time.Now()
		for x := (txn{store: log.Store}); len(x.partitions()) > 0; {
			select {
			case task := <-log.Tasks():
				if err := task(t.Context(), nil); err != nil {
					t.Fatal(err)
				}
			case <-time.After(keep):
				t.Fatal("the log asked for no housekeeping")
			}
		}
		if took := time.Since(began); took < keep || took > 2*keep {
			t.Errorf("erased after %v, want from %v to twice that", took, keep)
		}
	})
}
