package local

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/model"
)

// Every key starts with the same three fields. Integers are big-endian.
//
//	+---------+------+----------+------------------------+
//	| version | kind | topic id | rest                   |  value
//	|    1    |  1   |    4     |                        |
//	+---------+------+----------+------------------------+
//	            'g'               group name                the committed offsets, and bookmarks
//	            'k'               partition 4, 1, key       the run with the key's last record
//	            'k'               partition 4, 0            the run with the last tombstone
//	            'm'               run number 8              a mark
//	            'r'               run number 8              a run
//	            't'                                         the topic's settings
//
// Every value starts with the version too.
const (
	version     = 1
	prefixBytes = 6

	kindGroup  = 'g'
	kindLatest = 'k'
	kindMark   = 'm'
	kindRun    = 'r'
	kindTopic  = 't'
)

var errDamaged = errors.New("the local stream is damaged")

func prefix(kind byte, topicID uint32) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, prefixBytes+8), version, kind), topicID)
}

func numberedKey(kind byte, topicID uint32, run uint64) []byte {
	return binary.BigEndian.AppendUint64(prefix(kind, topicID), run)
}

func topicID(key []byte) uint32 { return binary.BigEndian.Uint32(key[2:]) }

func runNumber(key []byte) uint64 { return binary.BigEndian.Uint64(key[prefixBytes:]) }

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

// between bounds an iterator to the runs from first up to, but not including, end.
func between(topicID uint32, first, end uint64) *pebble.IterOptions {
	return &pebble.IterOptions{
		LowerBound: numberedKey(kindRun, topicID, first),
		UpperBound: numberedKey(kindRun, topicID, end),
	}
}

// unversioned returns what follows the version of a key or value.
func unversioned(b []byte) ([]byte, error) {
	switch {
	case len(b) == 0:
		return nil, errDamaged
	case b[0] != version:
		return nil, fmt.Errorf("local stream: %w %d; run a newer Hooklane", model.ErrVersion, b[0])
	}
	return b[1:], nil
}
