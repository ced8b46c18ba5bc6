package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"hooklane/internal/stream"
	"hooklane/internal/testutil/chtest"
	"hooklane/internal/testutil/cqltest"
	"hooklane/internal/testutil/pgtest"
)

// historyStore is where a run keeps its history.
type historyStore struct {
	kind string
	url  string // for --history; empty for the default
	size func(context.Context) (bytes int64, _ error)
}

// openHistoryStore follows the making of the run's database.
func (r *Rig) openHistoryStore(ctx context.Context) (historyStore, error) {
	server := r.config.HistoryStore
	switch scheme, _, _ := strings.Cut(server, "://"); {
	case server == "" && r.database == "":
		return historyStore{kind: "sqlite", size: r.sqliteBytes}, nil
	case server == "":
		return historyStore{kind: "postgres", size: postgresBytes(r.database)}, nil
	case strings.HasPrefix(scheme, "postgres"):
		url, drop, err := pgtest.Create(ctx, server)
		if err == nil {
			r.onClose(drop)
		}
		return historyStore{kind: "postgres", url: url, size: postgresBytes(url)}, err
	case scheme == "clickhouse":
		db, err := chtest.NewDatabase(server)
		if err == nil {
			r.onClose(db.Drop)
		}
		return historyStore{kind: scheme, url: fmt.Sprint(db.URL), size: clickHouseBytes(db)}, err
	case scheme == "cassandra":
		unknown := func(context.Context) (int64, error) { return 0, nil }
		return historyStore{kind: scheme, url: cqltest.NewKeyspace(server), size: unknown}, nil
	}
	return historyStore{}, errors.New("must be a postgres://, clickhouse:// or cassandra:// URL")
}

func (r *Rig) sqliteBytes(context.Context) (int64, error) {
	info, err := os.Stat(filepath.Join(r.dir, r.api.Load().name, "history.db"))
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func postgresBytes(url string) func(context.Context) (int64, error) {
	return func(ctx context.Context) (size int64, _ error) {
		conn, err := pgx.Connect(ctx, url)
		if err != nil {
			return 0, err
		}
		defer conn.Close(ctx)
		err = conn.QueryRow(ctx, `SELECT pg_database_size(current_database())`).Scan(&size)
		return size, err
	}
}

func clickHouseBytes(db chtest.Database) func(context.Context) (int64, error) {
	return func(ctx context.Context) (int64, error) {
		size, err := db.Run(ctx, "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = '"+db.Name()+"'")
		if err != nil {
			return 0, err
		}
		return strconv.ParseInt(size, 10, 64)
	}
}

// HistoryKind returns the kind of store that holds the history.
func (r *Rig) HistoryKind() string { return r.history.kind }

// HistoryBytes returns the size of the database that holds the history, or zero if that cannot be told.
func (r *Rig) HistoryBytes(ctx context.Context) (int64, error) { return r.history.size(ctx) }

// Recorded returns how many events and outcomes the history has stored since the recorder started.
func (r *Rig) Recorded(ctx context.Context) (int, error) {
	p, err := r.metrics(ctx, r.api.Load())
	return int(p.sum("hooklane_history_records_total")), err
}

// Unrecorded returns how many events and outcomes the recorder's two groups have yet to commit. It needs brokers.
func (r *Rig) Unrecorded(ctx context.Context) (int, error) {
	c := r.cluster
	history, err := stream.GroupLag(ctx, c.stream, stream.Group{Name: c.names.HistoryGroup, Topics: []string{c.names.Events, c.names.Outcomes}})
	if err != nil {
		return 0, err
	}
	notices, err := stream.GroupLag(ctx, c.stream, stream.Group{Name: c.names.RecorderGroup, Topics: []string{c.names.Outcomes}})
	return int(history.Total() + notices.Total()), err
}

// Topics returns the run's topics, to be written to as a platform or a node would. It needs brokers.
func (r *Rig) Topics() (stream.Stream, stream.Names) { return r.cluster.stream, r.cluster.names }

// ControlUsage returns what the API and the recorder have used, if they are a process of the rig's apart from the node.
func (r *Rig) ControlUsage() Usage {
	api := r.api.Load()
	if api == nil || api.name != apiName {
		return Usage{}
	}
	u, _ := r.usageOf(api) // zero while it is stopped
	return u
}

// KillAPI ends the process with the API and the recorder with SIGKILL.
func (r *Rig) KillAPI() { r.api.Load().stop(os.Kill) }
