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
	"errors"
	"fmt"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"hooklane/internal/model"
)

const (
	version          = 1
	keyBytes         = 32
	fingerprintBytes = 8
)

var errDamaged = errors.New("a sealed value is damaged")

// Sealer seals with one master key, and opens with any that it was given. It is
// safe for concurrent use.
type Sealer struct {
	key
	ring []key
}

type key struct {
	aead   cipher.AEAD
	prefix []byte // the version and the fingerprint
}

func (k key) fingerprint() string { return hex.EncodeToString(k.prefix[1:]) }

// NewMasterKey returns a random master key in the form that New reads.
func NewMasterKey() string {
	key := make([]byte, keyBytes)
	rand.Read(key)
	return base64.StdEncoding.EncodeToString(key)
}

// New returns a Sealer that seals with the first of some master keys. Each is 32
// bytes in base64 of either alphabet, padded or not. Commas or spaces separate them.
func New(masterKeys string) (*Sealer, error) {
	var s Sealer
	for text := range strings.FieldsSeq(strings.NewReplacer(",", " ", "\ufeff", " ", "-", "+", "_", "/").Replace(masterKeys)) {
		master, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
		if err != nil || len(master) != keyBytes {
			return nil, errKeyForm
		}
		k, err := derive(master)
		if err != nil {
			return nil, err
		}
		s.ring = append(s.ring, k)
	}
	if len(s.ring) == 0 {
		return nil, errKeyForm
	}
	s.key = s.ring[0]
	return &s, nil
}

var errKeyForm = fmt.Errorf("must be %d bytes in base64, as from `openssl rand -base64 %[1]d`", keyBytes)

func derive(master []byte) (key, error) {
	derived, err := hkdf.Key(sha256.New, master, nil, "hooklane seal 1", keyBytes+fingerprintBytes)
	if err != nil {
		return key{}, err
	}
	block, err := aes.NewCipher(derived[:keyBytes])
	if err != nil {
		return key{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return key{aead: aead, prefix: append([]byte{version}, derived[keyBytes:]...)}, err
}

// Fingerprint names the master key that seals, without revealing it.
func (s *Sealer) Fingerprint() string { return s.fingerprint() }

// Fingerprints names the master keys that open.
func (s *Sealer) Fingerprints() (all []string) {
	for _, k := range s.ring {
		all = append(all, k.fingerprint())
	}
	return all
}

// With returns a Sealer that seals with another of the keys, or nil if s lacks it.
func (s *Sealer) With(fingerprint string) *Sealer {
	for _, k := range s.ring {
		if k.fingerprint() == fingerprint {
			return &Sealer{key: k, ring: s.ring}
		}
	}
	return nil
}

// Seal seals a value for its owner, which names its kind and its place.
func (s *Sealer) Seal(owner string, plain []byte) []byte {
	return s.aead.Seal(bytes.Clone(s.prefix), nil, plain, []byte(owner))
}

// Sealed reports whether a value has the key that s seals with.
func (s *Sealer) Sealed(value []byte) bool { return bytes.HasPrefix(value, s.prefix) }

// Open reads what Seal wrote for the same owner.
func (s *Sealer) Open(owner string, sealed []byte) ([]byte, error) {
	switch {
	case len(sealed) < len(s.prefix):
		return nil, errDamaged
	case sealed[0] != version:
		return nil, fmt.Errorf("a sealed value: %w %d", model.ErrVersion, sealed[0])
	}
	for _, k := range s.ring {
		if box, ok := bytes.CutPrefix(sealed, k.prefix); ok {
			plain, err := k.aead.Open(nil, nil, box, []byte(owner))
			if err != nil {
				return nil, errDamaged
			}
			return plain, nil
		}
	}
	return nil, errors.New("a value was sealed with another master key")
}

// TargetOwner starts the owner of an endpoint's target; its id follows.
const TargetOwner = "target/"

// SealTarget seals the target of an endpoint.
func (s *Sealer) SealTarget(endpointID string, t model.Target) ([]byte, error) {
	plain, err := json.Marshal(t)
	return s.Seal(TargetOwner+endpointID, plain), err
}

// OpenTarget reads what SealTarget wrote for the same endpoint.
func (s *Sealer) OpenTarget(endpointID string, sealed []byte) (t model.Target, err error) {
	plain, err := s.Open(TargetOwner+endpointID, sealed)
	if err == nil {
		err = json.Unmarshal(plain, &t)
	}
	return t, err
}
