package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// debezium returns a way to start a worker on the shipped connector config. Only
// its addresses and names are changed. The worker keeps its offsets between starts.
func (p *platform) debezium(topic string) (start func() *child) {
	t := p.t
	launcher, err := filepath.Abs(root + "/deploy/dev/debezium")
	must(t, err)
	if _, err := exec.LookPath("java"); err != nil {
		lacks(t, "java")
	}
	if output, err := exec.CommandContext(t.Context(), launcher).CombinedOutput(); err != nil {
		lacks(t, "Debezium: "+string(output))
	}

	var connector struct {
		Name   string            `json:"name"`
		Config map[string]string `json:"config"`
	}
	must(t, json.Unmarshal([]byte(readText(t, root+"/deploy/outbox/debezium.json")), &connector))
	db, err := pgx.ParseConfig(p.database)
	must(t, err)
	maps.Copy(connector.Config, map[string]string{
		"database.hostname": db.Host, "database.port": strconv.Itoa(int(db.Port)), "database.dbname": db.Database,
		"database.user": db.User, "database.password": db.Password,
		"slot.name": db.Database, "topic.prefix": p.prefix + "cdc", "transforms.outbox.route.topic.replacement": topic,
	})
	config, err := json.Marshal(connector)
	must(t, err)
	worker := tempFile(t, fmt.Sprintf(`bootstrap.servers=%s
		listeners=http://127.0.0.1:0
		offset.storage.file.filename=%s/offsets
		offset.flush.interval.ms=500
		plugin.discovery=service_load
		key.converter=org.apache.kafka.connect.json.JsonConverter
		value.converter=org.apache.kafka.connect.json.JsonConverter`, p.brokers, t.TempDir()))

	return func() *child {
		p.awaitSQL(noActiveSlot)
		cmd := command(t, launcher, worker, tempFile(t, string(config)))
		cmd.Env = append(cmd.Env, "HOOKLANE_SERVICES_CACHE="+os.Getenv("HOOKLANE_SERVICES_CACHE"))
		return spawn(t, cmd)
	}
}

const noActiveSlot = `NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database() AND active)`

func TestDebeziumDeliversWhatWasCommitted(t *testing.T) {
	p := newPlatform(t)
	topic := p.prefix + "outbox"
	startWorker := p.debezium(topic)
	random := rand.New(rand.NewPCG(2, 0))

	// A snapshot has no order, so it gets one row: the largest, with every default.
	large := `"` + strings.Repeat("x", 1<<20-2) + `"`
	var defaultID string
	const insert = `INSERT INTO hooklane_outbox (tenant, type, payload) VALUES ('acme', 'order.paid', $1) RETURNING id`
	p.start()
	p.subscribe()
	p.stop()
	must(t, p.pool.QueryRow(t.Context(), insert, large).Scan(&defaultID))
	worker := startWorker()
	p.awaitSQL(`EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'START_REPLICATION%')`)
	eventually(t, "the connector's topic", func() bool { return strings.Contains(p.kcat("", "outbox", "-L"), "partition 0") })
	p.start("--events-topic", topic+":raw", "--events-start", "earliest")
	if got := p.receivers["acme"].await(defaultID, http.StatusOK).body; got != large {
		t.Errorf("the large payload arrived as %d bytes: %.80s", len(got), got)
	}

	var streamed string
	must(t, p.pool.QueryRow(t.Context(), `SELECT pg_current_wal_lsn()::text`).Scan(&streamed))
	for round := range 40 {
		p.transact(random)
		_, err := p.pool.Exec(t.Context(), `DELETE FROM hooklane_outbox`) // the log has them
		must(t, err)
		if round == 25 {
			// With no offset stored yet it would take a new snapshot, which deleted rows are not in.
			p.awaitSQL(`(SELECT confirmed_flush_lsn > '` + streamed + `' FROM pg_replication_slots WHERE database = current_database())`)
			p.transact(random)
			worker.kill()
			worker = startWorker()
		}
	}
	p.verify(outboxPayload)
	p.awaitMetric(`hooklane_events_total{result="unusable"}`, 0)
	worker.kill()
	p.awaitSQL(noActiveSlot) // or the database could not be dropped
}
