// Package sign writes the headers that let a receiver trust a webhook.
//
// A Signer is made once per endpoint revision. Signing appends to the caller's
// buffer, allocates nothing, and is safe for concurrent use.
package sign

import (
	"encoding/base64"
	"strconv"
	"time"

	"hooklane/internal/model"
)

// Signer signs the requests of one endpoint. Each scheme has a constructor.
type Signer struct {
	keys []macKey
}

// Standard returns a Signer for Standard Webhooks v1. It sends one signature per
// secret, so that a receiver may hold any one of them during a rotation.
func Standard(secret model.Secret, previous ...model.Secret) *Signer {
	s := &Signer{keys: []macKey{newMACKey(secret)}}
	for _, p := range previous {
		s.keys = append(s.keys, newMACKey(p))
	}
	return s
}

// AppendHeaders appends webhook-id, webhook-timestamp and webhook-signature as
// HTTP/1.1 header lines. The id must be fit for a header.
func (s *Signer) AppendHeaders(dst []byte, id string, now time.Time, body []byte) []byte {
	var room [model.MaxNameBytes + 32]byte
	prefix := append(append(room[:0], id...), '.')
	prefix = append(strconv.AppendInt(prefix, now.Unix(), 10), '.')
	timestamp := prefix[len(id)+1 : len(prefix)-1]

	dst = append(append(dst, "webhook-id: "...), id...)
	dst = append(append(dst, "\r\nwebhook-timestamp: "...), timestamp...)
	dst = append(dst, "\r\nwebhook-signature:"...)
	for i := range s.keys {
		sum := s.keys[i].sum(prefix, body)
		dst = base64.StdEncoding.AppendEncode(append(dst, " v1,"...), sum[:])
	}
	return append(dst, "\r\n"...)
}
