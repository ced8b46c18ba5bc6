package relay

import (
	"bytes"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hooklane/internal/stream"
)

func TestOneRelayPublishesAndHandsOverWhenItStops(t *testing.T) {
	g := newRig(t)
	g.cfg.Lease = time.Hour
	_, stop := g.start(g.cfg)
	g.insert("a")
	g.expect("a")
	standby := g.open(g.cfg)
	if held, err := standby.lease.hold(t.Context()); held || err != nil {
		t.Fatalf("a second relay holds the lease: %v, %v", held, err)
	}
	stop()
	g.insert("b")
	_, err := standby.step(t.Context())
	must(t, err)
	g.expect("a", "b")
}

func TestAFrozenRelayIsReplacedAndThenOnlyRepeats(t *testing.T) {
	g := newRig(t)
	g.exec(`INSERT INTO {outbox} (id, tenant, type, payload, created_at) VALUES ('a', 'acme', 'a', '1', now() - interval '1 hour')`)
	frozen, thaw := g.startFrozen()
	eventually(t, "the backlog's age", func() bool {
		return frozen.backlog.age().Round(time.Hour) == time.Hour && frozen.backlog.waiting.Get() == 1
	})
	g.insert("b")
	g.start(g.cfg)
	g.expect("a", "b")
	thaw()
	eventually(t, "the thawed relay", func() bool { return frozen.published.Get() == 1 && frozen.backlog.age() == 0 })
	g.expect("a", "b", "a")
	if copies := g.records(); !bytes.Equal(copies[0].Value, copies[2].Value) {
		t.Errorf("%s was repeated as %s", copies[0].Value, copies[2].Value)
	}
}

func TestARowThatInheritsASeqIsNotDeletedUnpublished(t *testing.T) {
	g := newRig(t)
	g.insert("old")
	_, thaw := g.startFrozen()
	g.exec(`TRUNCATE {outbox} RESTART IDENTITY`)
	g.insert("new")
	thaw()
	g.expect("old", "new")
}

func (g *rig) awaitReadiness(r *Relay, fault string) {
	g.t.Helper()
	eventually(g.t, "readiness like "+fault, func() bool {
		err := r.Ready(g.t.Context())
		return err == nil && fault == "" || err != nil && fault != "" && strings.Contains(err.Error(), fault)
	})
}

func TestRowsStayWhileTheBrokerFails(t *testing.T) {
	g := newRig(t)
	var mended atomic.Bool
	r, _ := g.start(g.tap(func([]stream.Record) error {
		if mended.Load() {
			return nil
		}
		return errors.New("no leader")
	}))
	g.insert("a", "b")
	g.awaitReadiness(r, "no leader; the oldest row has waited")
	mended.Store(true)
	g.expect("a", "b")
	g.awaitReadiness(r, "")
}

func TestRowsThatCannotBeDeletedAreNotRepeated(t *testing.T) {
	g := newRig(t)
	g.insert("a")
	g.exec(`CREATE TABLE pins AS SELECT seq FROM {outbox}; ALTER TABLE pins ADD FOREIGN KEY (seq) REFERENCES {outbox}`)
	r, _ := g.start(g.cfg)
	g.awaitReadiness(r, "clear published rows")
	eventually(t, "another try", func() bool { return r.faults.Get() > 1 })
	g.exec(`DELETE FROM pins`)
	g.expect("a")
}
