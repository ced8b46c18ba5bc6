package kafka

import (
	"encoding/binary"
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

const largestBufferBits = 21

// buffers lends the client memory to decompress into. Otherwise every byte read
// would become garbage.
type buffers struct {
	byBits [largestBufferBits + 1]sync.Pool // of *[]byte with a capacity of 1<<bits
}

var _ kgo.PoolDecompressBytes = (*buffers)(nil)

// GetDecompressBytes may guess wrong, in which case the client grows the buffer.
func (b *buffers) GetDecompressBytes(compressed []byte, codec kgo.CompressionCodecType) []byte {
	const xerialMagic = "\x82SNAPPY" // Java's framing, which does not start with the length
	size := 4 * uint64(len(compressed))
	if codec == kgo.CodecSnappy && string(compressed[:min(len(compressed), len(xerialMagic))]) != xerialMagic {
		size, _ = binary.Uvarint(compressed)
	}
	class := bits.Len64(size)
	if class > largestBufferBits {
		return nil
	}
	if buffer, ok := b.byBits[class].Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 1<<class)
}

func (b *buffers) PutDecompressBytes(buffer []byte) {
	if class := bits.Len(uint(cap(buffer))) - 1; class >= 0 && class <= largestBufferBits {
		b.byBits[class].Put(&buffer)
	}
}
