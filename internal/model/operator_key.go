package model

// OperatorKey is a credential of the platform's own, without its token. Nodes have no use
// for it. It is on the config topic so that the API can check it while the database is down.
type OperatorKey struct {
	Hash         []byte `json:"hash"` // the token's SHA-256, which is enough for 130 random bits
	Name         string `json:"name"`
	Role         string `json:"role"`
	TenantPrefix string `json:"tenant_prefix,omitempty"`
	Created      Millis `json:"created_ms"`
	Expires      Millis `json:"expires_ms,omitempty"` // zero: never
}

// Expired reports whether the key has stopped working by a time.
func (k *OperatorKey) Expired(now Millis) bool { return k.Expires != 0 && now >= k.Expires }
