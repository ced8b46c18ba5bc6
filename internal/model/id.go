package model

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"regexp"
	"time"

	"github.com/oklog/ulid/v2"
)

// The prefixes of ids. Each is followed by a ULID.
const (
	EventPrefix     = "evt_"
	TestEventPrefix = "evt_test_"
	EndpointPrefix  = "we_"
	DeliveryPrefix  = "dlv_"
	AttemptPrefix   = "att_"
	KeyPrefix       = "key_"
	ReplayPrefix    = "rpl_"
	BatchPrefix     = "batch_"
	AuditPrefix     = "aud_"

	OperatorKeyPrefix  = "opk_"
	CancellationPrefix = "cxl_"
	BroadcastPrefix    = "brd_"
)

var endpointIDPattern = regexp.MustCompile(`^` + EndpointPrefix + `[0-9A-Z]{26}$`)

// IsEndpointID reports whether a text has the form of the ids that Hooklane gives endpoints.
func IsEndpointID(text string) bool { return endpointIDPattern.MatchString(text) }

// NewID returns a unique id that sorts by the millisecond of t. Ids are names,
// not credentials.
func NewID(prefix string, t time.Time) string {
	return string(appendNewID(nil, prefix, t))
}

func appendNewID(dst []byte, prefix string, t time.Time) []byte {
	var id ulid.ULID
	binary.BigEndian.PutUint64(id[:8], uint64(t.UnixMilli())<<16|rand.Uint64N(1<<16))
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return appendID(dst, prefix, id)
}

// DeriveID returns the id that these parts always give.
func DeriveID(prefix string, parts ...string) string {
	return string(appendDerivedID(nil, prefix, parts...))
}

func appendDerivedID(dst []byte, prefix string, parts ...string) []byte {
	text := make([]byte, 0, 256)
	for _, p := range parts {
		text = appendString(text, p)
	}
	sum := sha256.Sum256(text)
	return appendID(dst, prefix, ulid.ULID(sum[:16]))
}

func appendID(dst []byte, prefix string, id ulid.ULID) []byte {
	var text [ulid.EncodedSize]byte
	_ = id.MarshalTextTo(text[:]) // fails only on a buffer of another size
	return append(append(dst, prefix...), text[:]...)
}
