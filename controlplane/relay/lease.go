package relay

import (
	"context"
	"time"
)

// lease is a relay's turn to publish. It runs out by the database's clock.
type lease struct {
	db     platformDB
	holder string
	term   time.Duration

	held    bool
	askedAt time.Time
}

// interval is how often the lease is renewed, or asked for.
func (l *lease) interval() time.Duration { return l.term / 4 }

// hold takes or renews the lease when that is due, and reports whether it is held.
func (l *lease) hold(ctx context.Context) (bool, error) {
	if l.held && time.Since(l.askedAt) < l.interval() {
		return true, nil
	}
	l.askedAt = time.Now()
	changed, err := l.db.exec(ctx, `
		INSERT INTO {lease} AS lease (holder, expires_at) VALUES ($1, now() + $2::interval)
		ON CONFLICT (singleton) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
		WHERE lease.holder = excluded.holder OR lease.expires_at <= now()`, l.holder, l.term)
	l.held = changed == 1
	return l.held, err
}

// release spares the next relay the wait.
func (l *lease) release(ctx context.Context) error {
	_, err := l.db.exec(ctx, `UPDATE {lease} SET expires_at = now() WHERE holder = $1`, l.holder)
	return err
}
