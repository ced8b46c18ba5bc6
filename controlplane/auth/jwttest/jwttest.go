// Package jwttest signs JWTs for tests. It uses only the standard library, so that
// a token is not made by the same code that checks it.
package jwttest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math/big"
	"testing"
)

// Claims is the content of a token.
type Claims = map[string]any

// Sign returns a token. The algorithm is HS256, RS256, PS256, ES256, EdDSA or none, and the key is of its type.
func Sign(t testing.TB, algorithm string, key any, keyID string, claims Claims) string {
	t.Helper()
	encode := base64.RawURLEncoding.EncodeToString
	header, badHeader := json.Marshal(map[string]string{"alg": algorithm, "kid": keyID, "typ": "JWT"})
	payload, badClaims := json.Marshal(claims)
	signed := encode(header) + "." + encode(payload)
	sum := sha256.Sum256([]byte(signed))
	var signature []byte
	var err error
	switch algorithm {
	case "HS256":
		mac := hmac.New(sha256.New, key.([]byte))
		mac.Write([]byte(signed))
		signature = mac.Sum(nil)
	case "RS256":
		signature, err = rsa.SignPKCS1v15(nil, key.(*rsa.PrivateKey), crypto.SHA256, sum[:])
	case "PS256":
		signature, err = rsa.SignPSS(rand.Reader, key.(*rsa.PrivateKey), crypto.SHA256, sum[:], nil)
	case "ES256":
		var r, s *big.Int
		r, s, err = ecdsa.Sign(rand.Reader, key.(*ecdsa.PrivateKey), sum[:])
		signature = append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...)
	case "EdDSA":
		signature = ed25519.Sign(key.(ed25519.PrivateKey), []byte(signed))
	}
	if err := errors.Join(badHeader, badClaims, err); err != nil {
		t.Fatal(err)
	}
	return signed + "." + encode(signature)
}
