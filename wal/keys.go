package wal

import (
	"cmp"
	"encoding/binary"
	"math"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// Every key starts with the format version and the partition. Numbers are big-endian.
//
//	+---------+-----------+------+----------+---+---------+
//	| version | partition | kind | endpoint | 0 |  rest   |
//	|    1    |     4     |  1   |          | 1 |         |
//	+---------+-----------+------+----------+---+---------+
//
//	kind        rest                        value
//	position    (empty endpoint)            the topic's identity, offset, time
//	marks       (empty endpoint)            see watermarks.go
//	count                                   1 if all runs have event keys, else nothing; runs
//	health                                  model.Health
//	sequence    sequence                    deadline and offset of the first run, highest offset
//	behind      sequence, offset, deadline  model.Progress
//	due         Due, deadline, offset
//	progress    deadline, offset            model.Progress
//	body        deadline, offset            model.Delivery, or see bodies.go
//	event       event id, deadline, offset  the run's sequence
//	completion  (see completionKey)         attempts, when it was delivered
//	epoch       (empty endpoint)            the stream.Epoch that goes with the position's offset
//	size                                    the tenant, and the two numbers of a size
//
// These have a body's hash in place of the endpoint and its 0, or else a tenant. Some are in no partition:
//
//	uses         in a partition     its runs that share the body
//	uses         in none            the tenant, the body's length, all runs that share it
//	shared body  in none            the body
//	size         in none            the length of the tenant's shared bodies
//
// A run has a body, and either waits behind the first of its sequence or has a
// progress and a due key. Unless it is unmatched it also has an event key, in which
// the id follows its length. Values of this package's own are 8-byte numbers.
// The offset of a run is its backlog.Run.Rank, which is the same until its endpoint is moved.
const formatVersion = 1

type kind byte

const (
	kindPosition kind = iota
	kindMarks
	kindCount
	kindHealth
	kindSequence
	kindBehind
	kindDue
	kindProgress
	kindBody
	kindEvent
	kindCompletion
	kindEpoch
	kindSize
	kindUses
	kindSharedBody
)

// noPartition sorts after all real ones.
const noPartition int32 = -1

const prefixBytes = 6

func prefix(partition int32, k kind) []byte {
	key := append(make([]byte, 0, 80), formatVersion)
	return append(binary.BigEndian.AppendUint32(key, uint32(partition)), byte(k))
}

func partitionOf(key []byte) int32 { return int32(binary.BigEndian.Uint32(key[1:])) }

func endpointKey(partition int32, k kind, endpoint string) []byte {
	return append(append(prefix(partition, k), endpoint...), 0)
}

func appendNumbers(dst []byte, ns ...int64) []byte {
	for _, n := range ns {
		dst = binary.BigEndian.AppendUint64(dst, uint64(n))
	}
	return dst
}

// number returns the ith number from the end of b, counting from 1.
func number(b []byte, i int) int64 { return int64(binary.BigEndian.Uint64(b[len(b)-8*i:])) }

// runID names a run among those of its endpoint, and sorts them oldest first.
type runID struct {
	deadline model.Millis
	offset   int64
}

func idOf(r *backlog.Run) runID { return runID{r.Deadline, r.Rank()} }

// idAtEnd reads the id that ends a key.
func idAtEnd(key []byte) runID { return runID{model.Millis(number(key, 2)), number(key, 1)} }

func (a runID) compare(b runID) int {
	return cmp.Or(cmp.Compare(a.deadline, b.deadline), cmp.Compare(a.offset, b.offset))
}

// duePosition is a place in the due index.
type duePosition struct {
	due model.Millis
	id  runID
}

func (a duePosition) compare(b duePosition) int {
	return cmp.Or(cmp.Compare(a.due, b.due), a.id.compare(b.id))
}

// These sort after all real ones.
var (
	lastID  = runID{model.Never, math.MaxInt64}
	lastDue = duePosition{model.Never, lastID}
)

// ordered is a runID or a duePosition.
type ordered[T any] interface{ compare(T) int }

func earlier[T ordered[T]](a, b T) T {
	if b.compare(a) < 0 {
		return b
	}
	return a
}

func later[T ordered[T]](a, b T) T {
	if b.compare(a) > 0 {
		return b
	}
	return a
}
