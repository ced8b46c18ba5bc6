package registry

import (
	"context"
	"errors"
)

// CopyDataKeys copies the keys to tenants' payloads from one database to another. It uses the URL or the Path, and the
// Sealer, of each Config. Both databases may be in use. It returns how many tenants it has read.
func CopyDataKeys(ctx context.Context, from, to Config) (tenants int, err error) {
	var both [2]*Registry
	for i, cfg := range []Config{from, to} {
		if both[i], err = connect(cfg); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, both[i].Close()) }()
		if err := both[i].db.migrate(ctx); err != nil {
			return 0, both[i].db.Named(err)
		}
		both[i].prepared.Store(true) // the store needs only its tables, and no topic
	}
	return both[1].Store().DataKeys.CopyFrom(ctx, both[0].Store().DataKeys)
}
