package queues

import (
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"hooklane/internal/model"
)

const (
	pubSubAudience = "https://pubsub.googleapis.com/"
	tokenLife      = time.Hour // as Google demands
	// clockSkew is allowed for at both ends of a token's life.
	clockSkew = 5 * time.Minute
)

// serviceAccount signs its own JWTs, which Google's APIs take in place of OAuth tokens (AIP-4111).
// No token server is needed.
type serviceAccount struct {
	model.Credentials

	mu      sync.Mutex
	signed  string
	renewAt time.Time
}

func (s *serviceAccount) token() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.renewAt) {
		return s.signed, nil
	}
	key, err := s.RSAKey()
	if err != nil {
		return "", err
	}
	options := new(jose.SignerOptions).WithType("JWT").WithHeader("kid", s.KeyID)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, options)
	if err != nil {
		return "", err
	}
	issued := time.Now().Add(-clockSkew)
	s.signed, err = jwt.Signed(signer).Claims(jwt.Claims{
		Issuer: s.ID, Subject: s.ID, Audience: jwt.Audience{pubSubAudience},
		IssuedAt: jwt.NewNumericDate(issued), Expiry: jwt.NewNumericDate(issued.Add(tokenLife)),
	}).Serialize()
	if err == nil {
		s.renewAt = issued.Add(tokenLife - clockSkew)
	}
	return s.signed, err
}
