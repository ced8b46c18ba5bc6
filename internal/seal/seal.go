// Package seal encrypts what must not be readable in the database or on a topic.
//
// A sealed value is AES-256-GCM under a key derived from the master key:
//
//	+---------+-------------+-------+------------+-----+
//	| version | fingerprint | nonce | ciphertext | tag |
//	|    1    |      8      |  12   |            | 16  |
//	+---------+-------------+-------+------------+-----+
//
// It is bound to its owner, so it cannot be moved to another endpoint's record.
package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"hooklane/internal/model"
)

const (
	version          = 1
	keyBytes         = 32
	fingerprintBytes = 8
)

var errDamaged = errors.New("the endpoint's sealed settings are damaged")

// Sealer seals and opens values. It is safe for concurrent use.
type Sealer struct {
	aead   cipher.AEAD
	prefix []byte // the version and the fingerprint
}

// NewMasterKey returns a random master key in the form that New reads.
func NewMasterKey() string {
	key := make([]byte, keyBytes)
	rand.Read(key)
	return base64.StdEncoding.EncodeToString(key)
}

// New returns a Sealer for a master key: 32 bytes in base64 of either alphabet,
// padded or not.
func New(masterKey string) (*Sealer, error) {
	text := strings.TrimSpace(strings.TrimPrefix(masterKey, "\ufeff"))
	text = strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(text, "="))
	master, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil || len(master) != keyBytes {
		return nil, fmt.Errorf("must be %d bytes in base64, as from `openssl rand -base64 %[1]d`", keyBytes)
	}
	derived, err := hkdf.Key(sha256.New, master, nil, "hooklane seal 1", keyBytes+fingerprintBytes)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived[:keyBytes])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	return &Sealer{aead: aead, prefix: append([]byte{version}, derived[keyBytes:]...)}, nil
}

// Fingerprint names the master key without revealing it.
func (s *Sealer) Fingerprint() string { return hex.EncodeToString(s.prefix[1:]) }

// SealTarget seals the target of an endpoint.
func (s *Sealer) SealTarget(endpointID string, t model.Target) ([]byte, error) {
	plain, err := json.Marshal(t)
	if err != nil {
		return nil, err
	}
	return s.aead.Seal(bytes.Clone(s.prefix), nil, plain, targetOwner(endpointID)), nil
}

// OpenTarget reads what SealTarget wrote for the same endpoint.
func (s *Sealer) OpenTarget(endpointID string, sealed []byte) (model.Target, error) {
	box, ok := bytes.CutPrefix(sealed, s.prefix)
	switch {
	case len(sealed) < len(s.prefix):
		return model.Target{}, errDamaged
	case sealed[0] != version:
		return model.Target{}, fmt.Errorf("the endpoint's sealed settings: %w %d", model.ErrVersion, sealed[0])
	case !ok:
		return model.Target{}, errors.New("the endpoint's settings were sealed with another master key")
	}
	plain, err := s.aead.Open(nil, nil, box, targetOwner(endpointID))
	if err != nil {
		return model.Target{}, errDamaged
	}
	var t model.Target
	err = json.Unmarshal(plain, &t)
	return t, err
}

func targetOwner(endpointID string) []byte { return []byte("target/" + endpointID) }
