package model

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
)

const (
	secretPrefix   = "whsec_"
	minSecretBytes = 24
	maxSecretBytes = 75 // Standard Webhooks says 64, but Svix allows this many
)

// Secret is the key of a Standard Webhooks signature.
type Secret []byte

// NewSecret returns a random secret.
func NewSecret() Secret {
	s := make(Secret, 32)
	rand.Read(s)
	return s
}

// ParseSecret reads a secret with or without its prefix and padding, in either
// base64 alphabet. Its errors never quote the input.
func ParseSecret(text string) (Secret, error) {
	if _, signature := cutKeyPrefix(text, "v1,"); signature {
		return nil, errors.New(`must not start with "v1,": that prefix belongs to signatures`)
	}
	if IsPrivateKey(text) {
		return nil, errors.New(`is a private key, which takes "signature":"ed25519"`)
	}
	key, err := decodeKey(text, secretPrefix)
	if err != nil {
		return nil, err
	}
	if len(key) < minSecretBytes || len(key) > maxSecretBytes {
		return nil, fmt.Errorf("must decode to %d to %d bytes, not %d", minSecretBytes, maxSecretBytes, len(key))
	}
	return key, nil
}

// String returns the padded form that the official libraries read.
func (s Secret) String() string { return secretPrefix + base64.StdEncoding.EncodeToString(s) }
