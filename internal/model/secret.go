package model

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

const (
	secretPrefix   = "whsec_"
	minSecretBytes = 24
	maxSecretBytes = 64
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
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if strings.HasPrefix(text, "v1,") {
		return nil, errors.New(`must not start with "v1,": that prefix belongs to signatures`)
	}
	if n := len(secretPrefix); len(text) >= n && strings.EqualFold(text[:n], secretPrefix) {
		text = text[n:]
	}
	text = strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(text, "="))
	key, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		return nil, fmt.Errorf("must be base64 after %q", secretPrefix)
	}
	if len(key) < minSecretBytes || len(key) > maxSecretBytes {
		return nil, fmt.Errorf("must decode to %d to %d bytes, not %d", minSecretBytes, maxSecretBytes, len(key))
	}
	return key, nil
}

// String returns the padded form that the official libraries read.
func (s Secret) String() string { return secretPrefix + base64.StdEncoding.EncodeToString(s) }
