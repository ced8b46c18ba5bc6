package service

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/task"
)

// IdempotencyField is the name under which a caller gives an idempotency key.
const IdempotencyField = "Idempotency-Key"

const (
	maxIdempotencyKeyBytes = 255
	defaultStoredStatus    = 200
)

// Idempotency makes a change happen once, however often its request is sent. A repeat of a call that
// succeeded gets the first result. A call that failed may be made again with the same key.
type Idempotency struct {
	Key string
	// Request is all that the caller sent, in the front end's own form. Another request under a used key is refused.
	Request []string
	// Status is the HTTP status of a success. It is stored with the result, for replicas of an older release.
	Status int
	// Waits has a repeat wait for a first call that is still running, where it would be refused.
	Waits bool

	// Replayed is set by the service if the result is that of an earlier call.
	Replayed bool
}

type idempotencyKey struct{}

// WithIdempotency returns a context for one change. An empty key has no effect.
func WithIdempotency(ctx context.Context, i *Idempotency) context.Context {
	return context.WithValue(ctx, idempotencyKey{}, i)
}

// idempotencyOf returns nil if the call has no idempotency key.
func idempotencyOf(ctx context.Context) *Idempotency {
	if i, ok := ctx.Value(idempotencyKey{}).(*Idempotency); ok && i.Key != "" {
		return i
	}
	return nil
}

// CheckIdempotencyKey refuses a key that is too long.
func CheckIdempotencyKey(key string) error {
	if len(key) > maxIdempotencyKeyBytes {
		return invalidf(IdempotencyField, "must be at most %d bytes", maxIdempotencyKeyBytes)
	}
	return nil
}

// idempotently does the work, or returns the result that is stored under the call's idempotency key.
func idempotently[Out any](
	ctx context.Context, c *call, op Operation, work func(context.Context) (Out, error),
) (out Out, err error) {
	i := idempotencyOf(ctx)
	if i == nil || !op.StoresResult() {
		return work(ctx)
	}
	if err := CheckIdempotencyKey(i.Key); err != nil {
		return out, err
	}
	keyed := store.Call{
		ID:      model.DeriveID("", keySpaceOf(c.caller), c.tenant, i.Key),
		Tenant:  c.tenant,
		Request: model.DeriveID("", append([]string{i.Key}, i.Request...)...), // the key salts any secret in the request
	}
	stored, err := i.begin(ctx, c, keyed)
	if err != nil {
		return out, err
	}
	if stored != nil {
		i.Replayed = true
		return decodeResult[Out](stored.Body)
	}

	// The call is seen through even if the caller hangs up, since it will ask again.
	ctx = context.WithoutCancel(ctx)
	out, err = work(store.WithCall(ctx, keyed))
	if err == nil {
		stored = &store.Response{Status: cmp.Or(i.Status, defaultStoredStatus)}
		stored.Body, err = encodeResult(out)
	}
	if err := c.Store.Idempotency.End(ctx, keyed, stored); err != nil {
		c.Logger.Warn("cannot store the answer to a call with an idempotency key", "error", err)
	}
	return out, err
}

// begin is not cut short by a caller that hangs up, since that could leave the key claimed by nobody.
func (i *Idempotency) begin(ctx context.Context, c *call, keyed store.Call) (*store.Response, error) {
	const pollInterval, longestCall = 100 * time.Millisecond, 30 * time.Second
	for end := time.Now().Add(longestCall); ; {
		stored, err := c.Store.Idempotency.Begin(context.WithoutCancel(ctx), keyed)
		if !i.Waits || !errors.Is(err, store.ErrCallRunning) || time.Now().After(end) || task.Sleep(ctx, pollInterval) != nil {
			return stored, err
		}
	}
}

// keySpaceOf keeps an operator key from being answered with a result that was meant for a key that sees more.
// The texts are stored.
func keySpaceOf(by auth.Caller) string {
	if strings.HasPrefix(by.KeyID(), model.OperatorKeyPrefix) {
		return by.KeyID()
	}
	return strconv.FormatBool(by.IsOperator())
}

// localFaultMark begins a stored result whose ping had a local fault, which the result's own JSON does not show.
const localFaultMark = `{"local_fault":true,`

// encodeResult stores a result as the REST API shows it, so that a replica of an older release can replay it.
func encodeResult[Out any](out Out) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false) // an event type's schema and example are replayed with the bytes that were stored
	err := encoder.Encode(out)
	text := buffer.Bytes()
	if ping := pingIn(out); err == nil && ping != nil && ping.LocalFault {
		text = append([]byte(localFaultMark), text[1:]...)
	}
	return text, err
}

func decodeResult[Out any](text []byte) (out Out, _ error) {
	if len(text) > 0 && json.Unmarshal(text, &out) != nil { // its error could quote a secret
		return out, errors.New("the result that is stored under an idempotency key cannot be read")
	}
	if ping := pingIn(out); ping != nil {
		ping.LocalFault = bytes.HasPrefix(text, []byte(localFaultMark))
	}
	return out, nil
}

// pingIn returns the ping that a result is or holds, or nil.
func pingIn(result any) *Attempt {
	if e, ok := result.(Endpoint); ok {
		return e.Ping
	}
	ping, _ := result.(*Attempt)
	return ping
}
