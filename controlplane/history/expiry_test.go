package history

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"hooklane/internal/model"
)

// fill stores about 4 MB of old payloads, and a new one.
func (f *fixture) fill() {
	f.readAt(f.now.Add(-5 * day))
	for i := range 500 {
		var noise strings.Builder
		for range 500 {
			noise.WriteString(rand.Text())
		}
		f.publishFrom(1, f.now.Add(-5*day), fmt.Sprintf(`{"id":"old%d","type":"t","data":%q}`, i, &noise))
	}
	f.readAt(f.now)
	f.publish("new", f.now)
	f.flush()
}

func checkExpiryFreesSpace(t *testing.T, cfg Config, size func(*History) int64) {
	f := newFixture(t, open(t, cfg))
	f.fill()
	must(t, f.Expire(t.Context()))
	full := size(f.History)

	cfg.KeepPayloads = 2 * day
	f.History = open(t, cfg)
	must(t, f.Expire(t.Context()))
	if left := size(f.History); full < 4e6 || left > full/4 {
		t.Errorf("%d of %d bytes are left", left, full)
	}
	if f.body("old1") != nil || f.body("new") == nil {
		t.Error("the wrong payloads are left")
	}
}

func TestExpiryShrinksTheSQLiteFile(t *testing.T) {
	cfg := configOf(t, "sqlite")
	checkExpiryFreesSpace(t, cfg, func(*History) (size int64) {
		for _, path := range []string{cfg.Path, cfg.Path + "-wal"} {
			info, err := os.Stat(path)
			must(t, err)
			size += info.Size()
		}
		return size
	})
}

func TestExpiryDropsPostgresPartitions(t *testing.T) {
	checkExpiryFreesSpace(t, configOf(t, "postgres"), func(h *History) (size int64) {
		must(t, h.store.(postgresStore).db.Reader.QueryRow(
			`SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('payloads')`).Scan(&size))
		return size
	})
}

func TestCassandraRowsLiveAsLongAsTheyAreKept(t *testing.T) {
	f := newFixture(t, open(t, configOf(t, "cassandra")))
	f.readAt(f.now.Add(-2 * day))
	f.publishFrom(1, f.now.Add(-2*day), `{"id":"a","type":"t","data":1,"tags":["x"]}`)
	f.readAt(f.now)
	f.report(f.unrouted("a", model.RoutingEarly, f.now.Add(-day)))
	f.report(f.attempt("a", 1, 200, f.now.Add(-day)))
	f.flush()
	for _, ix := range indexes {
		if ix.forever {
			continue
		}
		var seconds int64
		column := map[*table]string{
			payloads: "sealed", events: "event_type", attempts: "number", deliveries: "attempts", tallies: "total", routings: "routing",
		}[ix.table]
		if column == "" { // a label has only its key, and usage is of a whole day
			continue
		}
		must(t, f.store.(*cassandraStore).session.Query("SELECT TTL("+column+") FROM "+ix.name).Scan(&seconds))
		want := cmp.Or(map[*table]time.Duration{payloads: 5 * day, events: 28 * day}[ix.table], 29*day)
		if got := time.Duration(seconds) * time.Second; (got - want).Abs() > 10*time.Minute {
			t.Errorf("a row of %s has %v to live, not %v", ix.name, got, want)
		}
	}
}
