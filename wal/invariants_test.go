package wal

import (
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
			_, err = store.transact(func(x *txn) { corrupt(x, store.endpoints[run.Endpoint]) })
			t.Errorf("went on, with the error %v", err)
		})
	}
}
