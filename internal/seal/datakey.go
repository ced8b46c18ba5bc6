package seal

import (
	"crypto/cipher"
	"crypto/rand"
	"fmt"

	"golang.org/x/crypto/chacha20poly1305"

	"hooklane/internal/model"
)

// DataKey seals one tenant's payloads:
//
//	+---------+-------+------------+-----+
//	| version | nonce | ciphertext | tag |
//	|    1    |  24   |            | 16  |
//	+---------+-------+------------+-----+
//
// The cipher is XChaCha20-Poly1305. GCM's random nonces are good for 2^32 values,
// which a busy tenant has in two weeks.
type DataKey struct{ aead cipher.AEAD }

// NewDataKeyBytes returns the bytes of a random key.
func NewDataKeyBytes() []byte {
	raw := make([]byte, chacha20poly1305.KeySize)
	rand.Read(raw)
	return raw
}

// NewDataKey returns the key with these bytes.
func NewDataKey(raw []byte) (*DataKey, error) {
	aead, err := chacha20poly1305.NewX(raw)
	return &DataKey{aead}, err
}

const dataHeadBytes = 1 + chacha20poly1305.NonceSizeX

// Unsealed is a copy of a payload, with the room around it that sealing needs.
type Unsealed struct{ room []byte }

// NewUnsealed copies a payload.
func NewUnsealed(plain []byte) Unsealed {
	room := make([]byte, dataHeadBytes, dataHeadBytes+len(plain)+chacha20poly1305.Overhead)
	return Unsealed{append(room, plain...)}
}

// Len returns about how much memory u takes.
func (u Unsealed) Len() int { return len(u.room) }

// Seal seals the payload of an event where it lies, so u must not be used again.
func (k *DataKey) Seal(eventID string, u Unsealed) []byte {
	head := u.room[:dataHeadBytes]
	head[0] = version
	rand.Read(head[1:])
	return k.aead.Seal(head, head[1:], u.room[dataHeadBytes:], []byte(eventID))
}

// Open reads what Seal wrote for the same event.
func (k *DataKey) Open(eventID string, sealed []byte) ([]byte, error) {
	switch {
	case len(sealed) < dataHeadBytes:
		return nil, errDamaged
	case sealed[0] != version:
		return nil, fmt.Errorf("a sealed payload: %w %d", model.ErrVersion, sealed[0])
	}
	plain, err := k.aead.Open(nil, sealed[1:dataHeadBytes], sealed[dataHeadBytes:], []byte(eventID))
	if err != nil {
		return nil, errDamaged
	}
	return plain, nil
}
