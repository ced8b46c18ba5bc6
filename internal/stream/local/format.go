package local

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// Every key starts with the same three fields. Integers are big-endian.
//
//	+---------+------+----------+------------------------+
//	| version | kind | topic id | rest                   |  value
//	|    1    |  1   |    4     |                        |
//	+---------+------+----------+------------------------+
//	            'g'               group name                the committed offsets, and bookmarks
//	            'k'               partition 4, 1, key       the chunk with the key's last record
//	            'k'               partition 4, 0            the chunk with the last tombstone
//	            'm'               chunk number 8            a watermark
//	            'r'               chunk number 8            a chunk
//	            't'                                         the topic's settings
//
// Every value starts with the version too.
const (
	version     = 1
	prefixBytes = 6

	kindGroup     = 'g'
	kindLatest    = 'k'
	kindWatermark = 'm'
	kindChunk     = 'r'
	kindTopic     = 't'
)

var errDamaged = errors.New("the local stream is damaged")

func prefix(kind byte, topicID uint32) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, prefixBytes+8), version, kind), topicID)
}

func numberedKey(kind byte, topicID uint32, chunk uint64) []byte {
	return binary.BigEndian.AppendUint64(prefix(kind, topicID), chunk)
}

func topicID(key []byte) uint32 { return binary.BigEndian.Uint32(key[2:]) }

func chunkNumber(key []byte) uint64 { return binary.BigEndian.Uint64(key[prefixBytes:]) }

func groupKey(topicID uint32, group string) []byte {
	return append(prefix(kindGroup, topicID), group...)
}

func latestKey(topicID uint32, partition int32, key []byte) []byte {
	return append(append(partitionPrefix(topicID, partition), 1), key...)
}

func tombstoneKey(topicID uint32, partition int32) []byte {
	return append(partitionPrefix(topicID, partition), 0)
}

func partitionPrefix(topicID uint32, partition int32) []byte {
	return binary.BigEndian.AppendUint32(prefix(kindLatest, topicID), uint32(partition))
}

// within bounds an iterator to one topic's keys of one kind.
func within(kind byte, topicID uint32) *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: prefix(kind, topicID), UpperBound: prefix(kind, topicID+1)}
}

// between bounds an iterator to the chunks from first up to, but not including, end.
func between(topicID uint32, first, end uint64) *pebble.IterOptions {
	return &pebble.IterOptions{
		LowerBound: numberedKey(kindChunk, topicID, first),
		UpperBound: numberedKey(kindChunk, topicID, end),
	}
}

// A chunk is the version, then records to its end. Numbers are signed varints.
// Bytes follow their length, which is -1 for nil.
//
//	+-----------+--------+---------+-----+-------+--------------+-------------------+
//	| partition | offset | Unix ms | key | value | header count | (name, value) ... |
//	+-----------+--------+---------+-----+-------+--------------+-------------------+
func appendRecord(chunk []byte, r *stream.Record) []byte {
	chunk = binary.AppendVarint(chunk, int64(r.Partition))
	chunk = binary.AppendVarint(chunk, r.Offset)
	chunk = binary.AppendVarint(chunk, r.Time.UnixMilli())
	chunk = appendBytes(appendBytes(chunk, r.Key), r.Value)
	chunk = binary.AppendVarint(chunk, int64(len(r.Headers)))
	for _, h := range r.Headers {
		chunk = append(binary.AppendVarint(chunk, int64(len(h.Key))), h.Key...)
		chunk = appendBytes(chunk, h.Value)
	}
	return chunk
}

func appendBytes(dst, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(b))), b...)
}

// decodeChunk appends the records that are at or past their partition's offset in
// from. They point into chunk.
func decodeChunk(dst []stream.Record, chunk []byte, topic string, from offsets) ([]stream.Record, error) {
	d := newDecoder(chunk)
	for d.more() {
		partition := d.int()
		r := stream.Record{
			Topic: topic, Partition: int32(partition), Offset: d.int(), Time: time.UnixMilli(d.int()),
			Key: d.bytes(), Value: d.bytes(),
		}
		for n := d.int(); n > 0 && d.err == nil; n-- {
			r.Headers = append(r.Headers, stream.Header{Key: string(d.bytes()), Value: d.bytes()})
		}
		if partition < 0 || partition >= int64(len(from)) {
			return dst, errDamaged
		}
		if r.Offset >= from[partition] {
			dst = append(dst, r)
		}
	}
	return dst, d.err
}

// offsets holds one offset for each partition of a topic.
type offsets []int64

func (o offsets) covers(other offsets) bool {
	for p := range o {
		if o[p] < other[p] {
			return false
		}
	}
	return true
}

// of returns the offsets by the partitions of a topic.
func (o offsets) of(topic string) stream.Offsets {
	named := make(stream.Offsets, len(o))
	for p, offset := range o {
		named[stream.Partition{Topic: topic, Index: int32(p)}] = offset
	}
	return named
}

// A watermark says where a topic ended at some time. Each chunk has a watermark, which lets a
// binary search turn offsets or an age into a chunk number without reading
// records. A group's commit has the same layout.
//
//	+---------+---------+----------------------------+
//	| version | Unix ms | offset of each partition...|
//	+---------+---------+----------------------------+
type watermark struct {
	time time.Time
	ends offsets
}

func (m watermark) encode() []byte {
	b := binary.AppendVarint(append(make([]byte, 0, 8+4*len(m.ends)), version), m.time.UnixMilli())
	for _, end := range m.ends {
		b = binary.AppendVarint(b, end)
	}
	return b
}

func decodeWatermark(b []byte, partitions int32) (watermark, error) {
	d := newDecoder(b)
	m := d.watermark(partitions)
	return m, d.err
}

func (d *decoder) watermark(partitions int32) watermark {
	m := watermark{time: time.UnixMilli(d.int()), ends: make(offsets, partitions)}
	for p := range m.ends {
		m.ends[p] = d.int()
	}
	return m
}

// decoder reads a value's fields, and keeps the first error.
type decoder struct {
	rest []byte
	err  error
}

// newDecoder begins after the version of a key or value.
func newDecoder(b []byte) decoder {
	switch {
	case len(b) == 0:
		return decoder{err: errDamaged}
	case b[0] != version:
		return decoder{err: fmt.Errorf("local stream: %w %d; run a newer Hooklane", model.ErrVersion, b[0])}
	}
	return decoder{rest: b[1:]}
}

func (d *decoder) more() bool { return len(d.rest) > 0 }

func (d *decoder) fail() {
	if d.err == nil {
		d.rest, d.err = nil, errDamaged
	}
}

func (d *decoder) int() int64 {
	v, n := binary.Varint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) bytes() []byte {
	n := d.int()
	if n > int64(len(d.rest)) {
		d.fail()
		return nil
	}
	if n < 0 {
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}
