package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/seal"
)

const (
	// responseOwner starts the name that a response is sealed under.
	responseOwner = "answer/"
	// callLease frees the key of a call whose replica died. No call takes as long.
	callLease     = 2 * time.Minute
	keepResponses = 24 * time.Hour
)

// The errors of Idempotency.Begin.
var (
	ErrCallDiffers = errors.New("this Idempotency-Key was used for another request")
	ErrCallRunning = errors.New("a request with this Idempotency-Key is still running")
)

// Call is a request with an idempotency key.
type Call struct {
	ID      string // a hash of the caller and the key
	Tenant  string // empty if the admin's request names no tenant
	Request string // a hash of the whole request
}

// Response is what a call returned. It is stored sealed, since it may show a secret.
type Response struct {
	Status int // not zero, which marks a call that is still running
	Body   []byte
}

// Idempotency stores the responses to calls that may be repeated.
type Idempotency struct{ db tables }

// Begin returns the response that the call has had. If there is none, the caller must make the call, and then End.
func (s Idempotency) Begin(ctx context.Context, c Call) (response *Response, err error) {
	err = s.db.writeSealed(ctx, idempotencyTable, func(ctx context.Context, tx Tx, sealer *seal.Sealer) error {
		var stored Response
		var request string
		err := database.Row(ctx, tx, []any{&request, &stored.Status, &stored.Body},
			`SELECT request, status, sealed FROM answers WHERE id = $1 AND expires_ms >= $2`, c.ID, now())
		switch {
		case errors.Is(err, sql.ErrNoRows):
			return tx.claimCall(ctx, sealer, c)
		case err != nil:
			return err
		case request != c.Request:
			return ErrCallDiffers
		case stored.Status == 0:
			return ErrCallRunning
		}
		response = &stored
		stored.Body, err = sealer.Open(responseOwner+c.ID, stored.Body)
		return err
	})
	return response, err
}

// End keeps a call's response for a day. With nil, the call may be made again.
func (s Idempotency) End(ctx context.Context, c Call, response *Response) error {
	if response == nil {
		return s.db.Exec(ctx, `DELETE FROM answers WHERE id = $1 AND status = 0`, c.ID)
	}
	return s.db.writeSealed(ctx, idempotencyTable, func(ctx context.Context, tx Tx, sealer *seal.Sealer) error {
		tx.Exec(ctx, upsertResponse,
			c.ID, c.Tenant, c.Request, response.Status, sealer.Seal(responseOwner+c.ID, response.Body), now().Add(keepResponses))
		return nil
	})
}

const upsertResponse = `
	INSERT INTO answers (id, tenant, request, status, sealed, expires_ms) VALUES ($1, $2, $3, $4, $5, $6)
	ON CONFLICT (id) DO UPDATE SET request = $3, status = $4, sealed = $5, expires_ms = $6`

// claimCall marks a call as running. The write replaces only an expired row, so it is atomic without the table's
// lock, which the previous release does not take.
func (tx Tx) claimCall(ctx context.Context, sealer *seal.Sealer, c Call) error {
	claimed, err := database.Column[string](ctx, tx, upsertResponse+` WHERE answers.expires_ms < $7 RETURNING id`,
		c.ID, c.Tenant, c.Request, 0, sealer.Seal(responseOwner+c.ID, nil), now().Add(callLease), now())
	if len(claimed) == 0 {
		return cmp.Or(err, ErrCallRunning)
	}
	return nil
}

type callKey struct{}

// WithCall returns the context to make a call under. If the call names no tenant, its response then belongs to
// the tenant that the call turns out to act on, and so is deleted with that tenant.
func WithCall(ctx context.Context, c Call) context.Context {
	if c.Tenant != "" {
		return ctx
	}
	return context.WithValue(ctx, callKey{}, c.ID)
}
