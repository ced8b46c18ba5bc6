package kafka

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// compressionOption takes Config.Compression.
func compressionOption(name string) (kgo.Opt, error) {
	if codec, known := codecs[name]; known {
		return kgo.ProducerBatchCompression(codec), nil
	}
	if name != "" && name != "auto" {
		return nil, fmt.Errorf("compression must be auto, none, snappy, lz4 or zstd, not %q", name)
	}
	snappy, err := kgo.DefaultCompressor(kgo.SnappyCompression())
	return kgo.WithCompressor(autoCompressor{snappy}), err
}

// autoCompressor compresses only Hooklane's own JSON records, of which nearly all are outcomes. Those are kept for
// days, and are so alike that they shrink to a third at next to no cost. The bodies on the other topics shrink less,
// cost the brokers a decompression to check them, and on the largest topic are deleted within seconds.
//
// The client has one compressor for all topics, and does not tell it the topic. So this goes by a batch's first record.
type autoCompressor struct{ kgo.Compressor }

func (c autoCompressor) Compress(dst *bytes.Buffer, batch []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	var first kmsg.Record
	if first.UnsafeReadFrom(batch) != nil || !bytes.HasPrefix(first.Value, []byte(`{"v":`)) {
		return batch, kgo.CodecNone
	}
	return c.Compressor.Compress(dst, batch, flags...)
}
