package history

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// payloadsPerRead bounds the memory of a read, since a payload may have 10 MiB.
const payloadsPerRead = 10

var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false)) // fails only on a bad option
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil) // the same
		return d
	})
)

// Bodies returns the bodies of the first of some events, in their order. It stops
// once they have about maxBytes. A body that has expired is nil.
func (t Tenant) Bodies(ctx context.Context, of []Event, maxBytes int) (bodies [][]byte, err error) {
	for some := range slices.Chunk(of, payloadsPerRead) {
		ids := make([]string, len(some))
		for i := range some {
			ids[i] = payloadOf(&some[i]).ID
		}
		found, err := lookUp[payload](ctx, t.h, payloadsByID, t.since, []any{t.id}, ids...)
		if err != nil {
			return nil, err
		}
		for i := range some {
			var body []byte
			if at := slices.IndexFunc(found, func(p payload) bool { return p.ID == ids[i] }); at >= 0 && t.key.DataKey != nil {
				if body, err = t.open(&found[at]); err != nil {
					return nil, fmt.Errorf("the payload of %s: %w", some[i].ID, err)
				}
			}
			bodies = append(bodies, body)
			if maxBytes -= len(body); maxBytes <= 0 {
				return bodies, nil
			}
		}
	}
	return bodies, nil
}

// open returns nil for a payload that was sealed just as its key was destroyed.
func (t Tenant) open(p *payload) ([]byte, error) {
	compressed, err := t.key.Open(p.ID, p.sealed)
	if err != nil && t.key.Deleted != 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return decompressor().DecodeAll(compressed, []byte{})
}
