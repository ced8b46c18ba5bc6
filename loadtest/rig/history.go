package rig

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
)

// Recorded returns how many events and outcomes the history has stored.
func (r *Rig) Recorded(ctx context.Context) (int, error) {
	p, err := r.metrics(ctx, r.api.Load())
	return int(p.sum("hooklane_history_records_total")), err
}

// ControlCPU returns the CPU of the API and the recorder, if they are a process of the rig's apart from the node.
func (r *Rig) ControlCPU() time.Duration {
	api := r.api.Load()
	if api == nil || api.name != apiName {
		return 0
	}
	u, _ := r.usageOf(api) // zero while it is stopped
	return u.CPU
}

// HistoryBytes returns the size of the database that holds the history.
func (r *Rig) HistoryBytes(ctx context.Context) (size int64, err error) {
	if r.database == "" {
		info, err := os.Stat(filepath.Join(r.dir, r.api.Load().name, "history.db"))
		if err != nil {
			return 0, err
		}
		return info.Size(), nil
	}
	conn, err := pgx.Connect(ctx, r.database)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, `SELECT pg_database_size(current_database())`).Scan(&size)
	return size, err
}
