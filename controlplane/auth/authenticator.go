package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/internal/fair"
	"hooklane/internal/model"
)

const maxRecentKeys = 1 << 16

// Error says why credentials are not valid. It never quotes them.
type Error string

func (e Error) Error() string { return string(e) }

// Config holds what New needs.
type Config struct {
	AdminKeys []string           // several while one replaces another
	Registry  *registry.Registry // holds the operator keys, and in its store the tenants' API keys
	JWT       JWT
	Logger    *slog.Logger
}

// Authenticator checks keys and JWTs.
type Authenticator struct {
	adminKeys []digest // hashed, so that comparing reveals not even their lengths
	registry  *registry.Registry
	jwts      *jwtVerifier // nil if no JWT is accepted

	// recentKeys holds the tenants' keys that were valid lately, so that their look-ups do not wait behind
	// those of made-up keys. It grants nothing: the database still checks every key.
	recentKeys *lru.Cache[digest, struct{}]
}

type digest = [sha256.Size]byte

// New returns an Authenticator.
func New(cfg Config) (*Authenticator, error) {
	var adminKeys []digest
	for _, key := range cfg.AdminKeys {
		if strings.TrimSpace(key) == "" {
			return nil, errors.New("the admin key must not be empty")
		}
		adminKeys = append(adminKeys, sha256.Sum256([]byte(strings.TrimSpace(key))))
	}
	recentKeys, err := lru.New[digest, struct{}](maxRecentKeys)
	return &Authenticator{
		adminKeys:  adminKeys,
		registry:   cfg.Registry,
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
	case slices.ContainsFunc(a.adminKeys, func(key digest) bool { return subtle.ConstantTimeCompare(sum[:], key[:]) == 1 }):
		return adminWith(sum), nil
	case strings.HasPrefix(token, registry.OperatorTokenPrefix):
		return operatorWith(a.registry.OperatorKeyByHash(ctx, sum))
	case strings.HasPrefix(token, store.TokenPrefix):
		key, err := a.registry.Store().APIKeys.ByToken(fair.WithParty(ctx, a.partyOf(sum)), token)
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
	return Caller{}, errInvalidKey
}

const errInvalidKey = Error("the key is not valid")

// Resume returns the caller that a Caller.KeyID stands for, if that key is still valid. Use it only for
// an id that was sealed after the key was shown.
func (a *Authenticator) Resume(ctx context.Context, keyID string) (Caller, error) {
	if strings.HasPrefix(keyID, model.OperatorKeyPrefix) {
		return operatorWith(a.registry.OperatorKeyByID(ctx, keyID))
	}
	for _, key := range a.adminKeys {
		if admin := adminWith(key); admin.keyID == keyID {
			return admin, nil
		}
	}
	return Caller{}, errInvalidKey
}

func adminWith(key digest) Caller {
	admin := AdminCaller()
	admin.keyID = hex.EncodeToString(key[:8])
	return admin
}

// operatorWith takes the result of a key's look-up.
func operatorWith(k registry.OperatorKey, err error) (Caller, error) {
	switch {
	case errors.Is(err, store.ErrNotFound):
		return Caller{}, errInvalidKey
	case err != nil:
		return Caller{}, err
	case k.Expired(model.MillisOf(time.Now())):
		return Caller{}, Error("the key expired at " + k.Expires.Time().Format(time.RFC3339))
	}
	return Caller{actor: k.Name + " (" + k.ID + ")", role: Role(k.Role), prefix: k.TenantPrefix, keyID: k.ID}, nil
}

// partyOf returns the name under which a key's look-up takes its turn at the database.
func (a *Authenticator) partyOf(key digest) string {
	if a.recentKeys.Contains(key) {
		return "key " + string(key[:8])
	}
	return "unknown keys"
}
