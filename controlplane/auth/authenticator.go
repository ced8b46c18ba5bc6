package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"log/slog"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"hooklane/controlplane/store"
	"hooklane/internal/fair"
)

const maxRecentKeys = 1 << 16

// Error says why credentials are not valid. It never quotes them.
type Error string

func (e Error) Error() string { return string(e) }

// Config holds what New needs.
type Config struct {
	AdminKey string
	Store    *store.Store // holds the tenants' API keys
	JWT      JWT
	Logger   *slog.Logger
}

// Authenticator checks keys and JWTs.
type Authenticator struct {
	adminKey digest // hashed, so that comparing reveals not even its length
	store    *store.Store
	jwts     *jwtVerifier // nil if no JWT is accepted

	// recentKeys holds the tenants' keys that were valid lately, so that their look-ups do not wait behind
	// those of made-up keys. It grants nothing: the database still checks every key.
	recentKeys *lru.Cache[digest, struct{}]
}

type digest = [sha256.Size]byte

// New returns an Authenticator.
func New(cfg Config) (*Authenticator, error) {
	adminKey := strings.TrimSpace(cfg.AdminKey)
	if adminKey == "" {
		return nil, errors.New("the admin key must not be empty")
	}
	recentKeys, err := lru.New[digest, struct{}](maxRecentKeys)
	return &Authenticator{
		adminKey:   sha256.Sum256([]byte(adminKey)),
		store:      cfg.Store,
		jwts:       newJWTVerifier(cfg.JWT, cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))),
		recentKeys: recentKeys,
	}, err
}

// Authenticate returns the caller that a key or a JWT stands for. If the token is not valid, the error is an Error.
// Any other error means that the token could not be checked.
func (a *Authenticator) Authenticate(ctx context.Context, token string) (Caller, error) {
	token = strings.TrimSpace(token)
	sum := sha256.Sum256([]byte(token))
	switch {
	case subtle.ConstantTimeCompare(sum[:], a.adminKey[:]) == 1:
		return AdminCaller(), nil
	case strings.HasPrefix(token, store.TokenPrefix):
		key, err := a.store.APIKeys.ByToken(fair.WithParty(ctx, a.partyOf(sum)), token)
		if err == nil {
			a.recentKeys.Add(sum, struct{}{})
			return Caller{actor: key.ID, tenant: key.Tenant, scopes: key.Scopes}, nil
		}
		if !errors.Is(err, store.ErrNotFound) {
			return Caller{}, err
		}
	case a.jwts != nil && strings.Count(token, ".") == 2:
		return a.jwts.verify(ctx, token)
	}
	return Caller{}, Error("the key is not valid")
}

// partyOf returns the name under which a key's look-up takes its turn at the database.
func (a *Authenticator) partyOf(key digest) string {
	if a.recentKeys.Contains(key) {
		return "key " + string(key[:8])
	}
	return "unknown keys"
}
