package fair

import "context"

type partyKey struct{}

// WithParty names the party for whom the work under a context is done.
func WithParty(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, partyKey{}, name)
}

// PartyOf returns "" for a context without one. All such work then counts as one party's.
func PartyOf(ctx context.Context) string {
	name, _ := ctx.Value(partyKey{}).(string)
	return name
}
