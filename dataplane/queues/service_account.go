package queues

import (
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"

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
type serviceAccount struct{ model.Credentials }

// newTokenSource returns a service account's tokens, each reused until it is due for renewal.
func newTokenSource(c model.Credentials) oauth2.TokenSource {
	return oauth2.ReuseTokenSourceWithExpiry(nil, serviceAccount{c}, clockSkew)
}

// Token implements oauth2.TokenSource.
func (s serviceAccount) Token() (*oauth2.Token, error) {
	key, err := s.RSAKey()
	if err != nil {
		return nil, err
	}
	options := new(jose.SignerOptions).WithType("JWT").WithHeader("kid", s.KeyID)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, options)
	if err != nil {
		return nil, err
	}
	issued := time.Now().Add(-clockSkew)
	signed, err := jwt.Signed(signer).Claims(jwt.Claims{
		Issuer: s.ID, Subject: s.ID, Audience: jwt.Audience{pubSubAudience},
		IssuedAt: jwt.NewNumericDate(issued), Expiry: jwt.NewNumericDate(issued.Add(tokenLife)),
	}).Serialize()
	return &oauth2.Token{AccessToken: signed, Expiry: issued.Add(tokenLife)}, err
}
