package service

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"
	"sync/atomic"
)

// knownKeys remembers which tenants' keys were good lately, so that their look-ups do not wait
// behind those of made-up keys. It grants nothing: the database still judges every key.
type knownKeys [1 << 16]atomic.Uint64

func (k *knownKeys) slotOf(sum [sha256.Size]byte) (slot *atomic.Uint64, fingerprint uint64) {
	fingerprint = binary.BigEndian.Uint64(sum[:])
	return &k[fingerprint%uint64(len(k))], fingerprint
}

// partyOf returns who takes turns at the database for a key.
func (k *knownKeys) partyOf(sum [sha256.Size]byte) string {
	if slot, fingerprint := k.slotOf(sum); slot.Load() == fingerprint {
		return "key " + strconv.FormatUint(fingerprint, 16)
	}
	return "unknown keys"
}

func (k *knownKeys) add(sum [sha256.Size]byte) {
	slot, fingerprint := k.slotOf(sum)
	slot.Store(fingerprint)
}
