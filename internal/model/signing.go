package model

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

// Scheme is a way to sign requests.
type Scheme string

// The schemes. The values are stored.
const (
	SchemeStandard    Scheme = "standard"      // Standard Webhooks v1
	SchemeEd25519     Scheme = "ed25519"       // Standard Webhooks v1a
	SchemeTimestamped Scheme = "timestamped"   // as Stripe signs
	SchemeSHA256      Scheme = "sha256"        // as GitHub signs
	SchemeBase64      Scheme = "sha256_base64" // as Shopify signs
	SchemeOutpost     Scheme = "outpost"       // as Hookdeck Outpost signs by default
)

const (
	privateKeyPrefix   = "whsk_"
	publicKeyPrefix    = "whpk_"
	maxTextSecretBytes = 1024
)

// Signing is how an endpoint's requests are signed.
type Signing struct {
	Scheme   Scheme    `json:"scheme,omitempty"` // empty means standard
	Header   string    `json:"header,omitempty"` // in place of the scheme's own, if it is KeyedByText
	Secret   string    `json:"secret"`           // as Scheme.ParseSecret returns it
	Previous []Retired `json:"previous,omitempty"`
	// Scheduled says that rotate_every made the secret, so no call has shown it.
	Scheduled bool `json:"scheduled,omitempty"`
}

// Retired is a secret that a rotation has replaced. They are listed newest first.
type Retired struct {
	Secret string `json:"secret"`
	Until  Millis `json:"until"`
}

// HeaderName returns the header that carries the signature. It is empty for an unknown scheme.
func (s Signing) HeaderName() string {
	switch s.Scheme {
	case "", SchemeStandard, SchemeEd25519:
		return "webhook-signature"
	case SchemeTimestamped:
		return cmp.Or(s.Header, "X-Webhook-Signature")
	case SchemeSHA256:
		return cmp.Or(s.Header, "X-Hub-Signature-256")
	case SchemeBase64:
		return cmp.Or(s.Header, "X-Shopify-Hmac-Sha256")
	case SchemeOutpost:
		return cmp.Or(s.Header, "x-outpost-signature")
	}
	return ""
}

// Overlapping returns the previous secrets that still sign.
func (s Signing) Overlapping(now Millis) (live []Retired) {
	for _, r := range s.Previous {
		if now < r.Until {
			live = append(live, r)
		}
	}
	return live
}

// Rotated returns s with a new secret. No older one signs after until, so a
// rotation with no overlap ends them all.
func (s Signing) Rotated(secret string, now, until Millis) Signing {
	s.Previous = append([]Retired{{s.Secret, until}}, s.Previous...)
	for i := range s.Previous {
		s.Previous[i].Until = min(s.Previous[i].Until, until)
	}
	s.Secret, s.Previous, s.Scheduled = secret, s.Overlapping(now), false
	return s
}

// KeyedByText reports whether the key is the secret's text, not what it encodes.
func (s Scheme) KeyedByText() bool {
	return s == SchemeTimestamped || s == SchemeOutpost || s.HasOneSignature()
}

// HasOneSignature reports whether the scheme's header has no room for a second secret during a rotation.
func (s Scheme) HasOneSignature() bool { return s == SchemeSHA256 || s == SchemeBase64 }

// IsPrivateKey reports whether a secret is written as an ed25519 key is.
func IsPrivateKey(text string) bool {
	_, found := cutKeyPrefix(text, privateKeyPrefix)
	return found
}

// IsPublicKey reports whether a text is written as Signing.PublicKey is.
func IsPublicKey(text string) bool {
	_, found := cutKeyPrefix(text, publicKeyPrefix)
	return found
}

// NewSecret returns a random secret for the scheme.
func (s Scheme) NewSecret() string {
	if s != SchemeEd25519 {
		return NewSecret().String()
	}
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return privateKeyPrefix + base64.StdEncoding.EncodeToString(seed)
}

// ParseSecret checks a user's own secret, and returns the form that is stored.
// Its errors never quote the input.
func (s Scheme) ParseSecret(text string) (string, error) {
	switch {
	case s == SchemeEd25519:
		key, err := ParsePrivateKey(text)
		if err != nil {
			return "", err
		}
		return privateKeyPrefix + base64.StdEncoding.EncodeToString(key.Seed()), nil
	case !s.KeyedByText():
		secret, err := ParseSecret(text)
		return secret.String(), err
	case text == "" || len(text) > maxTextSecretBytes:
		return "", fmt.Errorf("must have 1 to %d bytes, not %d", maxTextSecretBytes, len(text))
	}
	return text, nil
}

// ParsePrivateKey reads an ed25519 key: its seed, or its seed and its public half.
func ParsePrivateKey(text string) (ed25519.PrivateKey, error) {
	if IsPublicKey(text) {
		return nil, fmt.Errorf("must be the private key (%s), not the public one", privateKeyPrefix)
	}
	if _, shared := cutKeyPrefix(text, secretPrefix); shared {
		return nil, fmt.Errorf("must be a private key (%s): the receiver knows a %s secret, and could sign with it",
			privateKeyPrefix, secretPrefix)
	}
	raw, err := decodeKey(text, privateKeyPrefix)
	if err != nil {
		return nil, err
	}
	if len(raw) != ed25519.SeedSize && len(raw) != ed25519.PrivateKeySize {
		return nil, fmt.Errorf("must decode to %d or %d bytes, not %d", ed25519.SeedSize, ed25519.PrivateKeySize, len(raw))
	}
	key := ed25519.NewKeyFromSeed(raw[:ed25519.SeedSize])
	if !bytes.HasPrefix(key, raw) {
		return nil, errors.New("must end in the public key of the seed that it starts with")
	}
	return key, nil
}

// PublicKey returns what verifies the current secret's signatures, or "" if that
// is the secret itself.
func (s Signing) PublicKey() string {
	if s.Scheme != SchemeEd25519 {
		return ""
	}
	key, err := ParsePrivateKey(s.Secret)
	if err != nil {
		return ""
	}
	return publicKeyPrefix + base64.StdEncoding.EncodeToString(key[ed25519.SeedSize:])
}

func cutKeyPrefix(text, prefix string) (rest string, found bool) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if n := len(prefix); len(text) >= n && strings.EqualFold(text[:n], prefix) {
		return text[n:], true
	}
	return text, false
}

// decodeKey reads a key with or without its prefix and padding, in either base64 alphabet.
func decodeKey(text, prefix string) ([]byte, error) {
	text, _ = cutKeyPrefix(text, prefix)
	key, err := base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_",
		"/").Replace(strings.TrimRight(text, "=")))
	if err != nil {
		return nil, fmt.Errorf("must be base64 after %q", prefix)
	}
	return key, nil
}
