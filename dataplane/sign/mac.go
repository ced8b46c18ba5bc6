package sign

import "crypto/sha256"

// macKey is an HMAC-SHA256 key, padded as in RFC 2104. crypto/hmac would need
// either allocations for each message or a pool of hashes for each endpoint.
type macKey struct {
	inner, outer [sha256.BlockSize]byte
}

func newMACKey(secret []byte) macKey {
	if len(secret) > sha256.BlockSize {
		sum := sha256.Sum256(secret)
		secret = sum[:]
	}
	var k macKey
	copy(k.inner[:], secret)
	for i, b := range k.inner {
		k.inner[i], k.outer[i] = b^0x36, b^0x5c
	}
	return k
}

// sum authenticates prefix followed by body.
func (k *macKey) sum(prefix, body []byte) (sum [sha256.Size]byte) {
	h := sha256.New()
	h.Write(k.inner[:])
	h.Write(prefix)
	h.Write(body)
	h.Sum(sum[:0])

	h.Reset()
	h.Write(k.outer[:])
	h.Write(sum[:])
	h.Sum(sum[:0])
	return sum
}
