package history

// A payload is compressed before it is sealed, since the store could not compress it afterwards.
//
// On events of 2 KB, zstd's fastest level takes 10 µs and leaves 59% of the bytes. Its next level takes 13 µs for 58%.
// S2 takes 1.5 µs for 74%. A month of disk costs more than those microseconds, so zstd is the rule. But they are a
// quarter of all that the recorder and ClickHouse do, so a recorder that is behind changes to S2.

import (
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// s2Mark comes before an S2 block. A zstd frame starts with another byte.
const s2Mark = 's'

var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		// This fails only on a bad option.
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil) // fails only on a bad option
		return d
	})
)

// compress returns its result in buffer, if that has room.
func compress(buffer, plain []byte, hurry bool) []byte {
	if !hurry {
		return compressor().EncodeAll(plain, buffer[:0])
	}
	buffer = slices.Grow(append(buffer[:0], s2Mark), s2.MaxEncodedLen(len(plain)))
	//nolint:staticcheck // its successor, MinLZ, does no better on events, and takes none over 8 MiB
	return buffer[:1+len(s2.Encode(buffer[1:cap(buffer)], plain))]
}

func decompress(compressed []byte) ([]byte, error) {
	if len(compressed) > 0 && compressed[0] == s2Mark {
		return s2.Decode(nil, compressed[1:])
	}
	return decompressor().DecodeAll(compressed, nil)
}
