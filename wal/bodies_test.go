package wal

import (
	"bytes"
	"fmt"
	"maps"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const sharedTestBytes = 100_000

func sharingRun(tenant string, endpoint int, fill byte) *backlog.Run {
	return &backlog.Run{Partition: int32(endpoint % 3), Offset: int64(endpoint), Progress: model.Progress{Due: 10}, Delivery: model.Delivery{
		Origin: model.OriginEvent, Deadline: 1000, Tenant: tenant, Endpoint: fmt.Sprint("we_", endpoint), EventID: "e",
		Body: bytes.Repeat([]byte{fill}, sharedTestBytes),
	}}
}

func carryOut(t *testing.T, l *Store, e backlog.Exchange) []backlog.Reply {
	t.Helper()
	replies, err := l.Exchange(&e)
	if err != nil {
		t.Fatal(err)
	}
	return replies
}

// wantBodies compares what each tenant is charged, in whole bodies, with what is on disk.
func wantBodies(t *testing.T, l *Store, want map[string]int64) {
	t.Helper()
	got, total := maps.Collect(l.TenantBytes()), int64(0)
	for tenant := range got {
		got[tenant] /= sharedTestBytes
		total += got[tenant]
	}
	x := l.begin()
	x.scan(l.db, prefix(noPartition, kindSharedBody), prefix(noPartition, kindSharedBody+1), func(_, _ []byte) bool {
		total--
		return true
	})
	if _, err := x.end(); err != nil || total != 0 || !maps.Equal(got, want) {
		t.Errorf("charged %v, want %v; %d more than are stored; %v", got, want, total, err)
	}
}

func TestABodyIsStoredOnceForAllOfATenantsEndpoints(t *testing.T) {
	disk := vfs.NewMem()
	l, _, err := OpenStore("log", Options{FS: disk})
	if err != nil {
		t.Fatal(err)
	}
	runs := []*backlog.Run{sharingRun("a", 0, 'x'), sharingRun("a", 1, 'x'), sharingRun("a", 2, 'y'), sharingRun("a", 3, 'x'), sharingRun("b", 4, 'x')}
	for _, run := range runs {
		replies := carryOut(t, l, backlog.Exchange{Changes: []backlog.Change{{Op: backlog.OpPut, Run: run}}})
		if replies[0].Backlog.Bytes < sharedTestBytes {
			t.Errorf("%s has a backlog of %d bytes", run.Endpoint, replies[0].Backlog.Bytes)
		}
	}
	for i, want := range []map[string]int64{{"a": 2, "b": 1}, {"a": 2, "b": 1}, {"a": 2, "b": 1}, {"a": 1, "b": 1}, {"b": 1}} {
		if err := l.Close(); err != nil {
			t.Fatal(err)
		}
		if l, _, err = OpenStore("log", Options{FS: disk}); err != nil {
			t.Fatal(err)
		}
		wantBodies(t, l, want)
		query := backlog.Query{Endpoint: runs[i].Endpoint, Partition: runs[i].Partition, Now: 20, Due: 1}
		lent := carryOut(t, l, backlog.Exchange{Queries: []backlog.Query{query}})[0].Due[0]
		if !bytes.Equal(lent.Body, runs[i].Body) {
			t.Errorf("%s got another body, of %d bytes", lent.Endpoint, len(lent.Body))
		}
		carryOut(t, l, backlog.Exchange{Changes: []backlog.Change{{Op: backlog.OpRemove, Run: lent}}})
	}
	wantBodies(t, l, map[string]int64{})
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}
}

func TestErasingAPartitionReleasesOnlyItsOwnBodies(t *testing.T) {
	l, m, err := OpenMirror("log", "retries", Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if _, err := m.Own(1, "topic", []stream.Record{{Partition: 0}, {Partition: 1}}); err != nil {
		t.Fatal(err)
	}
	for _, run := range []*backlog.Run{sharingRun("a", 0, 'x'), sharingRun("a", 3, 'x'), sharingRun("a", 6, 'y'), sharingRun("a", 1, 'x')} {
		carryOut(t, l, backlog.Exchange{Changes: []backlog.Change{{Op: backlog.OpPut, Run: run}}})
	}
	for partition, want := range []map[string]int64{{"a": 1}, {}} {
		m.Disown(func(p int32) bool { return p == int32(partition) })
		for now := range model.Millis(2) {
			if err := m.Maintain(now+2, 0); err != nil {
				t.Fatal(err)
			}
		}
		wantBodies(t, l, want)
	}
}

func TestABacklogThatWasStoredWithoutASizeGetsAnEstimate(t *testing.T) {
	disk := vfs.NewMem()
	l, _, err := OpenStore("log", Options{FS: disk})
	if err != nil {
		t.Fatal(err)
	}
	for offset := range int64(10) {
		run := sharingRun("a", 0, 'x')
		run.Offset, run.Body = offset, run.Body[:2000]
		carryOut(t, l, backlog.Exchange{Changes: []backlog.Change{{Op: backlog.OpPut, Run: run}}})
	}
	want := maps.Collect(l.TenantBytes())
	if err := l.db.Delete(endpointKey(0, kindSize, "we_0"), nil); err != nil || l.Close() != nil {
		t.Fatal(err)
	}
	if l, _, err = OpenStore("log", Options{FS: disk}); err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if got := maps.Collect(l.TenantBytes()); !maps.Equal(got, want) || got["a"] < 20_000 {
		t.Errorf("estimated %v of %v", got, want)
	}
}
