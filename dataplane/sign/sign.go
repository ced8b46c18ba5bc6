// Package sign writes the headers that let a receiver trust a webhook.
//
// A Signer is made once per endpoint revision. Signing appends to the caller's
// buffer and is safe for concurrent use. Only ed25519 allocates.
package sign

import (
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"time"

	"hooklane/internal/model"
)

// Signer signs the requests of one endpoint.
type Signer struct {
	scheme model.Scheme
	header string
	keys   []key // newest first, which is also the longest-lived first
}

type key struct {
	mac     macKey
	private ed25519.PrivateKey
	until   model.Millis
}

// New returns a Signer. Its errors quote no secret.
func New(from model.Signing) (*Signer, error) {
	s := &Signer{scheme: cmp.Or(from.Scheme, model.SchemeStandard), header: from.HeaderName()}
	if s.header == "" {
		return nil, fmt.Errorf("signature %q is not known to this version of Hooklane", s.scheme)
	}
	for _, secret := range append([]model.Retired{{Secret: from.Secret, Until: model.Never}}, from.Previous...) {
		k, err := newKey(s.scheme, secret)
		if err != nil {
			return nil, fmt.Errorf("secret %w", err)
		}
		s.keys = append(s.keys, k)
	}
	return s, nil
}

func newKey(scheme model.Scheme, from model.Retired) (key, error) {
	switch {
	case scheme.KeyedByText():
		return key{mac: newMACKey([]byte(from.Secret)), until: from.Until}, nil
	case scheme == model.SchemeEd25519:
		private, err := model.ParsePrivateKey(from.Secret)
		return key{private: private, until: from.Until}, err
	default:
		secret, err := model.ParseSecret(from.Secret)
		return key{mac: newMACKey(secret), until: from.Until}, err
	}
}

// AppendHeaders appends webhook-id, webhook-timestamp and the signature as
// HTTP/1.1 header lines. The id must be fit for a header.
//
// During a rotation there is a signature for each secret, so that a receiver may
// hold any one of them. A scheme that has room for only one signature uses the oldest secret.
func (s *Signer) AppendHeaders(dst []byte, id string, now time.Time, body []byte) []byte {
	var room [model.MaxNameBytes + 32]byte
	prefix := append(append(room[:0], id...), '.')
	prefix = append(strconv.AppendInt(prefix, now.Unix(), 10), '.')
	timestamp := prefix[len(id)+1 : len(prefix)-1]

	dst = append(append(dst, "webhook-id: "...), id...)
	dst = append(append(dst, "\r\nwebhook-timestamp: "...), timestamp...)
	dst = append(append(append(dst, "\r\n"...), s.header...), ':')

	keys := s.keys
	for keys[len(keys)-1].until <= model.MillisOf(now) {
		keys = keys[:len(keys)-1]
	}
	switch s.scheme {
	case model.SchemeStandard:
		for i := range keys {
			sum := keys[i].mac.sum(prefix, body)
			dst = base64.StdEncoding.AppendEncode(append(dst, " v1,"...), sum[:])
		}
	case model.SchemeEd25519:
		message := slices.Concat(prefix, body)
		for i := range keys {
			dst = base64.StdEncoding.AppendEncode(append(dst, " v1a,"...), ed25519.Sign(keys[i].private, message))
		}
	case model.SchemeTimestamped:
		dst = append(append(dst, " t="...), timestamp...)
		for i := range keys {
			sum := keys[i].mac.sum(prefix[len(id)+1:], body)
			dst = hex.AppendEncode(append(dst, ",v1="...), sum[:])
		}
	case model.SchemeSHA256:
		sum := keys[len(keys)-1].mac.sum(nil, body)
		dst = hex.AppendEncode(append(dst, " sha256="...), sum[:])
	case model.SchemeBase64:
		sum := keys[len(keys)-1].mac.sum(nil, body)
		dst = base64.StdEncoding.AppendEncode(append(dst, ' '), sum[:])
	case model.SchemeOutpost:
		separator := " v0="
		for i := range keys {
			sum := keys[i].mac.sum(nil, body)
			dst = hex.AppendEncode(append(dst, separator...), sum[:])
			separator = ","
		}
	}
	return append(dst, "\r\n"...)
}
