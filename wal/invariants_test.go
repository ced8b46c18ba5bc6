package wal

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
)

func TestABrokenInvariantPanicsInTests(t *testing.T) {
	run := sharingRun("a", 0, 'x')
	for want, corrupt := range map[string]func(*txn, *endpointIndex){
		"count as lent": func(x *txn, ep *endpointIndex) { x.touch(ep.endpoint, 0).lentCount++ },
		"lent only once": func(x *txn, ep *endpointIndex) {
			ep.lend(idOf(run), run.Progress)
			(&queryTxn{txn: x, ep: ep}).lend(idOf(run), run.Progress)
		},
		"either indexed or behind": func(x *txn, ep *endpointIndex) {
			x.check(x.store.db.Delete(ep.runKey(kindProgress, idOf(run)), nil))
			x.load(0)
		},
	} {
		t.Run(want, func(t *testing.T) {
			store, _, err := OpenStore("log", Options{FS: vfs.NewMem()})
			if err != nil {
				t.Fatal(err)
			}
			defer store.Close()
			carryOut(t, store, backlog.Exchange{Changes: []backlog.Change{{Op: backlog.OpPut, Run: run}}})
			defer func() {
				if got, _ := recover().(string); !strings.Contains(got, want) {
					t.Errorf("got the panic %q", got)
				}
			}()
			_, err = store.transact(func(x *txn) { corrupt(x, store.endpoints[laneOf(run)]) })
			t.Errorf("went on, with the error %v", err)
		})
	}
}

func TestLoadingALargeLogChecksOnlyItsFirstEndpoints(t *testing.T) {
	store, _, err := OpenStore("log", Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	var e backlog.Exchange
	var last *backlog.Run
	for i := range maxCheckedRuns + 1 {
		last = &backlog.Run{Offset: int64(i), Delivery: sharingRun("a", 0, 'x').Delivery}
		last.Endpoint, last.Body = fmt.Sprintf("we_%05d", i), nil
		e.Changes = append(e.Changes, backlog.Change{Op: backlog.OpPut, Run: last})
	}
	carryOut(t, store, e)
	missing := store.endpoints[laneOf(last)].runKey(kindProgress, idOf(last))
	store.unload(func(int32) bool { return true })
	_, err = store.transact(func(x *txn) {
		x.check(store.db.Delete(missing, nil)) // a check of the last endpoint would panic
		x.load(0)
	})
	if err != nil || store.Waiting() != maxCheckedRuns+1 {
		t.Errorf("loaded %d runs, with the error %v", store.Waiting(), err)
	}
}
